"""All that a plan asks of a cloud, and all that it does to one."""

import dataclasses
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

#: Nova's name for a kind of move, in its migration records.
RECORD_KINDS = {'live': 'live-migration', 'cold': 'migration'}
_ACTIONS = {'live': 'live-migration', 'cold': 'migrate'}


@dataclasses.dataclass(frozen=True)
class Sighting:
    """A guest at one moment."""

    host: str | None
    vm_state: str
    task_state: str | None
    fault: str | None
    #: Its latest migration, ended or not. It is read after the rest.
    record: model.Migration | None


class NovaAPI:
    def __init__(self, apis: session.Session) -> None:
        self._nova = compute.Client(apis.service('compute'))
        self._placement = placement.Client(apis.service('placement'))

    def services(self) -> dict[str, Any]:
        """Each compute's service, by host."""
        return {s['host']: s for s in self._nova.compute_services()}

    def host_of_node(self, uuid: str) -> str | None:
        try:
            reply = self._nova.get(f'/os-hypervisors/{uuid}')
        except compute.NotFound:
            return None
        return str(reply['hypervisor']['service']['host'])

    def guests_on(self, host: str) -> dict[str, str]:
        """Names by UUID."""
        return {s['id']: s['name'] for s in self._nova.servers(host=host)}

    def look(self, uuid: str) -> Sighting | None:
        """None if there is no such guest."""
        try:
            server = self._nova.get(f'/servers/{uuid}')['server']
        except compute.NotFound:
            return None
        if server['status'] == 'UNKNOWN' and compute.VM_STATE not in server:
            raise compute.Unavailable(f'The cell of server {uuid} is down.')
        fault = server.get('fault')
        record = next(self._nova.migrations(instance_uuid=uuid, limit=1), None)
        return Sighting(
            host=compute.required(server, compute.HOST),
            vm_state=server[compute.VM_STATE],
            task_state=server[compute.TASK_STATE],
            fault=fault and redact.message(fault['message']),
            record=record and replies.migration(record),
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
                # The earliest failure is the cause of the others.
                for event in reversed(reply['instanceAction']['events']):
                    if event['result'] == 'Error' and event.get('details'):
                        return redact.message(event['details'].strip())
                break
        return None

    def disable(self, service: Any, reason: str) -> None:
        self._nova.put(
            f'/os-services/{service["id"]}',
            {'status': 'disabled', 'disabled_reason': reason},
        )

    def start(self, move: plans.Move) -> None:
        """The scheduler judges the destination again."""
        body = {'migrate': {'host': move.destination}}
        if move.kind == 'live':
            body = {
                'os-migrateLive': {
                    'host': move.destination,
                    'block_migration': 'auto',
                }
            }
        self._nova.post(f'/servers/{move.server}/action', body)

    def confirm(self, move: plans.Move) -> None:
        self._nova.post(
            f'/servers/{move.server}/action', {'confirmResize': None}
        )
