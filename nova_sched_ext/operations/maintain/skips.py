"""Why a host cannot be emptied, and what its operator can do about it."""

from collections.abc import Iterable, Sequence
import dataclasses

from nova_sched_ext import reasons
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.evaluator.state import State

BUSY = 'guest-busy'
MOVE_FAILED = 'move-failed'

_SHELVE = 'shelve the servers, and unshelve them afterwards'
_DOWN = (
    'The host is down. Bring it back, or power it off and use "plan evacuate".'
)
_NO_ROOM = (
    'No other host of its zone both suits these servers and has room. Free '
    f'some room or add a host, or {_SHELVE}.'
)
_AFFINITY = (
    'Nova moves no member of an affinity group away from the others. Shelve '
    'all of them, and unshelve them afterwards.'
)
_BY_CODE = {
    reasons.ANTI_AFFINITY_FULL: (
        'Every other host with room has its share of the anti-affinity '
        f'group. Add a host to the zone, or {_SHELVE}.'
    ),
    reasons.FAILURE_DOMAIN_FULL: (
        'No other rack may take a further member of the server group. Make '
        f'room on another host of this rack, or {_SHELVE}.'
    ),
    'no-other-host': (
        'No other host of its zone and cell may take a server. Add or enable '
        f'one, or {_SHELVE}.'
    ),
    'cold-only': 'Add --allow-cold, which stops these servers for a while.',
    'excluded': (
        'Move the excluded servers yourself, or leave out --exclude-server '
        'and --exclude-project.'
    ),
    'not-judged': (
        'The APIs do not show what these servers need of a host. Add '
        '--hardware with a recent snapshot, or run this on a controller.'
    ),
    'source-down': _DOWN,
    'power-state': 'Hard-reboot or stop the servers that are not running.',
    BUSY: (
        'Let the servers finish what they are doing, and confirm or revert '
        'any resize.'
    ),
    MOVE_FAILED: 'Nova did not make the moves. Remove the cause that it gave.',
}
_BY_STATE = {
    'suspended': 'Resume the suspended servers: openstack server resume.',
    'rescued': 'End the rescue of the servers: openstack server unrescue.',
    'error': 'Hard-reboot the servers that are in ERROR, or delete them.',
    'shelved': 'Offload the servers: openstack server shelve --offload.',
    'soft-delete': 'Restore the soft-deleted servers, or force-delete them.',
    'paused': 'Unpause the paused servers, and add --allow-cold.',
}


@dataclasses.dataclass(frozen=True)
class Skip:
    host: str
    unplaced: Sequence[plan.Unplaced]
    advice: Sequence[str]

    @property
    def may_pass(self) -> bool:
        """Whether only guests that are busy for now stand in the way."""
        return {left.code for left in self.unplaced} == {BUSY}


def of_down_host(host: str, guests: Sequence[model.Guest]) -> Skip:
    left = [plan.Unplaced(g.uuid, g.name, 'source-down', host) for g in guests]
    return Skip(host, left, [_DOWN])


def for_cause(host: str, code: str, unplaced: Iterable[plan.Unplaced]) -> Skip:
    """For guests that a plan could move, and that stayed all the same."""
    left = [dataclasses.replace(each, code=code) for each in unplaced]
    return Skip(host, left, [_BY_CODE[code]])


def explained(
    cloud: State,
    host: str,
    unplaced: Sequence[plan.Unplaced],
    notes: Sequence[str],
) -> Skip:
    unplaced = sorted(unplaced, key=lambda left: left.name)
    advice = dict.fromkeys(_advice(cloud, left) for left in unplaced)
    return Skip(host, unplaced, [*notes, *advice])


def _advice(cloud: State, left: plan.Unplaced) -> str:
    guest = cloud.guests[left.server]
    group = cloud.groups.get(guest.group or '')
    if (
        left.code in ('guest-state', 'cold-only')
        and guest.vm_state in _BY_STATE
    ):
        return _BY_STATE[guest.vm_state]
    if left.refusals and group and group.policy == 'affinity':
        return _AFFINITY
    if left.code in _BY_CODE:
        return _BY_CODE[left.code]
    if left.refusals:
        return _NO_ROOM
    return (
        'Nova cannot move these servers. Shelve them if it lets you, or '
        'maintain this host by hand.'
    )
