"""``nova-sched-ext plan``"""

import argparse
import dataclasses
import math

from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import pace
from nova_sched_ext.cloud.plan import Plan
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import selection
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import plan_report
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.goals import consolidate
from nova_sched_ext.planner.goals import drain
from nova_sched_ext.planner.goals import make_room
from nova_sched_ext.planner.goals import mend
from nova_sched_ext.planner.goals import rebalance
from nova_sched_ext.planner.limits import Limits
from nova_sched_ext.simulator import launch
from nova_sched_ext.simulator import replay

#: The gaps that a replay fills with the same assumptions as the plan.
_ASSUMED = 'options', 'host-topology', 'hardware', 'images'


def run(args: argparse.Namespace) -> int:
    if args.live_only and args.allow_cold:
        raise errors.Error('--live-only is not allowed with --allow-cold.')
    if args.goal == 'evacuate' and args.format == 'watcher':
        raise errors.Error('Watcher cannot evacuate. Use --format json.')
    if args.goal == 'drain' and not (
        args.hosts or args.rack or args.aggregate
    ):
        raise errors.Error('Name a host, a --rack or an --aggregate to drain.')
    if args.verify:
        launch.require_extra()
    with source.cloud_of(args) as cloud:
        plan, boots = _plan(args, cloud)
        if args.verify:
            plan = _verified(cloud, plan, boots)
    seconds = pace.Pace(args.copy_rate).of_moves(plan.moves)
    plan = dataclasses.replace(plan, seconds=math.ceil(seconds))
    paused = [g.uuid for g in cloud.guests if g.vm_state == 'paused']
    plan_report.print_plan(plan, args.format, paused)
    return 0 if plan.complete else arguments.EXIT_SHORT


def _plan(
    args: argparse.Namespace, cloud: model.Cloud
) -> tuple[Plan, list[model.Guest]]:
    """The plan, and the guests that it lets boot."""
    zone = selection.zone(cloud, getattr(args, 'zone', None))
    hosts = _hosts_to_empty(args, cloud) if 'hosts' in args else []
    with plans.drafting(cloud, _limits(args, cloud), progress.show) as draft:
        if args.goal == 'drain':
            return drain.run(draft, hosts, args.survive), []
        if args.goal == 'evacuate':
            return drain.evacuate(draft, hosts), []
        if args.goal == 'consolidate':
            return consolidate.run(draft, zone, args.count, args.survive), []
        if args.goal == 'rebalance':
            return rebalance.run(draft, zone, args.within, args.survive), []
        if args.goal == 'mend':
            return mend.run(draft), []
        (flavor,) = selection.flavors(cloud, [args.flavor])
        return make_room.run(
            draft, flavor, args.count, zone, args.project, args.volume_backed
        )


def _limits(args: argparse.Namespace, cloud: model.Cloud) -> Limits:
    limits = selection.limits_of(args, cloud)
    if args.max_moves is not None:
        limits = dataclasses.replace(limits, most_moves=args.max_moves)
    if args.live_only or args.allow_cold:
        limits = dataclasses.replace(
            limits, stopping='none' if args.live_only else 'any'
        )
    if args.format == 'watcher':
        # Watcher moves only active guests live, and nova no paused guest cold.
        paused = {g.uuid for g in cloud.guests if g.vm_state == 'paused'}
        staying = limits.excluded_guests | paused
        limits = dataclasses.replace(limits, excluded_guests=staying)
    return limits


def _hosts_to_empty(
    args: argparse.Namespace, cloud: model.Cloud
) -> list[model.Host]:
    racks = getattr(args, 'rack', [])
    named = selection.hosts(cloud, args.exclude_host, flag='--exclude-host')
    excluded = {host.uuid for host in named}
    for host in selection.hosts(cloud, args.hosts):
        if host.uuid in excluded:
            raise errors.Error(
                f'--exclude-host: {host.name} is a host to {args.goal}.'
            )
    hosts = selection.hosts(cloud, args.hosts, racks)
    if args.goal == 'drain' and not hosts:
        inside = selection.aggregate(cloud, args.aggregate).hosts
        hosts = [host for host in cloud.hosts if host.name in inside]
        # The guests must leave the aggregate, so it does not confine them.
        args.aggregate = None
    if args.goal == 'evacuate' and not args.hosts:
        hosts = [host for host in cloud.hosts if not host.up]
        if args.aggregate is not None:
            inside = selection.aggregate(cloud, args.aggregate).hosts
            hosts = [host for host in hosts if host.name in inside]
    return [host for host in hosts if host.uuid not in excluded]


def _verified(
    cloud: model.Cloud, plan: Plan, boots: list[model.Guest]
) -> Plan:
    given = replay.scenario_of(cloud, plan, boots)
    (played,) = launch.Simulator(progress.show).simulate(given)
    if surprises := list(replay.surprises(plan, played)):
        lines = ['The real scheduler does not follow the plan:', *surprises]
        raise errors.Error('\n  '.join(lines))
    note = "Verified: nova's real scheduler took every request of it."
    if any(gap.kind in _ASSUMED for gap in cloud.gaps):
        note = (
            "Replayed: nova's real scheduler took every request, but only on "
            'what the APIs show of this cloud.'
        )
    return dataclasses.replace(plan, notes=(*plan.notes, note))
