"""Placement's API, with one error type for everything that can go wrong."""

from typing import Any, Protocol

from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import redact

#: The first microversion with consumer generations. It is older than what
#: the scheduler needs, so that a Placement which is too old can be audited.
VERSION = '1.28'
_CONCURRENT_UPDATE = 'placement.concurrent_update'


class PlacementError(errors.Error):
    """Placement did not answer, or refused."""


class Unreachable(PlacementError):
    """There was no answer."""


class NotFound(PlacementError):
    """The provider has gone."""


class Raced(PlacementError):
    """Somebody else wrote first."""


class NoRoom(PlacementError):
    """The inventory cannot grant the allocation."""


class Transport(Protocol):
    """The part of nova's report client that is used."""

    def get(self, url: str, version: str | None = None) -> Any: ...
    def put(self, url: str, data: Any, version: str | None = None) -> Any: ...


class Client:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def get(self, path: str, version: str | None = VERSION) -> Any:
        response = self._send('get', path, version=version)
        try:
            return response.json()
        except ValueError:
            raise PlacementError(f'GET {path}: the reply is no JSON') from None

    def put(self, path: str, body: Any) -> None:
        self._send('put', path, body, version=VERSION)

    def allocations_of(self, consumer: str) -> model.Allocations:
        return amounts(self.get(f'/allocations/{consumer}'))

    def _send(self, method: str, path: str, *body: Any, **options: Any) -> Any:
        try:
            response = getattr(self._transport, method)(path, *body, **options)
        except Exception as error:
            # keystoneauth, the SDK and requests share no base class.
            raise Unreachable(redact.cause(error)) from error
        if response.status_code >= 400:
            raise _refusal(f'{method.upper()} {path}', response)
        return response


def amounts(reply: Any) -> dict[str, dict[str, int]]:
    """The amounts in a reply that lists allocations."""
    return {
        uuid: dict(held['resources'])
        for uuid, held in reply['allocations'].items()
    }


def _refusal(request: str, response: Any) -> PlacementError:
    try:
        error = response.json()['errors'][0]
        code, detail = error.get('code'), ' '.join(error['detail'].split())
    except (ValueError, LookupError, TypeError):
        code, detail = None, response.reason or ''
    kind = PlacementError
    if response.status_code == 404:
        kind = NotFound
    elif response.status_code == 409:
        kind = Raced if code == _CONCURRENT_UPDATE else NoRoom
    return kind(f'{request}: {response.status_code} {redact.text(detail)}')
