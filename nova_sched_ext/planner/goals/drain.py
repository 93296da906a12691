"""Empty some hosts, by migration or by evacuation."""

from collections.abc import Sequence
import dataclasses

from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner import plans
from nova_sched_ext.planner import refusals
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover.failover_reserve import SpareRoom


def run(
    draft: Draft, hosts: Sequence[model.Host], survive: str = 'none'
) -> plan.Plan:
    """:param survive: the losses that must be survived without these hosts."""
    down = sorted(
        {h.name for h in hosts if not h.up and draft.state.guests_on(h)}
    )
    notes = [f'{name} is down, so use "plan evacuate".' for name in down]
    if survive == 'none':
        return _empty(draft, 'drain', hosts, None, notes)
    spare = SpareRoom(draft.during(0, 0.3), survive)
    spare.switch_off(draft.evaluator.table.mask(h.uuid for h in hosts))
    draft = draft.but(accepts=spare.holds).during(0.3, 1)
    made = _empty(draft, 'drain', hosts, None, notes)
    # A host without guests needs no move, but its room may still be missed.
    complete = made.complete and spare.holds()
    return dataclasses.replace(
        made,
        complete=complete,
        fewest_possible=complete and made.fewest_possible,
        unplaced=tuple(
            dataclasses.replace(left, code=refusals.RESERVE)
            if left.code == refusals.NO_BETTER_HOST
            else left
            for left in made.unplaced
        ),
        notes=(*made.notes, *spare.notes(not complete)),
    )


def evacuate(draft: Draft, hosts: Sequence[model.Host]) -> plan.Plan:
    """Restart the guests of hosts that are down."""
    if alive := sorted({host.name for host in hosts if host.up}):
        raise errors.Error(
            f'Nova evacuates only hosts that are down, and reports '
            f'{", ".join(alive)} as up. Use "plan drain" for a host that runs.'
        )
    draft = draft.but(dead={host.name for host in hosts})
    present = [g for host in hosts for g in draft.state.guests_on(host)]
    leaving = [guest for guest in present if not mobility.is_discarded(guest)]
    notes = [] if hosts else ['No host is down.']
    if deleted := len(present) - len(leaving):
        notes.append(f'Soft-deleted guests, which need no host: {deleted}.')
    if resets := sorted(g.name for g in leaving if mobility.needs_reset(g)):
        notes.append(
            'These guests are paused, suspended or rescued, so apply resets '
            f'their state to error first: {", ".join(resets)}.'
        )
    return _empty(draft, 'evacuate', hosts, leaving, notes)


def _empty(
    draft: Draft,
    goal: str,
    hosts: Sequence[model.Host],
    leaving: Sequence[model.Guest] | None,
    notes: list[str],
) -> plan.Plan:
    emptied = emptying.empty_hosts(draft, hosts, leaving)
    if losing := sorted(
        made.before.name
        for made in draft.moves
        if plans.move_of(draft, made).loses_disk
    ):
        notes.append(
            'Unless their storage is shared, these guests lose their local '
            f'disks and start again from their images, so apply needs '
            f'--lose-disks: {", ".join(losing)}.'
        )
    return plans.finish(
        draft,
        goal,
        emptied.unplaced,
        fewest_possible=emptied.fewest_possible,
        disable=hosts,
        notes=[*emptied.notes, *notes],
    )
