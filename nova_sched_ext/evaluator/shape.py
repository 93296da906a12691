"""Requests that the scheduler cannot tell apart, but for their group."""

from collections.abc import Hashable, Sequence
import copy
from typing import Any

from nova import exception
from nova import objects
import os_resource_classes as orc

from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator import nova_queries
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.evaluator import verdicts
from nova_sched_ext.evaluator.candidates import causes
from nova_sched_ext.evaluator.candidates.generator import Generator
from nova_sched_ext.evaluator.facts import StateFacts
from nova_sched_ext.evaluator.offline_scheduler import OfflineScheduler
from nova_sched_ext.evaluator.to_nova import specs
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.evaluator.verdicts import Verdict
from nova_sched_ext.filters.base import RuleFilter
from nova_sched_ext.model import Refusal
from nova_sched_ext.policy import cpu
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler import noop_filters
from nova_sched_ext.scheduler import releases
from nova_sched_ext.scheduler.hook.allocation_candidates import amend
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request

#: What rules work out from the flavor and the image alone.
_SPEC_ONLY = demand.cpus, demand.thread_policy, demand.DeviceOwners


class Shape:
    def __init__(
        self,
        loaded: OfflineScheduler,
        guest: model.Guest,
        source: model.Host | None,
        named: bool,
        project: Hashable,
    ) -> None:
        self.loaded = loaded
        #: Equal for the projects that no filter tells apart.
        self.project = project
        #: Verdicts, by a host's UUID and all that they depend on.
        self.known: dict[Hashable, Verdict] = {}
        #: The weights that ``ranking`` remembers between requests.
        self.weighing: Any = None
        #: Set if nova refuses the request before it looks at any host.
        self.refused: Stop | None = None
        self.generators: list[Generator] = []
        #: The cell that a move must stay in.
        self.cell = source.cell if source else None
        self._queries: list[Query] = []
        self._last: Request | None = None
        #: Set by the first question that needs it.
        self.screen: Any = None
        self._claims: dict[Hashable, resource_claim.Claim] = {}
        try:
            self._prepare(guest, named)
        except location.Invalid as error:
            self.refused = verdicts.request_refused(error.cause)
        except exception.NovaException as error:
            self.refused = verdicts.request_refused(error.format_message())

    def _prepare(self, guest: model.Guest, named: bool) -> None:
        loaded = self.loaded
        self.spec = specs.build(guest, loaded.state.cloud.device_profiles)
        if self.cell:
            cell = objects.CellMapping(uuid=names.uuid_of('cell', self.cell))
            self.spec.requested_destination = objects.Destination(cell=cell)
        asked = nova_queries.resource_requests(loaded, self.spec, named)
        request = self.request(guest, None)
        for resources in asked:
            query = amend(resources, loaded.prefilters, request)
            text = query.resources.to_querystring()
            self.generators.append(loaded.generator(text))

    def forget_verdicts(self) -> None:
        self.known.clear()
        self._claims.clear()
        self.weighing = None

    def request(self, guest: model.Guest, group: Any) -> Request:
        """:param group: nova's InstanceGroup, or None."""
        spec = copy.copy(self.spec)
        spec.instance_uuid = guest.uuid
        spec.instance_group = group
        if group or 'group' in spec.scheduler_hints:
            hints = {**spec.scheduler_hints, 'group': group and [group.uuid]}
            spec.scheduler_hints = {k: v for k, v in hints.items() if v}
        facts = StateFacts(self.loaded, guest, self._queries)
        request = Request(spec, None, None, [guest.uuid], lambda _: facts)
        # A rule that asks Placement itself must not reach a real one.
        request.placement.failed = True
        if self._last:
            request.adopt(self._last, *_SPEC_ONLY)
        self._last = request
        return request

    def judge(
        self, guest: model.Guest, group: Any, hosts: Sequence[model.Host]
    ) -> dict[str, Verdict]:
        found: dict[str, Verdict] = {}
        states, fallback_only = [], []
        for host in hosts:
            if stop := self.refused or self.by_cell(host):
                found[host.uuid] = stop
                continue
            by_query = {g: g.candidates(host) for g in self.generators}
            if offered := [c for each in by_query.values() for c in each]:
                if not by_query[self._own_generator(host)]:
                    fallback_only.append(host)
                states.append(self.loaded.host_states.of(host))
                states[-1].allocation_candidates = offered
            else:
                found[host.uuid] = self._by_placement(host)
        if states:
            request = self.request(guest, group)
            filters = self.loaded.manager.enabled_filters
            if releases.is_tested(releases.installed()):
                filters = noop_filters.shorten(filters, request.spec)
            with current.serving(request):
                for each in filters:
                    states = _filter(each, states, request, found)
            found.update((s.uuid, self._at_claim(s)) for s in states)
        # If a host lacks free PCPU, report that, and not why its VCPU
        # candidates were refused.
        for host in fallback_only:
            if isinstance(found[host.uuid], Stop):
                found[host.uuid] = self._by_placement(host)
        return found

    def passes(self, each: Any, host: model.Host) -> bool:
        """Whether a host passes one of nova's filters that reads no usage."""
        return bool(_kept(each, [self.loaded.host_states.of(host)], self.spec))

    def claim(self, fit: Fit) -> resource_claim.Claim:
        """Where the compute would put the guest. Raises Refused."""
        host = self.loaded.state.nodes[fit.host]
        limits = fit.host_state.limits.get('numa_topology')
        mapping = fit.candidate['mappings']
        devices = self.spec.pci_requests.requests
        key = (
            self.spec.numa_topology and host.numa_cells or None,
            repr((host.pci_pools, mapping)) if devices else None,
            host.cpu_allocation_ratio,
            host.ram_allocation_ratio,
        )
        if key not in self._claims:
            self._claims[key] = resource_claim.fit(
                host, self.spec, mapping, limits
            )
            self.loaded.kept += 1
        return self._claims[key]

    def by_cell(self, host: model.Host) -> Stop | None:
        facts = {'cell': host.cell}
        if self.cell and host.cell != self.cell:
            return Stop('request', Refusal('other-cell', facts, lasting=True))
        disabled = self.loaded.state.cloud.disabled_cells
        if not self.cell and host.cell in disabled:
            return Stop(
                'request', Refusal('cell-disabled', facts, lasting=True)
            )
        return None

    def _own_generator(self, host: model.Host) -> Generator:
        """A pinned request asks for PCPU, then for a legacy host's VCPU."""
        has_pcpu = self.loaded.state.inventory(host.uuid, orc.PCPU)
        return self.generators[0 if has_pcpu else -1]

    def _by_placement(self, host: model.Host) -> Stop:
        generator = self._own_generator(host)
        # A host with only shared CPUs never takes a pinned guest, whatever
        # else it is short of.
        if host.numa_cells and not cpu.is_legacy(host.numa_cells):
            generator = self.generators[0]
        refusal = generator.refusal(host)
        return Stop('placement', refusal, self.loaded.query_depends_on)

    def _at_claim(self, host_state: Any) -> Verdict:
        """A rule may have raised the amounts that Placement offered."""
        state = self.loaded.state
        for candidate in host_state.allocation_candidates[:1]:
            for uuid, name, amount in candidates.amounts(candidate):
                provider = state.providers[uuid]
                if no := causes.judge_amount(state, provider, name, amount):
                    return Stop('claim', no, verdicts.SHAPE)
            return Fit(host_state.uuid, candidate, host_state)
        return Stop('claim', Refusal('claim-refused'), verdicts.SHAPE)


def _kept(each: Any, states: list[Any], spec: Any) -> list[Any]:
    try:
        return list(each.filter_all(states, spec) or ())
    except Exception as error:
        raise errors.Error(
            f"The filter {type(each).__name__} cannot judge without nova's "
            f'databases, or failed: {type(error).__name__}: {error}'
        ) from error


def _filter(
    each: Any, states: list[Any], request: Request, found: dict[str, Verdict]
) -> list[Any]:
    """The states that pass. The others' verdicts go into ``found``."""
    if not states:
        return states
    name, kept = type(each).__name__, _kept(each, states, request.spec)
    if len(kept) < len(states):
        ours = request.refusals if isinstance(each, RuleFilter) else {}
        depends_on = filter_facts.depends_on(type(each))
        for state in set(states).difference(kept):
            refusal = ours.get(state.uuid) or filter_facts.describe(
                name, state, request.spec
            )
            found[state.uuid] = Stop(name, refusal, depends_on)
    return kept
