"""Why a request does or does not fit, host by host."""

import collections
from collections.abc import Mapping
import logging
import random
from urllib import parse

import os_resource_classes as orc

from nova_sched_ext import reasons
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.model import Refusal
from nova_sched_ext.planner import short_guests
from nova_sched_ext.planner import state
from nova_sched_ext.planner.candidates import causes
from nova_sched_ext.planner.to_nova import plugin_switch
from nova_sched_ext.scheduler import parsing
from nova_sched_ext.simulator import aftermath
from nova_sched_ext.simulator import results
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.explain import recorder
from nova_sched_ext.simulator.explain import server
from nova_sched_ext.simulator.play import conductor

LOG = logging.getLogger(__name__)

#: A guest that is in the wrong state now may be in the right one soon.
_PASSING = ('guest-busy', 'guest-state')


def explain(
    given: scenario.Scenario,
    asked: scenario.Boot | scenario.Change,
    seed: int,
    progress: services.Progress,
) -> results.Explanation:
    cloud = plugin_switch.as_configured(short_guests.settle(given, progress))
    action, flavor, stored = 'boot', None, None
    if isinstance(asked, scenario.Boot):
        guests = asked.guests
    else:
        stored = server.describe(cloud, asked)
        cloud, guest, action = server.rewound(cloud, asked)
        guests, flavor = (guest,), asked.flavor
    before = state.State(cloud)
    barred = _barred(before, guests[0], action)
    with services.running(cloud, progress=progress) as nova:
        progress('Scheduling', 0, 0)
        random.seed(seed)
        player = conductor.Conductor(nova)
        seen = recorder.Recorder(nova, player.scheduler)
        if action == 'boot':
            task, *_ = player.schedule_boot(guests, alternates=False)
        elif fault := _why_immovable(before, guests[0], action, flavor):
            task = conductor.Task(guests[0], error=fault)
        else:
            task = player.schedule_move(
                guests[0],
                action,
                flavor,
                avoiding={h.name for h in before.hosts if h.uuid in barred},
            )
    verdicts = _Verdicts(
        before, seen, task.error, barred, guests[0].host
    ).of_all(aftermath.failing_spawns(cloud, task.guest))
    zone = stored.zone if stored else None
    shown = tuple(
        verdict
        for verdict in verdicts
        if not (zone and verdict.stop) or zone == before.zone_of(verdict.host)
    )
    return results.Explanation(
        fits=not task.error,
        scheduler=plugin_switch.kind_of(cloud),
        action=action,
        flavor=(flavor or task.guest.flavor).name,
        count=len(guests),
        placed=len(seen.claimed),
        error=task.error,
        queries=tuple(parse.unquote(a.query) for a in seen.answers),
        hosts=shown,
        ranking=tuple(seen.ranking),
        server=stored,
        hosts_in_other_zones=len(verdicts) - len(shown),
    )


def _why_immovable(
    cloud: state.State,
    guest: model.Guest,
    action: str,
    flavor: model.Flavor | None,
) -> str | None:
    refusal = conductor.why_refused(cloud, guest, action, flavor)
    if refusal and refusal.code in _PASSING:
        LOG.warning(mobility.describe(refusal))
    elif refusal:
        return mobility.describe(refusal)
    return None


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


class _Verdicts:
    def __init__(
        self,
        cloud: state.State,
        seen: recorder.Recorder,
        error: str | None,
        barred: Mapping[str, Refusal],
        left: str | None,
    ) -> None:
        self._cloud = cloud
        self._seen = seen
        self._error = error
        self._barred = barred
        #: The host that the guest moves from.
        self._left = left
        self._queries = [parsing.Query(a.query) for a in seen.answers]
        self._causes = [causes.Causes(q, cloud) for q in self._queries]

    def of_all(
        self, failing_spawns: Mapping[str, results.Stop]
    ) -> tuple[results.HostVerdict, ...]:
        hosts, seen = self._cloud.hosts, self._seen
        stops = {host.uuid: self._before_claims(host) for host in hosts}
        takes = collections.Counter[str]()
        for allocations in seen.claimed:
            self._cloud.hold(allocations)
            takes.update(allocations.keys())
        return tuple(
            results.HostVerdict(
                host.name,
                host.node,
                stops[host.uuid] or self._at_claim(host, takes[host.uuid]),
                takes[host.uuid],
                seen.reported.get(host.uuid),
                failing_spawns.get(host.name),
            )
            for host in hosts
        )

    def _before_claims(self, host: model.Host) -> results.Stop | None:
        seen = self._seen
        if not seen.answers:
            facts = {'fault': self._error}
            return results.Stop('request', 'request-refused', facts)
        if host.uuid in self._barred:
            return recorder.stop_at('request', self._barred[host.uuid])
        position, stop = seen.filtered.get(host.uuid, (0, None))
        # If all guests fit, it is no news that a host filled up on the way.
        if position and not self._error:
            stop = None
        if host.uuid in seen.seen and not stop:
            return None
        refusal = self._by_placement(host)
        if stop and not refusal:
            return stop
        if host.name == self._left and not refusal:
            return results.Stop('request', 'source-host')
        return recorder.stop_at(
            'placement', refusal or Refusal('host-not-loaded')
        )

    def _own_query(self, host: model.Host) -> int:
        """A pinned request asks for PCPU, then for a legacy host's VCPU."""
        return 0 if self._cloud.inventory(host.uuid, orc.PCPU) else -1

    def _by_placement(self, host: model.Host) -> Refusal | None:
        position = self._own_query(host)
        answer, query = self._seen.answers[position], self._queries[position]
        if host.uuid in answer.providers:
            return None
        if refusal := answer.failure or self._causes[position].refusal(host):
            return refusal
        if query.limit is not None and answer.candidates >= query.limit:
            facts = {'max_placement_results': query.limit}
            return Refusal('result-limit', facts)
        return Refusal('no-combination')

    def _at_claim(self, host: model.Host, takes: int) -> results.Stop | None:
        if not self._error and (
            takes or host.uuid not in self._seen.unclaimed
        ):
            return None
        ours = self._seen.unclaimed.get(host.uuid)
        if ours and ours.code != reasons.PROVIDER_FULL:
            return recorder.stop_at('claim', ours)
        refusal = self._causes[self._own_query(host)].refusal(host)
        return recorder.stop_at(
            'claim', refusal or ours or Refusal('claim-refused')
        )
