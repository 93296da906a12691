"""The compute API, with whole listings and one family of errors."""

from collections.abc import Iterator
from http import HTTPStatus
import time
from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cloud import http
from nova_sched_ext.cloud import redact

#: The last microversion that lists hosts' sizes, and asks no compute for its
#: uptime. It has no way to force a move.
VERSION = '2.87'
#: The last microversion that lists all hypervisors at once, by row number.
_NUMBERED_VERSION = '2.32'
#: How often, a second apart, a page may end with its own marker.
_MOST_REPEATS = 5
_LOG_IN = (
    'Log in as an administrator of a project: nova refuses a login that is '
    'scoped to the system or to a domain, whatever its role.'
)

HOST = 'OS-EXT-SRV-ATTR:host'
NODE = 'OS-EXT-SRV-ATTR:hypervisor_hostname'
VM_STATE = 'OS-EXT-STS:vm_state'
TASK_STATE = 'OS-EXT-STS:task_state'


class ComputeError(errors.Error):
    """The compute API did not answer, or refused."""


class Unavailable(ComputeError, http.Outage):
    """The compute API did not answer, or failed."""


class NotFound(ComputeError, http.NotFound):
    """The compute API answered 404, or does not list what was asked for."""


class Forbidden(ComputeError):
    """Nova's policy does not let this user do it."""


class Client(http.Client):
    version = VERSION

    def _pages(
        self,
        path: str,
        key: str,
        marker: str,
        version: str = VERSION,
        **query: object,
    ) -> Iterator[Any]:
        # This goes on until a page is empty, because nova gives no link to
        # the next page when it has left an item out of this one.
        repeats = 0
        while page := self.get(path, version, **query)[key]:
            if query.get('marker') != page[-1][marker]:
                yield from page
                query['marker'], repeats = page[-1][marker], 0
            elif (repeats := repeats + 1) < _MOST_REPEATS:
                # A new server is briefly both a build request and an instance.
                # With it as the marker, nova lists its cells from the start.
                time.sleep(1)
            else:
                raise ComputeError(
                    f'The compute API repeats a page of {path}.'
                )

    def hypervisors(self) -> Iterator[Any]:
        return self._pages('/os-hypervisors/detail', 'hypervisors', 'id')

    def compute_services(self) -> Any:
        """A service in a cell that is down has only a host and a status."""
        return self.get('/os-services', binary='nova-compute')['services']

    def numbered(self, kind: str) -> Any:
        """All ``services`` or ``hypervisors``, with row numbers as IDs."""
        return self.get(f'/os-{kind}', _NUMBERED_VERSION)[kind]

    def flavors(self) -> Iterator[Any]:
        return self._pages(
            '/flavors/detail', 'flavors', 'id', is_public='none'
        )

    def servers(
        self, version: str = VERSION, **query: object
    ) -> Iterator[Any]:
        """The servers of every project."""
        return self._pages(
            '/servers/detail', 'servers', 'id', version, all_tenants=1, **query
        )

    def migrations(self, **query: Any) -> Iterator[Any]:
        """The newest first."""
        return self._pages('/os-migrations', 'migrations', 'uuid', **query)

    def server_groups(self) -> Iterator[Any]:
        offset = 0
        while page := self.get(
            '/os-server-groups', all_projects=1, offset=offset
        )['server_groups']:
            yield from page
            offset += len(page)

    def _no_answer(self, cause: str) -> Unavailable:
        return Unavailable(f'The compute API cannot be reached: {cause}')

    def _refusal(self, request: str, response: Any) -> ComputeError:
        status = response.status_code
        try:
            (fault,) = response.json().values()
            detail = ' '.join(fault['message'].split())
        except (ValueError, LookupError, TypeError, AttributeError):
            detail = response.reason or ''
        kind = ComputeError
        if status == HTTPStatus.NOT_FOUND:
            kind = NotFound
        elif http.is_outage(status):
            kind = Unavailable
        elif status == HTTPStatus.FORBIDDEN and 'olicy' in detail:
            kind, detail = Forbidden, f'{detail} {_LOG_IN}'
        return kind(
            f'The compute API answered {status} to {request}: '
            f'{redact.text(detail)}'
        )


def required(server: Any, key: str) -> Any:
    """A field that nova's policy shows only to administrators by default."""
    if key not in server:
        raise ComputeError(
            f"The compute API does not show servers' {key} to this user. "
            + _LOG_IN
        )
    return server[key]
