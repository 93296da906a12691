"""Why a host cannot be emptied, and what its operator can do about it."""

from collections.abc import Iterable, Iterator, Sequence
import dataclasses
import math

from nova_sched_ext import reasons
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.analysis import recovery
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner.draft import COLD
from nova_sched_ext.planner.draft import Draft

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
_ALLOW_COLD = 'Add --allow-cold, which stops these servers for a while.'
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
    'vtpm': (
        "Only a server's owner can read the secret of its vTPM. Have the "
        f'owners {_SHELVE}.'
    ),
    'excluded': (
        'Move the excluded servers yourself, or leave out --exclude-server '
        'and --exclude-project.'
    ),
    'not-judged': (
        'The APIs do not show what these servers need of a host. Add '
        '--hardware with a recent snapshot, or run this on a controller.'
    ),
    'source-down': _DOWN,
    'hypervisor-down': (
        "Nova has lost the host's hypervisor. Start its libvirtd."
    ),
    'source-over-capacity': (
        'The host is over its capacity, and Placement before release 14 lets '
        'no server leave it. Raise its allocation ratio until its servers '
        'fit, and lower it afterwards.'
    ),
    'power-state': 'Hard-reboot or stop the servers that are not running.',
    BUSY: (
        'Let the servers finish what they are doing, and confirm or revert '
        'any resize.'
    ),
    MOVE_FAILED: 'Nova did not make the moves. Remove the cause that it gave.',
}
_BY_STATE = {
    'suspended': 'Resume them with "openstack server resume".',
    'rescued': 'End their rescue with "openstack server unrescue".',
    'shelved': 'Offload them with "openstack server shelve --offload".',
    'soft-delete': 'Restore the soft-deleted servers, or force-delete them.',
    'paused': 'Unpause the paused servers.',
}
#: The advice for these states takes a guest off its host.
_LEAVING = ('shelved', 'soft-delete')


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


def too_long(host: str, seconds: float) -> Skip:
    advice = (
        'Its turn alone is expected to take longer than a window. Give '
        f'--window-minutes {math.ceil(seconds / 60) + 1} or more.'
    )
    return Skip(host, (), [advice])


def explained(
    draft: Draft, nodes: Sequence[model.Host], found: emptying.Emptied
) -> Skip:
    """Advice is given only with whatever else it takes to empty the host."""
    advice, obstacles = [], found
    if draft.limits.stopping == 'none' and any(
        _cold_may_help(draft, left) for left in found.unplaced
    ):
        cold = dataclasses.replace(draft.limits, stopping='required')
        with draft.state.trial():
            obstacles = emptying.empty_hosts(
                draft.but(limits=cold), nodes, hurried=True
            )
        staying = {left.server for left in obstacles.unplaced}
        if not staying or any(
            _cold_may_help(draft, left) and left.server not in staying
            for left in found.unplaced
        ):
            advice.append(_ALLOW_COLD)
    for left in sorted(obstacles.unplaced, key=lambda left: left.name):
        advice += _advice(draft, left)
    return Skip(
        nodes[0].name,
        sorted(found.unplaced, key=lambda left: left.name),
        [*obstacles.notes, *dict.fromkeys(advice)],
    )


def _cold_may_help(draft: Draft, left: plan.Unplaced) -> bool:
    """Whether something other than the scheduler stops its live move."""
    guest = draft.state.guests[left.server]
    codes = {left.code, *left.refusals}
    return not mobility.why_not_movable(draft.state, guest, COLD) and (
        'cold-only' in codes or not codes.isdisjoint(mobility.SENTENCES)
    )


def _advice(draft: Draft, left: plan.Unplaced) -> Iterator[str]:
    guest = draft.state.guests[left.server]
    group = draft.state.groups.get(guest.group or '')
    if left.code in ('guest-state', 'cold-only', 'power-state'):
        if guest.vm_state == 'error':
            cure = recovery.from_error(guest.uuid, guest.power_state, True)
            yield f'{guest.name} is in ERROR. {cure}'
        else:
            yield _BY_STATE.get(guest.vm_state, _BY_CODE['power-state'])
        if guest.vm_state not in _LEAVING and _fits_nowhere(draft, guest):
            yield _NO_ROOM
    elif left.refusals and group and group.policy == 'affinity':
        yield _AFFINITY
    elif left.code in _BY_CODE:
        yield _BY_CODE[left.code]
        if left.code == 'excluded' and _fits_nowhere(draft, guest):
            yield _NO_ROOM
    elif left.refusals:
        yield _NO_ROOM
    else:
        yield (
            'Nova cannot move these servers. Shelve them if it lets you, or '
            'maintain this host by hand.'
        )


def _fits_nowhere(draft: Draft, guest: model.Guest) -> bool:
    """Whether it would have to stay even if it could move."""
    hosts = destinations.hosts_for(draft, guest)
    verdicts = draft.ask(guest, COLD).verdicts(hosts).values()
    return all(isinstance(verdict, Stop) for verdict in verdicts)
