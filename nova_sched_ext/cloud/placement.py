"""Placement's API, with one error type for everything that can go wrong."""

from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cloud import http
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import redact

#: The first microversion with consumer generations. It is older than what
#: the scheduler needs, so that a Placement which is too old can be audited.
VERSION = '1.28'
_CONCURRENT_UPDATE = 'placement.concurrent_update'


class PlacementError(errors.Error):
    """Placement did not answer, or refused."""


class Failed(PlacementError, http.Outage):
    """Placement, or a proxy before it, answered that it is broken."""


class Unreachable(Failed):
    """There was no answer."""


class NotFound(PlacementError, http.NotFound):
    """The provider has gone."""


class Raced(PlacementError):
    """Somebody else wrote first."""


class NoRoom(PlacementError):
    """The inventory cannot grant the allocation."""


class Client(http.Client):
    version = VERSION

    def allocations_of(self, consumer: str) -> model.Allocations:
        return amounts(self.get(f'/allocations/{consumer}'))

    def _no_answer(self, cause: str) -> Unreachable:
        return Unreachable(cause)

    def _refusal(self, request: str, response: Any) -> PlacementError:
        try:
            error = response.json()['errors'][0]
            code, detail = error.get('code'), ' '.join(error['detail'].split())
        except (ValueError, LookupError, TypeError):
            code, detail = None, response.reason or ''
        kind, status = PlacementError, response.status_code
        if status == 404:
            kind = NotFound
        elif status == 409:
            kind = Raced if code == _CONCURRENT_UPDATE else NoRoom
        elif http.is_outage(status):
            kind = Failed
        return kind(f'{request}: {status} {redact.text(detail)}')


def amounts(reply: Any) -> dict[str, dict[str, int]]:
    """The amounts in a reply that lists allocations."""
    return {
        uuid: dict(held['resources'])
        for uuid, held in reply['allocations'].items()
    }
