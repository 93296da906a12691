"""Why a request does or does not fit, host by host."""

from collections.abc import Iterable
import dataclasses
import logging
import random
from urllib import parse

from nova_sched_ext.checks.scheduler import assumed
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.evaluator import declared_guests
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.evaluator import state
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.to_nova import plugin_switch
from nova_sched_ext.model import Refusal
from nova_sched_ext.progress import Progress
from nova_sched_ext.simulator import final_state
from nova_sched_ext.simulator import results
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.explain import host_verdicts
from nova_sched_ext.simulator.explain import recorder
from nova_sched_ext.simulator.explain import server
from nova_sched_ext.simulator.play import api_checks
from nova_sched_ext.simulator.play import conductor

LOG = logging.getLogger(__name__)

_NO_SPAWN = 'The scheduler finds a host, but the guest would not start on it.'


def explain(
    given: scenario.Scenario,
    asked: scenario.Boot | scenario.Change,
    seed: int,
    progress: Progress,
    host: str | None = None,
) -> results.Explanation:
    """:param host: the UUID of the compute node that the request names."""
    given = declared_guests.settle(given, progress)
    action, flavor, stored = 'boot', None, None
    if isinstance(asked, scenario.Boot):
        guests = asked.guests
        cloud = assumed.configured(given, guests[:1])
    else:
        cloud = assumed.configured(given)
        stored = server.describe(cloud, asked)
        cloud, guest, action = server.rewound(cloud, asked)
        guests, flavor = (guest,), asked.flavor
    before, guest = state.State(cloud), guests[0]
    if before.lacks('options'):
        LOG.warning(unjudged.OPTIONS_NOTE)
    not_judged = results.Explanation(
        fits=False,
        scheduler=plugin_switch.kind_of(cloud),
        action=action,
        flavor=(flavor or guest.flavor).name,
        count=len(guests),
        placed=0,
        error=None,
        queries=(),
        hosts=tuple(
            results.HostVerdict(each.name, each.node, results.NOT_JUDGED)
            for each in before.hosts
        ),
        ranking=(),
        server=stored,
    )
    to = before.nodes[host] if host else None
    # A resize asks for what the new flavor needs, wherever the guest is now.
    asking = guest
    if flavor and guest.host:
        asking = dataclasses.replace(
            guest, flavor=flavor, host=None, numa_cells=()
        )
    refusal = _why_refused(before, guest, action, flavor)
    if stored and flavor and stored.vm_state == 'shelved_offloaded':
        facts = {'action': 'resize', 'vm_state': stored.vm_state}
        refusal = Refusal('guest-state', facts)
    if (
        unjudged.request(before, guest)
        or unjudged.request(before, asking)
        or (refusal and refusal.code == unjudged.CODE)
        or (
            stored
            and action == 'boot'
            and server.lacks_request(before, guest, to)
        )
    ):
        return not_judged

    fault = api_checks.describe(refusal) if refusal else None
    barred = _barred(before, guest, action)
    with services.running(cloud, progress=progress) as nova:
        progress('Scheduling', 0, 0)
        random.seed(seed)
        player = conductor.Conductor(nova)
        unknown = unjudged.hosts(before, asking)
        seen = recorder.Recorder(nova, player.scheduler, unknown)
        if action == 'boot':
            task, *_ = player.select_for_boot(guests, to, alternates=False)
        # The operator can change a guest's state, so for that refusal the
        # hosts are still judged.
        elif refusal and refusal.code != 'guest-state':
            task = conductor.Task(guest, error=fault)
        else:
            avoiding = {before.host_names[uuid] for uuid in barred}
            task = player.schedule_move(guest, action, flavor, to, avoiding)
        unsuitable = seen.unsuitable(task.spec) if task.spec else {}
        failing = {
            **_failing_claims(before, task),
            **final_state.failing_spawns(cloud, task.guest),
        }
    judged = host_verdicts.Verdicts(before, seen, task.error)
    verdicts = list(judged.of_all(barred, guest.host, unsuitable, failing))
    zone = stored.zone if stored else None
    shown = tuple(
        verdict
        for verdict in verdicts
        if not (zone and verdict.stop) or zone == before.zone_of(verdict.host)
    )
    error = fault or task.error
    if error and unknown:
        # The plugin's reason for the fault may rest on what was not read.
        error = error.partition(' [')[0]
    if not error and all(each.stop or each.spawn_fails for each in shown):
        error = _NO_SPAWN
    undecided = not fault and any(h.stop == results.NOT_JUDGED for h in shown)
    if not error:
        _warn_of_doubts(before, guest, action, shown)
    return dataclasses.replace(
        not_judged,
        fits=not error,
        placed=len(seen.claimed) if task.error or not error else 0,
        error=None if undecided else error,
        queries=tuple(parse.unquote(a.query) for a in seen.answers),
        hosts=shown,
        ranking=tuple(seen.ranking),
        hosts_in_other_zones=len(verdicts) - len(shown),
    )


def _why_refused(
    cloud: state.State,
    guest: model.Guest,
    action: str,
    flavor: model.Flavor | None,
) -> Refusal | None:
    """Why nova's API refuses a move, once the guest's task has ended."""
    if action == 'boot':
        return None
    if action == 'evacuate' and mobility.needs_reset(guest):
        LOG.warning('Nova evacuates it only after its state is set to error.')
        guest = mobility.after_reset(guest)
    refusal = api_checks.why_refused(cloud, guest, action, flavor)
    if refusal and refusal.code == 'guest-busy':
        LOG.warning(mobility.describe(refusal))
        settled = 'active' if guest.vm_state == 'resized' else guest.vm_state
        guest = dataclasses.replace(guest, vm_state=settled, task_state=None)
        return api_checks.why_refused(cloud, guest, action, flavor)
    return refusal


def _failing_claims(
    cloud: state.State, task: conductor.Task
) -> dict[str, results.Stop]:
    """By name, the hosts that pass the scheduler but whose claim fails."""
    enabled = cloud.listed('filter_scheduler', 'enabled_filters')
    failing = {
        name: results.Stop('spawn', 'host-not-mapped')
        for name in cloud.cloud.unmapped_hosts
    }
    # A forced host skips the filters, so its NUMA nodes may have no room.
    filtered = any('NUMATopology' in name for name in enabled)
    if task.selections and (task.guest.forced_host or not filtered):
        for host in cloud.hosts:
            try:
                resource_claim.fit(host, task.spec)
            except resource_claim.Refused as cause:
                facts = {'cause': str(cause)}
                failing[host.name] = results.Stop('spawn', 'no-claim', facts)
    return failing


def _warn_of_doubts(
    cloud: state.State,
    guest: model.Guest,
    action: str,
    verdicts: Iterable[results.HostVerdict],
) -> None:
    fitting = {verdict.node for verdict in verdicts if not verdict.stop}
    if source := cloud.host_of(guest):
        for note in mobility.notes_on(
            (guest, mobility.doubt(cloud, guest, source, host, action))
            for host in cloud.hosts
            if host.node in fitting
        ):
            LOG.warning('%s', note)


def _barred(
    cloud: state.State, guest: model.Guest, action: str
) -> dict[str, Refusal]:
    """By UUID, the hosts that nova rules out before any filter or query."""
    source = cloud.host_of(guest)
    barred = {}
    for host in cloud.hosts:
        if source:
            refusal = mobility.why_not_to(cloud, guest, source, host, action)
            if refusal:
                facts = {k: v for k, v in refusal.facts.items() if k != 'host'}
                barred[host.uuid] = Refusal(refusal.code, facts, True)
        elif host.cell in cloud.cloud.disabled_cells:
            facts = {'cell': host.cell}
            barred[host.uuid] = Refusal('cell-disabled', facts, True)
    return barred
