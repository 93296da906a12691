"""The first thing that stopped each host, from what the scheduler did."""

import collections
from collections.abc import Iterator, Mapping
import dataclasses
from typing import Any

import os_resource_classes as orc

from nova_sched_ext import reasons
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import state
from nova_sched_ext.evaluator.candidates import causes
from nova_sched_ext.evaluator.candidates.generator import Generator
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.model import FailureDomain
from nova_sched_ext.model import Refusal
from nova_sched_ext.simulator import results
from nova_sched_ext.simulator.explain import recorder

#: The stages whose refusal stands even on a host that cannot be judged,
#: because all that they look at is always read.
_CERTAIN = (
    'request',
    'placement',
    'ComputeFilter',
    'ServerGroupAffinityFilter',
    'ServerGroupAntiAffinityFilter',
)
#: The metadata behind nova's tenant isolation and its isolated aggregates.
_ISOLATING_KEYS = {
    'aggregate-required': 'filter_tenant_id',
    'aggregate-forbidden': 'trait:',
}


class Verdicts:
    """:param error: the fault of the request, if it failed."""

    def __init__(
        self, cloud: state.State, seen: recorder.Recorder, error: str | None
    ) -> None:
        self._cloud, self._seen, self._error = cloud, seen, error
        self._generators = [Generator(a.query, cloud) for a in seen.answers]

    def of_all(
        self,
        barred: Mapping[str, Refusal],
        source: str | None,
        unsuitable: Mapping[str, Stop],
        failing_spawns: Mapping[str, results.Stop],
    ) -> Iterator[results.HostVerdict]:
        """:param barred: by UUID, the hosts that nova rules out beforehand.
        :param source: the name of the host that the guest moves from.
        """
        hosts, seen = self._cloud.hosts, self._seen
        stops = {h.uuid: self._before_claims(h, barred, source) for h in hosts}
        takes = collections.Counter[str]()
        for allocations in seen.claimed:
            self._cloud.hold(allocations)
            takes.update(allocations.keys())
        for host in hosts:
            stop = stops[host.uuid] or self._at_claim(host, takes[host.uuid])
            is_certain = stop and stop.stage in _CERTAIN
            if host.uuid in seen.unjudged and not is_certain:
                yield results.HostVerdict(
                    host.name, host.node, results.NOT_JUDGED
                )
                continue
            lasting = stop
            if stop and not stop.lasting:
                lasting = unsuitable.get(host.uuid)
            yield results.HostVerdict(
                host.name,
                host.node,
                _plain(stop),
                takes[host.uuid],
                _plain(seen.reported.get(host.uuid)),
                failing_spawns.get(host.name),
                _plain(lasting),
            )

    def _before_claims(
        self,
        host: model.Host,
        barred: Mapping[str, Refusal],
        source: str | None,
    ) -> Stop | None:
        seen = self._seen
        if not seen.answers:
            facts = {'fault': self._error}
            return Stop('request', Refusal('request-refused', facts, True))
        if host.uuid in barred:
            return Stop('request', barred[host.uuid])
        position, stop = seen.filtered.get(host.uuid, (0, None))
        # If all guests fit, a host that filled up on the way counts as a fit.
        if position and not self._error:
            stop = None
        if host.uuid in seen.loaded and not stop:
            return None
        if refusal := self._by_placement(host):
            return Stop('placement', refusal)
        if not stop and host.name == source:
            return Stop('request', Refusal('source-host', lasting=True))
        return stop or Stop('placement', Refusal('host-not-loaded'))

    def _own_query(self, host: model.Host) -> int:
        """The position of the query that is meant for this host.

        A pinned request asks for PCPU first, and then for legacy hosts' VCPU.
        """
        return 0 if self._cloud.inventory(host.uuid, orc.PCPU) else -1

    def _by_placement(self, host: model.Host) -> Refusal | None:
        position = self._own_query(host)
        answer = self._seen.answers[position]
        stand_in = self._generators[position]
        if host.uuid in answer.providers:
            return None
        limit = stand_in.query.limit
        if limit and answer.candidates >= limit and stand_in.candidates(host):
            return Refusal('result-limit', {'max_placement_results': limit})
        return self._with_metadata(answer.failure or stand_in.refusal(host))

    def _with_metadata(self, refusal: Refusal) -> Refusal:
        """Add the keys for which nova requires or forbids the aggregates."""
        named: Any = refusal.facts.get('aggregates', ())
        metadata = {
            key: value
            for aggregate in self._cloud.cloud.aggregates
            for key, value in aggregate.metadata.items()
            if aggregate.name in named
            and key.startswith(_ISOLATING_KEYS.get(refusal.code, ()))
        }
        facts = {**refusal.facts, **metadata}
        return dataclasses.replace(refusal, facts=facts)

    def _at_claim(self, host: model.Host, takes: int) -> Stop | None:
        unclaimed = self._seen.unclaimed
        if not self._error and (takes or host.uuid not in unclaimed):
            return None
        ours = unclaimed.get(host.uuid)
        if ours and ours.code != reasons.PROVIDER_FULL:
            return Stop('claim', ours)
        query = self._generators[self._own_query(host)].query
        refusal = causes.refusal(query, self._cloud, host)
        return Stop('claim', refusal or ours or Refusal('claim-refused'))


def _plain(stop: Stop | None) -> results.Stop | None:
    """The stop in the form that the JSON output has."""
    if not stop:
        return None
    facts = {
        name: str(value) if isinstance(value, FailureDomain) else value
        for name, value in stop.refusal.facts.items()
    }
    return results.Stop(stop.stage, stop.code, facts)
