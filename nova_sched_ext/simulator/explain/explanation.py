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
from nova_sched_ext.simulator import final_state
from nova_sched_ext.simulator import results
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.explain import host_verdicts
from nova_sched_ext.simulator.explain import recorder
from nova_sched_ext.simulator.explain import server
from nova_sched_ext.simulator.explain import unknown
from nova_sched_ext.simulator.play import conductor

LOG = logging.getLogger(__name__)

_NO_SPAWN = 'The scheduler finds a host, but the guest would not start on it.'


def explain(
    given: scenario.Scenario,
    asked: scenario.Boot | scenario.Change,
    seed: int,
    progress: services.Progress,
) -> results.Explanation:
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
            results.HostVerdict(host.name, host.node, unknown.STOP)
            for host in before.hosts
        ),
        ranking=(),
        server=stored,
    )
    unseen = unknown.Hosts(before, guest, flavor)
    if unseen.request_is_unknown or (
        stored and action == 'boot' and server.image_is_unknown(before, guest)
    ):
        return not_judged

    refusal = _why_refused(before, guest, action, flavor)
    if refusal and refusal.code == unjudged.CODE:
        return not_judged
    fault = mobility.describe(refusal) if refusal else None
    barred = _barred(before, guest, action)
    with services.running(cloud, progress=progress) as nova:
        progress('Scheduling', 0, 0)
        random.seed(seed)
        player = conductor.Conductor(nova)
        player.scheduler.host_manager.enabled_filters.append(unseen)
        seen = recorder.Recorder(nova, player.scheduler)
        if action == 'boot':
            task, *_ = player.schedule_boot(guests, alternates=False)
        # The hosts of a guest in the wrong state are still worth showing.
        elif refusal and refusal.code != 'guest-state':
            task = conductor.Task(guest, error=fault)
        else:
            task = player.schedule_move(
                guest,
                action,
                flavor,
                avoiding={h.name for h in before.hosts if h.uuid in barred},
            )
        failing = {
            **_failing_claims(before, task),
            **final_state.failing_spawns(cloud, task.guest),
        }
    judged = host_verdicts.Verdicts(
        before, seen, task.error, barred, guest.host
    )
    verdicts = list(map(unseen.amended, before.hosts, judged.of_all(failing)))
    zone = stored.zone if stored else None
    shown = tuple(
        verdict
        for verdict in verdicts
        if not (zone and verdict.stop) or zone == before.zone_of(verdict.host)
    )
    error = fault or unseen.without_guesses(task.error)
    if not error and all(each.stop or each.spawn_fails for each in shown):
        error = _NO_SPAWN
    undecided = not fault and any(each.stop == unknown.STOP for each in shown)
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
    refusal = conductor.why_refused(cloud, guest, action, flavor)
    if refusal and refusal.code == 'guest-busy':
        LOG.warning(mobility.describe(refusal))
        settled = 'active' if guest.vm_state == 'resized' else guest.vm_state
        guest = dataclasses.replace(guest, vm_state=settled, task_state=None)
        return conductor.why_refused(cloud, guest, action, flavor)
    return refusal


def _failing_claims(
    cloud: state.State, task: conductor.Task
) -> dict[str, results.Stop]:
    """By name, the hosts whose compute would find no NUMA cells for it.

    Only a scheduler without a NUMA filter chooses such a host.
    """
    enabled = cloud.listed('filter_scheduler', 'enabled_filters')
    failing = {}
    if task.spec and not any('NUMATopology' in name for name in enabled):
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
                barred[host.uuid] = Refusal(refusal.code, facts)
        elif host.cell in cloud.cloud.disabled_cells:
            barred[host.uuid] = Refusal('cell-disabled', {'cell': host.cell})
    return barred
