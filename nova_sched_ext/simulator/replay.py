"""Plays a plan through the real scheduler."""

from collections.abc import Iterator, Sequence
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.simulator import results


def scenario_of(
    cloud: model.Cloud, plan: plans.Plan, boots: Sequence[model.Guest] = ()
) -> scenario.Scenario:
    """:param boots: the guests that the plan makes room for."""
    reset = {m.server for m in plan.moves if m.kind == 'evacuate'}
    guests = (
        mobility.after_reset(g) if g.uuid in reset else g for g in cloud.guests
    )
    cloud = dataclasses.replace(cloud, guests=tuple(guests))
    hosts = {host.uuid: host for host in cloud.hosts}
    requests: list[scenario.Boot | scenario.Change] = [
        scenario.Change(
            (),
            plans.KINDS[move.kind].action,
            (move.server,),
            to=hosts[plan.nodes[move.destination]],
        )
        for move in plan.moves
    ]
    if boots:
        requests.append(scenario.Boot((), tuple(boots), 'one-by-one'))
    return scenario.Scenario(cloud, is_snapshot=True, requests=tuple(requests))


def surprises(plan: plans.Plan, run: results.Run) -> Iterator[str]:
    """A sentence for each request that did not end as planned."""
    for outcome in run.outcomes:
        move = (
            None if outcome.action == 'boot' else plan.moves[outcome.request]
        )
        if outcome.error or (move and outcome.host != move.destination):
            what = f'move to {move.destination}' if move else 'boot'
            cause = outcome.error or f'it went to {outcome.host}'
            yield f'{outcome.guest} did not {what}: {cause}'
