"""Plans, and what the real scheduler makes of them."""

import dataclasses
import math

from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import file
from nova_sched_ext.evaluator import declared_guests
from nova_sched_ext.evaluator.to_nova import plugin_switch
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.goals import consolidate as consolidate_goal
from nova_sched_ext.planner.goals import drain as drain_goal
from nova_sched_ext.planner.goals import make_room as make_room_goal
from nova_sched_ext.planner.goals import mend as mend_goal
from nova_sched_ext.planner.goals import rebalance as rebalance_goal
from nova_sched_ext.planner.limits import Limits
from nova_sched_ext.simulator import replay
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.play import conductor
from tests.simulator import running

#: Findings about an uneven layout, which emptying a host may have to cause.
LAYOUT = {'zone-lopsided', 'group-crowded', 'group-in-one-rack'}


def load(path):
    with file.opened(path) as given:
        settled = declared_guests.settle(given, running.quietly)
        return plugin_switch.as_configured(settled)


def drafting(cloud, most=None, **limits):
    most_moves = math.inf if most is None else most
    return plans.drafting(cloud, Limits(most_moves, **limits))


def drain(cloud, *names, most=None, **limits):
    with drafting(cloud, most, **limits) as draft:
        hosts = [host for host in cloud.hosts if host.name in names]
        return drain_goal.run(draft, hosts)


def evacuate(cloud):
    with drafting(cloud) as draft:
        return drain_goal.evacuate(draft, [h for h in cloud.hosts if not h.up])


def consolidate(cloud, most=None, **options):
    with drafting(cloud, most) as draft:
        return consolidate_goal.run(draft, **options)


def rebalance(cloud, most=None, stopping='required', **options):
    with drafting(cloud, most, stopping=stopping) as draft:
        return rebalance_goal.run(draft, **options)


def mend(cloud, most=None, **limits):
    with drafting(cloud, most, **limits) as draft:
        return mend_goal.run(draft)


def make_room(cloud, name, count=1, most=None):
    """The plan, and the guests that it lets boot."""
    (flavor,) = (flavor for flavor in cloud.flavors if flavor.name == name)
    with drafting(cloud, most) as draft:
        return make_room_goal.run(draft, flavor, count)


def moves(plan):
    return [(move.name, move.destination) for move in plan.moves]


def left(plan):
    return {guest.name: guest.code for guest in plan.unplaced}


def play(player, plan, boots=()):
    """Every move and boot must succeed. The boots are deleted again."""
    state = player.computes.state
    for change in replay.scenario_of(state.cloud, plan).requests:
        (uuid,) = change.guest_uuids
        task = player.move(state.guests[uuid], change.action, to=change.to)
        assert (task.error, task.guest.host) == (None, change.to.name)
    for guest in [boot(player, guest) for guest in boots]:
        assert guest.vm_state == 'active'
        player.delete(guest)
    return state.current()


def boot(player, guest):
    (task,) = player.schedule_boot([guest])
    player.build(task)
    return task.guest


def played(cloud, plan, boots=()):
    with services.running(cloud) as nova:
        return play(conductor.Conductor(nova), plan, boots)


def evaluated(cloud, plan):
    """Like ``played``, without the real scheduler."""
    with drafting(cloud, stopping='any') as draft:
        uuids = {host.name: host.uuid for host in cloud.hosts}
        for move in plan.moves:
            guest = draft.state.guests[move.server]
            (option,) = draft.judge(guest, [uuids[move.destination]]).values()
            assert draft.take(option)
        return draft.state.current()


def findings(cloud, checks=('cpus', 'memory', 'owners', 'smt', 'spread')):
    return {
        (finding.code, finding.subject)
        for result in runner.run(cloud, checks)
        for finding in result.findings
    }


def changed(cloud, name, **fields):
    guests = tuple(
        dataclasses.replace(guest, **fields) if guest.name == name else guest
        for guest in cloud.guests
    )
    return dataclasses.replace(cloud, guests=guests)


def with_hosts(cloud, **fields):
    """:param fields: for each field, a function that gives a host's value."""
    hosts = tuple(
        dataclasses.replace(host, **{k: of(host) for k, of in fields.items()})
        for host in cloud.hosts
    )
    return dataclasses.replace(cloud, hosts=hosts)
