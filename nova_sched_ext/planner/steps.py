"""Groups moves into steps whose moves can run side by side."""

import collections
from collections.abc import Hashable, Sequence

from nova_sched_ext.cloud.analysis import guests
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
    if before.group:
        own.append(before.group)
    own += [p.uuid for p in draft.state.sharing if p.uuid in after.allocations]
    # Which cell or device a guest gets depends on who came before it.
    if (
        after.numa_cells
        or guests.has_devices(after)
        or not draft.state.is_anonymous(after)
    ):
        own.append(('in order', destination))
    waits_for = [*own, ('left', destination), ('entered', source)]
    return waits_for, [*own, ('left', source), ('entered', destination)]
