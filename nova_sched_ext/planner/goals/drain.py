"""Empty some hosts."""

from collections.abc import Sequence

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.moves import emptying
from nova_sched_ext.planner.moves import refusals
from nova_sched_ext.planner.moves.destinations import Destinations

_TRIES = 20_000


def run(destinations: Destinations, hosts: Sequence[model.Host]) -> plan.Plan:
    draft, state = destinations.draft, destinations.draft.state
    draft.closed.update(host.uuid for host in hosts)
    leaving = [guest for host in hosts for guest in state.guests_on(host)]
    left = emptying.empty(destinations, leaving, destinations.ranked, _TRIES)
    # One that is on its way here, or may be sent back, is not gone yet.
    in_transit = {
        guest.uuid: plan.Unplaced(
            guest.uuid, guest.name, 'guest-busy', host.name
        )
        for host in hosts
        for guest in state.holders_of(host)
        if guest.migration
        or (guests.why_busy(guest) and not state.host_of(guest))
    }
    unplaced = {g.uuid: refusals.of(destinations, g) for g in left}
    stay = list((in_transit | unplaced).values())
    return plans.finish(draft, 'drain', stay, disable=hosts)
