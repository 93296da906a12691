"""The first thing that stopped each host, from what the scheduler did."""

import collections
from collections.abc import Mapping

import os_resource_classes as orc

from nova_sched_ext import reasons
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import state
from nova_sched_ext.evaluator.candidates import causes
from nova_sched_ext.model import Refusal
from nova_sched_ext.scheduler import query_string
from nova_sched_ext.simulator import results
from nova_sched_ext.simulator.explain import recorder


class Verdicts:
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
        self._queries = [query_string.Query(a.query) for a in seen.answers]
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
