"""All that a plan asks of a cloud, and all that it does to one."""

import dataclasses
import datetime
import itertools
from typing import Any

from oslo_utils import timeutils

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.api import compute
from nova_sched_ext.cloud.api import replies
from nova_sched_ext.cloud.api import session
from nova_sched_ext.model import ENDED_MOVES

#: Nova's name for a kind of move, in its migration records.
RECORD_KINDS = {
    'live': 'live-migration',
    'cold': 'migration',
    'evacuate': 'evacuation',
}
_ACTIONS = {**RECORD_KINDS, 'cold': 'migrate', 'evacuate': 'evacuate'}
#: The statuses of a migration whose guest has reached its destination.
ARRIVED = ('completed', 'confirmed', 'done')
_POWER_STATE, _SHUTDOWN = 'OS-EXT-STS:power_state', 4


@dataclasses.dataclass(frozen=True)
class ServerState:
    """A guest at one moment."""

    name: str
    host: str | None
    vm_state: str
    task_state: str | None
    fault: str | None
    #: Its latest migration, ended or not. It is read after the rest.
    record: model.Migration | None
    powered_off: bool
    #: The UUID of its server group.
    group: str | None
    #: When nova last changed it, by nova's clock.
    updated: str

    @property
    def is_stopped(self) -> bool:
        """During a cold move, only the power state shows this."""
        return self.vm_state == 'stopped' or (
            self.vm_state == 'resized' and self.powered_off
        )


class NovaAPI:
    def __init__(self, apis: session.Session) -> None:
        self._nova = compute.Client(apis.service('compute'))
        self._placement = placement.Client(apis.service('placement'))

    def services(self) -> dict[str, Any]:
        """Each compute's service, by host."""
        return {s['host']: s for s in self._nova.compute_services()}

    def service(self, host: str) -> Any:
        query = {'binary': 'nova-compute', 'host': host}
        for service in self._nova.get('/os-services', **query)['services']:
            if service['status'] == 'UNKNOWN':
                raise compute.Unavailable(f'The cell of host {host} is down.')
            return service
        raise compute.NotFound(f'Nova lists no compute service on {host}.')

    def host_of_node(self, uuid: str) -> str | None:
        try:
            reply = self._nova.get(f'/os-hypervisors/{uuid}')
        except compute.NotFound:
            return None
        return str(reply['hypervisor']['service']['host'])

    def guests_on(self, host: str) -> dict[str, str]:
        """Names by UUID."""
        return {s['id']: s['name'] for s in self._nova.servers(host=host)}

    def soft_deleted_on(self, host: str) -> dict[str, str]:
        found = self._nova.servers(
            host=host, deleted=True, status='SOFT_DELETED'
        )
        return {server['id']: server['name'] for server in found}

    def building(self) -> set[str]:
        """The UUIDs of the newest guests that are being built, on any host.

        It reads one page, which holds 1,000 by default. Nova cannot page
        reliably past a guest that is just being given its cell.
        """
        reply = self._nova.get('/servers', all_tenants=1, status='BUILD')
        return {server['id'] for server in reply['servers']}

    def moving_through(self, host: str) -> set[str]:
        """The guests with an open migration from this host or to it."""
        return {
            reply['instance_uuid']
            for reply in self._nova.migrations(host=host)
            if reply['status'] not in ENDED_MOVES
        }

    def consumers_on(self, node: str) -> set[str]:
        """Whatever Placement has given room on a compute node."""
        path = f'/resource_providers/{node}/allocations'
        return set(self._placement.get(path)['allocations'])

    def look(self, uuid: str) -> ServerState | None:
        """None if there is no such guest."""
        try:
            server = self._nova.get(f'/servers/{uuid}')['server']
        except compute.NotFound:
            return None
        if server['status'] == 'UNKNOWN' and compute.VM_STATE not in server:
            raise compute.Unavailable(f'The cell of server {uuid} is down.')
        fault = server.get('fault')
        record = next(self._nova.migrations(instance_uuid=uuid, limit=1), None)
        return ServerState(
            name=server['name'],
            host=compute.required(server, compute.HOST),
            vm_state=server[compute.VM_STATE],
            task_state=server[compute.TASK_STATE],
            fault=fault and redact.message(fault['message']),
            record=record and replies.migration(record),
            powered_off=server[_POWER_STATE] == _SHUTDOWN,
            group=next(iter(server.get('server_groups') or ()), None),
            updated=server['updated'],
        )

    def records(self, uuid: str, since: str | None) -> list[model.Migration]:
        """A guest's migrations that began since then, the newest first."""
        parse = timeutils.parse_isotime
        recent = itertools.takewhile(
            lambda reply: (
                not since or parse(reply['created_at']) >= parse(since)
            ),
            self._nova.migrations(instance_uuid=uuid),
        )
        return list(map(replies.migration, recent))

    def holds_room(self, record: model.Migration) -> bool:
        """Whether the move still has the guest's allocation on its source."""
        try:
            return bool(self._placement.allocations_of(record.uuid))
        except placement.PlacementError:
            # Not every cloud shows Placement to a workstation. At worst the
            # next move comes a moment early, and the scheduler refuses it.
            return False

    def why_failed(self, move: plans.Move) -> str | None:
        """What nova recorded about its latest try at such a move."""
        path = f'/servers/{move.server}/os-instance-actions'
        for action in self._nova.get(path)['instanceActions']:
            if action['action'] == _ACTIONS[move.kind]:
                reply = self._nova.get(f'{path}/{action["request_id"]}')
                return _first_failure(reply['instanceAction']['events'])
        return None

    def rival_that_left(
        self, seen: ServerState, host: str, seconds: float
    ) -> str | None:
        """A member of its anti-affinity group that left the host lately."""
        if seen.group is None:
            return None
        reply = self._nova.get(f'/os-server-groups/{seen.group}')
        if reply['server_group']['policy'] != 'anti-affinity':
            return None
        since = timeutils.parse_isotime(seen.updated) - datetime.timedelta(
            seconds=seconds
        )
        query = {'source_compute': host, 'changes-since': since.isoformat()}
        for record in self._nova.migrations(**query):
            if (
                record['status'] in ARRIVED
                and record['instance_uuid'] in reply['server_group']['members']
            ):
                return str(record['instance_uuid'])
        return None

    def disable(self, service: Any, reason: str) -> None:
        self._nova.put(
            f'/os-services/{service["id"]}',
            {'status': 'disabled', 'disabled_reason': reason},
        )

    def enable(self, service: Any) -> None:
        self._nova.put(f'/os-services/{service["id"]}', {'status': 'enabled'})

    def start(self, move: plans.Move) -> None:
        """The scheduler judges the destination again."""
        to = {'host': move.destination}
        bodies = {
            'live': {'os-migrateLive': {**to, 'block_migration': 'auto'}},
            'cold': {'migrate': to},
            # From microversion 2.95 nova leaves an evacuated guest stopped.
            # At compute.VERSION it keeps the guest's state.
            'evacuate': {'evacuate': to},
        }
        self._act(move, bodies[move.kind])

    def confirm(self, move: plans.Move) -> None:
        self._act(move, {'confirmResize': None})

    def reset_to_error(self, move: plans.Move) -> None:
        self._act(move, {'os-resetState': {'state': 'error'}})

    def stop(self, move: plans.Move) -> None:
        self._act(move, {'os-stop': None})

    def _act(self, move: plans.Move, body: object) -> None:
        self._nova.post(f'/servers/{move.server}/action', body)


def _first_failure(events: list[Any]) -> str | None:
    """The failure that finished first caused the others.

    MySQL keeps whole seconds. Among equal times the event that began last was
    called by the others, and nova lists that one first.
    """
    failed = [e for e in events if e['result'] == 'Error' and e.get('details')]
    if not failed:
        return None
    first = min(
        failed, key=lambda event: timeutils.parse_isotime(event['finish_time'])
    )
    return redact.message(first['details'].strip())
