"""All that a plan asks of a cloud, and all that it does to one."""

import contextlib
import dataclasses
import datetime
import itertools
from typing import Any

from oslo_utils import timeutils

from nova_sched_ext.cloud import http
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud import power
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.api import compute
from nova_sched_ext.cloud.api import replies
from nova_sched_ext.cloud.api import session
from nova_sched_ext.model import ENDED_MOVES

#: A service that fails to answer reads for so many seconds is down.
PATIENCE = 30.0
#: The statuses of a migration whose guest has reached its destination.
ARRIVED = ('completed', 'confirmed', 'done')
#: The statuses of an evacuation that has not rebuilt its guest yet.
UNFINISHED = ('accepted', 'pre-migrating')
#: The first microversions that show a host's uptime, and all of a server.
_UPTIME_VERSION, _DETAILS_VERSION = '2.88', '2.100'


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
    #: None if it is what ``vm_state`` implies.
    power_state: model.PowerState | None
    #: The UUID of its server group.
    group: str | None
    #: When nova last changed it, by nova's clock.
    updated: str

    @property
    def is_stopped(self) -> bool:
        """A cold move hides the state "stopped", but not the power state."""
        return self.vm_state == 'stopped' or (
            self.vm_state == 'resized' and self.power_state == 'shutdown'
        )


class NovaAPI:
    def __init__(self, apis: session.Session) -> None:
        self.apis = apis
        self.patient = compute.Client(apis.service('compute'), PATIENCE)
        #: For reads whose failure is an answer, or does not matter.
        self.once = compute.Client(apis.service('compute'), 0)
        # Not every cloud shows Placement to a workstation.
        self._placement = None
        if apis.offers('placement'):
            service = apis.service('placement')
            self._placement = placement.Client(service, PATIENCE)

    def services(self) -> dict[str, Any]:
        """Each compute's service, by host."""
        return {s['host']: s for s in self.patient.compute_services()}

    def service(self, host: str) -> Any:
        query = {'binary': 'nova-compute', 'host': host}
        for service in self.patient.get('/os-services', **query)['services']:
            if service['status'] == 'UNKNOWN':
                raise compute.Unavailable(f'The cell of host {host} is down.')
            return service
        raise compute.NotFound(f'Nova lists no compute service on {host}.')

    def host_of_node(self, uuid: str) -> str | None:
        try:
            reply = self.patient.get(f'/os-hypervisors/{uuid}')
        except compute.NotFound:
            return None
        return str(reply['hypervisor']['service']['host'])

    def uptime(self, node: str) -> str | None:
        """The uptime in the compute's last report. Some drivers give none."""
        reply = self.patient.get(f'/os-hypervisors/{node}', _UPTIME_VERSION)
        uptime: str | None = reply['hypervisor']['uptime']
        return uptime

    def guests_on(self, host: str) -> dict[str, str]:
        """The names of a host's guests, by UUID."""
        return {s['id']: s['name'] for s in self.patient.servers(host=host)}

    def soft_deleted_on(self, host: str) -> dict[str, str]:
        found = self.patient.servers(
            host=host, deleted=True, status='SOFT_DELETED'
        )
        # A server that was deleted while its host was down stays in this
        # listing until the database is archived.
        return {s['id']: s['name'] for s in found if self.look(s['id'])}

    def building(self) -> set[str]:
        """The UUIDs of the newest guests that are being built, on any host.

        It reads one page, which holds 1,000 by default. Nova cannot page
        reliably past a guest that is just being given its cell.
        """
        reply = self.patient.get('/servers', all_tenants=1, status='BUILD')
        return {server['id'] for server in reply['servers']}

    def moving_through(self, host: str) -> set[str]:
        """The guests with an open migration from this host or to it."""
        return {
            reply['instance_uuid']
            for reply in self.patient.migrations(host=host)
            if reply['status'] not in ENDED_MOVES
        }

    def unfinished_evacuations(self, host: str) -> set[str]:
        """The guests that the host would destroy as it starts."""
        query = {'source_compute': host, 'migration_type': 'evacuation'}
        return {
            reply['instance_uuid']
            for reply in self.patient.migrations(**query)
            if reply['status'] in UNFINISHED
        }

    def consumers_on(self, node: str) -> set[str] | None:
        """Whatever Placement has given room on a compute node."""
        reply = self.ask_placement(f'/resource_providers/{node}/allocations')
        return None if reply is None else set(reply['allocations'])

    def ask_placement(self, path: str) -> Any:
        """The reply, or None if this login may not ask. Raises an outage."""
        try:
            return self._placement.get(path) if self._placement else None
        except placement.Failed as error:
            raise http.Outage(f'Placement does not answer: {error}') from None
        except placement.PlacementError:
            return None

    def details(self, uuid: str) -> Any:
        return self.patient.get(f'/servers/{uuid}', _DETAILS_VERSION)['server']

    def look(self, uuid: str) -> ServerState | None:
        """None if there is no such guest."""
        try:
            server = self.patient.get(f'/servers/{uuid}')['server']
        except compute.NotFound:
            return None
        if server['status'] == 'UNKNOWN' and compute.VM_STATE not in server:
            raise compute.Unavailable(f'The cell of server {uuid} is down.')
        fault = server.get('fault')
        host = compute.required(server, compute.HOST)
        return ServerState(
            name=server['name'],
            host=host,
            vm_state=server[compute.VM_STATE],
            task_state=server[compute.TASK_STATE],
            fault=fault and redact.message(fault['message']),
            record=self._latest_record(uuid, host),
            power_state=power.from_number(
                server['OS-EXT-STS:power_state'], server[compute.VM_STATE]
            ),
            group=next(iter(server.get('server_groups') or ()), None),
            updated=server['updated'],
        )

    def _latest_record(self, uuid: str, host: str) -> model.Migration | None:
        reply = next(
            self.patient.migrations(instance_uuid=uuid, limit=1), None
        )
        latest = replies.migration(reply) if reply else None
        if latest and (latest.kind, latest.status) == (
            'evacuation',
            'accepted',
        ):
            # Nova carries a second evacuation out under the record of the
            # first, if that was left open. The second record stays as it is.
            has_left = host != latest.source_host
            for record in self.records(uuid, None):
                if record.kind == 'evacuation' and (
                    record.status == 'pre-migrating'
                    or (has_left and record.status in ARRIVED)
                ):
                    return record
        return latest

    def records(self, uuid: str, since: str | None) -> list[model.Migration]:
        """A guest's migrations that began since then, the newest first."""
        parse = timeutils.parse_isotime
        recent = itertools.takewhile(
            lambda reply: (
                not since or parse(reply['created_at']) >= parse(since)
            ),
            self.patient.migrations(instance_uuid=uuid),
        )
        return list(map(replies.migration, recent))

    def holds_room(self, record: model.Migration) -> bool:
        """Whether the move still has the guest's allocation on its source."""
        reply = self.ask_placement(f'/allocations/{record.uuid}')
        # Without Placement the next move may come a moment early, and the
        # scheduler then refuses it.
        return bool(reply and reply['allocations'])

    def percent_copied(self, uuid: str) -> int | None:
        """How far a live move has got. None until libvirt has told nova."""
        with contextlib.suppress(compute.ComputeError):
            reply = self.once.get(f'/servers/{uuid}/migrations')
            for move in reply['migrations']:
                total, left = (
                    (move[f'memory_{part}_bytes'] or 0)
                    + (move[f'disk_{part}_bytes'] or 0)
                    for part in ('total', 'remaining')
                )
                if total:
                    return int(100 * (total - left) / total)
        return None

    def actions(self, uuid: str) -> Any:
        """What was asked of a guest, the newest first."""
        path = f'/servers/{uuid}/os-instance-actions'
        return self.patient.get(path)['instanceActions']

    def why_failed(self, move: plans.Move) -> str | None:
        """What nova recorded about its latest try at such a move."""
        path = f'/servers/{move.server}/os-instance-actions'
        for action in self.actions(move.server):
            if action['action'] == plans.KINDS[move.kind].history:
                reply = self.patient.get(f'{path}/{action["request_id"]}')
                return _first_failure(reply['instanceAction']['events'])
        return None

    def rival_that_left(
        self, seen: ServerState, host: str, seconds: float
    ) -> str | None:
        """A member of its anti-affinity group that left the host lately."""
        if seen.group is None:
            return None
        reply = self.patient.get(f'/os-server-groups/{seen.group}')
        if reply['server_group']['policy'] != 'anti-affinity':
            return None
        since = timeutils.parse_isotime(seen.updated) - datetime.timedelta(
            seconds=seconds
        )
        query = {'source_compute': host, 'changes-since': since.isoformat()}
        for record in self.patient.migrations(**query):
            if (
                record['status'] in ARRIVED
                and record['instance_uuid'] in reply['server_group']['members']
            ):
                return str(record['instance_uuid'])
        return None

    def disable(self, service: Any, reason: str) -> None:
        body = {'disabled_reason': reason} if reason else {}
        path = f'/os-services/{service["id"]}'
        self.patient.put(path, {'status': 'disabled', **body})

    def enable(self, service: Any) -> None:
        self.patient.put(
            f'/os-services/{service["id"]}', {'status': 'enabled'}
        )

    def start(self, move: plans.Move) -> None:
        """Asks for the move. It is not forced, so the scheduler may refuse."""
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
        self.patient.post(f'/servers/{move.server}/action', body)


def _first_failure(events: list[Any]) -> str | None:
    """The cause of a failed action: the failed event that finished first.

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
