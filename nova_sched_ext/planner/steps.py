"""Groups moves into steps whose moves can run side by side."""

import collections
from collections.abc import Hashable, Sequence

from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.planner.draft import EVACUATE
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Made


def numbered(draft: Draft, first: int = 0) -> list[tuple[int, Made]]:
    """A move comes in a later step than any that its verdict depends on."""
    if draft.evaluator.loaded.spans_hosts:
        return list(enumerate(draft.moves[first:], 1))
    # The last step that moved a guest or a member of a group, or in which a
    # guest left or entered a host.
    last = collections.Counter[Hashable]()
    found = []
    for made in draft.moves[first:]:
        waits_for, touches = _dependencies(draft, made)
        step = 1 + max((last[subject] for subject in waits_for), default=0)
        for subject in touches:
            last[subject] = max(last[subject], step)
        found.append((step, made))
    return sorted(found, key=lambda pair: pair[0])


def _dependencies(
    draft: Draft, made: Made
) -> tuple[Sequence[Hashable], Sequence[Hashable]]:
    before, after = made.before, made.after
    source, destination = before.host, after.host
    own: list[Hashable] = [before.uuid]
    waits_for: list[Hashable] = [('left', destination), ('entered', source)]
    touches: list[Hashable] = [('left', source), ('entered', destination)]
    group = draft.state.groups.get(before.group or '')
    # Members that run move one at a time, so that their service stays up. Dead
    # ones wait only for the place that another frees under its rack's cap.
    if group and (made.action != EVACUATE or group.policy == 'affinity'):
        own.append(group.uuid)
    elif group:
        waits_for.append(group.uuid)
        if draft.claimed_by(group).cap:
            racks = draft.state.domains_of
            waits_for += [(group.uuid, r) for r in racks(destination or '')]
            touches += [(group.uuid, r) for r in racks(source or '')]
    own += [p.uuid for p in draft.state.sharing if p.uuid in after.allocations]
    # Which cell or device a guest gets depends on who came before it.
    if (
        after.numa_cells
        or guests.has_devices(after)
        or after.hints.keys() - {'group'}
        or after.uuid in draft.state.hinted
    ):
        own.append(('in order', destination))
    return own + waits_for, own + touches
