"""The cloud as a saved plan would leave it."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from nova_sched_ext import errors
from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.verdicts import Stop

#: Why a move is left out whose guest has arrived since the plan was made.
DONE = 'done already'


class Played(NamedTuple):
    cloud: model.Cloud
    #: For each move, why it was left out, or None if it was made.
    omissions: Sequence[str | None]


def play(cloud: model.Cloud, plan: plans.Plan) -> Played:
    """The cloud may have changed since the plan was made.

    A move that is done already, or that nova would now refuse, is left out.
    """
    with evaluator.opened(cloud) as asking:
        state = asking.state
        hosts = _hosts_named(state, plan)
        evacuating = plan.goal == 'evacuate'
        reason = disabling.EVACUATED if evacuating else disabling.DRAINED
        for name in plan.disable:
            host = state.nodes[hosts[name]]
            if not host.disabled:
                state.change_host(host, disabled=True, disabled_reason=reason)
        done = _done_already(state, plan)
        omissions = [
            DONE
            if position in done
            else _make(asking, move, hosts[move.destination])
            for position, move in enumerate(plan.moves)
        ]
        return Played(state.current(), omissions)


def _hosts_named(state: State, plan: plans.Plan) -> dict[str, str]:
    """The compute node UUID of each host that the plan names."""
    names = {*plan.disable}
    for move in plan.moves:
        names.update((move.source, move.destination))
    by_name = {host.name: host.uuid for host in state.hosts}
    found = {}
    for name in sorted(names):
        uuid = plan.nodes.get(name) or by_name.get(name, '')
        if state.host_names.get(uuid) != name:
            why = (
                f'here host {name!r} is not compute node {uuid}'
                if name in by_name
                else f'this has no host {name!r}'
            )
            raise errors.Error(f'The plan is for another cloud: {why}.')
        found[name] = uuid
    return found


def _done_already(state: State, plan: plans.Plan) -> set[int]:
    """The positions of the moves that lead to where their guest is now."""
    routes = collections.defaultdict(list)
    for position, move in enumerate(plan.moves):
        routes[move.server].append(position)
    done = set()
    for server, route in routes.items():
        guest = state.guests.get(server)
        stops = [plan.moves[route[0]].source]
        stops += [plan.moves[position].destination for position in route]
        if guest and guest.host in stops:
            done.update(route[: stops.index(guest.host)])
    return done


def _make(
    asking: evaluator.Evaluator, move: plans.Move, destination: str
) -> str | None:
    state, action = asking.state, plans.KINDS[move.kind].action
    guest = state.guests.get(move.server)
    source = guest and state.host_of(guest)
    if not guest or not source:
        return 'the guest is on no host now'
    if source.name != move.source:
        return f'the guest is on {source.name} now'
    host = state.nodes[destination]
    if unjudged.everywhere(state, guest) or unjudged.on_host(
        state, guest, host
    ):
        return 'not judged'
    refusal = mobility.why_not_movable(
        state, guest, action, reset=True
    ) or mobility.why_not_to(state, guest, source, host, action)
    if refusal:
        return f'refused now: {refusal.code}'
    question = asking.ask(guest, action, named=move.kind != 'evacuate')
    verdict = question.verdicts([destination])[destination]
    placed = verdict if isinstance(verdict, Stop) else question.place(verdict)
    return f'refused now: {placed.code}' if isinstance(placed, Stop) else None
