"""Why a request does or does not fit, host by host."""

import collections
import dataclasses
import random
from urllib import parse

import os_resource_classes as orc

from nova_sched_ext import errors
from nova_sched_ext import reasons
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.model import Refusal
from nova_sched_ext.planner import ledger
from nova_sched_ext.planner import queries
from nova_sched_ext.planner import short_guests
from nova_sched_ext.planner.to_nova import plugin_switch
from nova_sched_ext.simulator import results
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.explain import recorder
from nova_sched_ext.simulator.play import conductor

_ACTIONS = {'live-migration': 'live-migrate', 'evacuation': 'evacuate'}


def explain(
    given: scenario.Scenario,
    asked: scenario.Boot | scenario.Change,
    seed: int,
    progress: services.Progress,
) -> results.Explanation:
    cloud = plugin_switch.as_configured(short_guests.settle(given, progress))
    action, flavor = 'boot', None
    if isinstance(asked, scenario.Boot):
        guests = asked.guests
    else:
        cloud, guest, action = _rewound(cloud, asked)
        guests, flavor = (guest,), asked.flavor
    with services.running(cloud, progress=progress) as nova:
        progress('Scheduling', 0, 0)
        random.seed(seed)
        player = conductor.Conductor(nova)
        seen = recorder.Recorder(nova, player.scheduler)
        if action == 'boot':
            task, *_ = player.schedule_boot(guests, alternates=False)
        else:
            task = player.schedule_move(guests[0], action, flavor)
    source = player.computes.host_of(guests[0])
    verdicts = _Verdicts(ledger.Ledger(cloud), seen, task.error, source)
    return results.Explanation(
        fits=not task.error,
        scheduler=plugin_switch.kind_of(cloud),
        action=action,
        flavor=task.guest.flavor.name,
        count=len(guests),
        placed=len(seen.claimed),
        error=task.error,
        queries=tuple(parse.unquote(a.query) for a in seen.answers),
        hosts=verdicts.of_all(),
        ranking=tuple(seen.ranking),
    )


def _rewound(
    cloud: model.Cloud, asked: scenario.Change
) -> tuple[model.Cloud, model.Guest, str]:
    """The cloud as it was before a guest's last request, and that request."""
    (guest,) = (g for g in cloud.guests if g.uuid in asked.guest_uuids)
    others = [g for g in cloud.guests if g is not guest]
    hosts = {(host.name, host.node): host for host in cloud.hosts}
    host = hosts.get((guest.host or '', guest.node or ''))
    if not guest.host or guest.vm_state in ('building', 'shelved_offloaded'):
        guest = dataclasses.replace(
            guest,
            flavor=asked.flavor or guest.flavor,
            host=None,
            node=None,
            vm_state='building',
            task_state=None,
            numa_cells=(),
            allocations={},
            migration=None,
        )
        return dataclasses.replace(cloud, guests=tuple(others)), guest, 'boot'
    if host is None:
        raise errors.Error(f'The host {guest.host} is not in the cloud.')
    action = 'migrate' if host.up else 'evacuate'
    if move := guest.migration:
        action = _ACTIONS.get(move.kind, action)
        roots = {provider.uuid: provider.root for provider in cloud.providers}
        held = {**guest.allocations, **move.allocations}
        at_home = move.allocations if host.uuid in move.allocations else held
        elsewhere = {each.uuid for each in cloud.hosts} - {host.uuid}
        guest = dataclasses.replace(
            guest,
            task_state=None,
            migration=None,
            allocations={
                uuid: amounts
                for uuid, amounts in at_home.items()
                if roots.get(uuid) not in elsewhere
            },
        )
    cloud = dataclasses.replace(cloud, guests=(*others, guest))
    return cloud, guest, 'resize' if asked.flavor else action


class _Verdicts:
    def __init__(
        self,
        cloud: ledger.Ledger,
        seen: recorder.Recorder,
        error: str | None,
        source: model.Host | None,
    ) -> None:
        self._cloud = cloud
        self._seen = seen
        self._error = error
        self._source = source
        self._queries = [queries.Query(a.query, cloud) for a in seen.answers]

    def of_all(self) -> tuple[results.HostVerdict, ...]:
        hosts, seen = self._cloud.hosts, self._seen
        stops = {host.uuid: self._before_claims(host) for host in hosts}
        takes = collections.Counter[str]()
        for allocations in seen.claimed:
            self._cloud.add(allocations)
            takes.update(allocations.keys())
        return tuple(
            results.HostVerdict(
                host.name,
                host.node,
                stops[host.uuid] or self._at_claim(host, takes[host.uuid]),
                takes[host.uuid],
                seen.reported.get(host.uuid),
            )
            for host in hosts
        )

    def _before_claims(self, host: model.Host) -> results.Stop | None:
        seen = self._seen
        if not seen.answers:
            facts = {'fault': self._error}
            return results.Stop('request', 'request-refused', facts)
        position, stop = seen.filtered.get(host.uuid, (0, None))
        # If all guests fit, it is no news that a host filled up on the way.
        if position and not self._error:
            stop = None
        if host.uuid in seen.seen and not stop:
            return None
        refusal = self._by_placement(host)
        if stop and not refusal:
            return stop
        if self._source and host.uuid not in seen.seen:
            if host.cell != self._source.cell:
                return results.Stop(
                    'request', 'other-cell', {'cell': host.cell}
                )
            if host.name == self._source.name and not refusal:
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
        if refusal := answer.failure or query.refusal(host):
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
        refusal = self._queries[self._own_query(host)].refusal(host)
        return recorder.stop_at(
            'claim', refusal or ours or Refusal('claim-refused')
        )
