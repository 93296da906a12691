"""Which guests must leave, for each fault that moves can clear."""

from collections.abc import Callable, Sequence
from typing import Any

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import conversion
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.cloud.analysis import pins
from nova_sched_ext.cloud.analysis import threads
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.goals import spread_groups
from nova_sched_ext.policy import cpu

#: Sets of guests, of which any one clears a fault by leaving. Best first.
Ways = Sequence[Sequence[model.Guest]]
Fault = Callable[[Draft, model.Host], Ways]


def over_limit(draft: Draft, group: str) -> list[model.Guest]:
    """As many members as must leave for a group to keep its limits."""
    state = draft.state
    if not any(spread_groups.layout_of(draft, group).breaches()):
        return []
    over = []
    placed = [g for g in state.members_of(group) if state.host_of(g)]
    with state.trial():
        for guest in _easiest_first(draft, placed):
            layout = draft.layout(guest)
            if layout and layout.must_go():
                over.append(state.remove(guest.uuid))
    return over


def _easiest_first(
    draft: Draft, among: Sequence[model.Guest]
) -> list[model.Guest]:
    return sorted(
        among,
        key=lambda guest: (
            not any(destinations.emptiest(draft, guest)),
            not draft.actions(guest),
            draft.must_stop(guest),
            draft.size_mb(guest),
        ),
    )


def _beside_floating(draft: Draft, host: model.Host) -> Ways:
    clash = pins.contended(draft.state, host)
    if not clash:
        return []
    return sorted(
        (clash.pinned, clash.floating),
        key=lambda kind: (
            not all(map(draft.actions, kind)),
            sum(map(draft.must_stop, kind)),
            len(kind),
            sum(map(draft.size_mb, kind)),
        ),
    )


def _pinned_twice(draft: Draft, host: model.Host) -> Ways:
    state, leaving = draft.state, []
    if not pins.pinned_twice(state, host):
        return []
    with state.trial():
        while clash := pins.pinned_twice(state, host):
            guest = _easiest_first(draft, clash.pinned)[0]
            leaving.append(state.remove(guest.uuid))
    return [leaving]


def _blocks_conversion(draft: Draft, host: model.Host) -> Ways:
    leaving = in_the_way_of_conversion(draft.state, host)
    return [leaving] if leaving else []


def in_the_way_of_conversion(
    state: State, host: model.Host
) -> list[model.Guest]:
    # If pinned and floating guests share CPUs, that is cleared first, and
    # decides which guests stay.
    if not cpu.is_legacy(host.numa_cells) or pins.contended(state, host):
        return []
    uuids = conversion.propose(state, host).must_move
    return [g for g in state.guests_on(host) if g.uuid in uuids]


def _wrong_threads(draft: Draft, host: model.Host) -> Ways:
    state = draft.state
    leaving = [
        guest
        for guest in state.guests_on(host)
        if not guests.in_flux(guest)
        and threads.judge_guest(state, guest, host)
    ]
    return [leaving] if leaving else []


def _overcommitted(draft: Draft, host: model.Host) -> Ways:
    """As few guests as free the excess, and of those the smallest."""
    excess = _excess(draft.state, host)
    if not excess:
        return []
    present = draft.state.guests_on(host)
    ordered = _easiest_first(draft, present)
    stuck = {
        g.uuid for g in ordered if not any(destinations.emptiest(draft, g))
    }

    def covered(guest: model.Guest) -> float:
        held = guest.allocations.get(host.uuid, {})
        return sum(min(held.get(n, 0) / over, 1) for n, over in excess.items())

    leaving = []
    while excess and (useful := [g for g in ordered if covered(g)]):
        guest = max(
            useful,
            key=lambda g: (
                g.uuid not in stuck,
                not draft.must_stop(g),
                covered(g),
            ),
        )
        ordered.remove(guest)
        leaving.append(guest)
        held = guest.allocations[host.uuid]
        excess = {
            name: over - held.get(name, 0)
            for name, over in excess.items()
            if over > held.get(name, 0)
        }
    return [leaving] if leaving else []


def _excess(state: State, host: model.Host) -> dict[str, int]:
    """By resource class, what is used beyond a ratio or the capacity."""
    excess = {name: -state.free(host.uuid, name) for name in load.CLASSES}
    for refusal in load.over_ratio(state, host):
        facts: Any = refusal.facts
        name = facts['resource']
        excess[name] = max(excess[name], facts['used'] - facts['limit'])
    return {
        name: over
        for name, over in excess.items()
        if over > 0 and state.inventory(host.uuid, name)
    }


#: The solver cannot see these in the sums of a host's resources.
BEYOND_SUMS: Sequence[Fault] = (
    _beside_floating,
    _pinned_twice,
    _blocks_conversion,
    _wrong_threads,
)
OF_HOSTS = (*BEYOND_SUMS, _overcommitted)
