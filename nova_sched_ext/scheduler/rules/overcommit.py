"""Aggregate ratios, and providers that a multi-create fills."""

from collections.abc import Sequence
import functools

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.policy import overcommit
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules import base
from nova_sched_ext.scheduler.rules import cpu


class OvercommitRule(base.Rule):
    filter_name = 'OvercommitFilter'
    codes = room_codes = (reasons.OVERCOMMIT_LIMIT, reasons.PROVIDER_FULL)
    depends_on = model.Depends.FLAVOR | model.Depends.IMAGE

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._ratios = aggregates.PerHost(aggregates.ratios)
        self._facts = request.facts
        self._old_allocation = functools.cache(self._facts.held_before)
        # CPURule raises the VCPU that a pinned guest is charged. This rule
        # must judge the raised amount, even if its filter runs first.
        self._cpu_rule = (
            request.once(cpu.CPURule)
            if request.is_enabled(cpu.CPURule.filter_name)
            and request.once(demand.cpus).pinned
            else None
        )

    def judge(self, host: Host) -> model.Refusal | None:
        if host.picks and (refusal := host.prune(self._judge_capacity)):
            return refusal
        if not self._ratios[host.state]:
            return None
        return host.prune(self._judge_ratios)

    def confirm(
        self, host: Host, candidate: Candidate, *, claimed: bool
    ) -> model.Refusal | None:
        limited = [
            (resource_class, wanted)
            for resource_class, wanted in self._limited(host, candidate)
            if self._is_tightened(host, resource_class)
        ]
        if not limited:
            return None
        fresh = self._facts.fresh_usage(host)
        if fresh is None:
            return None
        for resource_class, wanted in limited:
            used = fresh.get(resource_class, 0) - wanted * claimed
            refusal = self._judge_ratio(host, resource_class, wanted, used)
            if refusal and refusal is not base.UNPROVEN:
                return refusal
        return None

    def admits_alternate(
        self,
        option: base.Option,
        own: Sequence[base.Option],
        others: Sequence[base.Option],
    ) -> bool:
        host, candidate = option
        guests = 1 + sum(other is host for other, _ in others)
        return self.has_room_for(host, candidate, guests)

    def has_room_for(
        self, host: Host, candidate: Candidate, guests: int
    ) -> bool:
        return not any(
            self._judge_ratio(host, resource_class, wanted * guests)
            for resource_class, wanted in self._limited(host, candidate)
        )

    def _judge_capacity(
        self, host: Host, candidate: Candidate
    ) -> model.Refusal | None:
        usage = self.request.usage
        for provider, resource_class, wanted in candidates.amounts(candidate):
            now = usage.of(provider, resource_class)
            if now is None or usage.is_sharing(provider):
                continue
            if refusal := overcommit.judge_capacity(
                resource_class, used=now[0], wanted=wanted, capacity=now[1]
            ):
                return refusal
        return None

    def _judge_ratios(
        self, host: Host, candidate: Candidate
    ) -> model.Refusal | None:
        if self._cpu_rule:
            candidate = self._cpu_rule.charge(host, candidate)
        for resource_class, wanted in self._limited(host, candidate):
            if refusal := self._judge_ratio(host, resource_class, wanted):
                return refusal
        return None

    def _limited(
        self, host: Host, candidate: Candidate
    ) -> list[tuple[str, int]]:
        """What the candidate takes of the resources that have a ratio."""
        held = candidates.held_on(candidate, host.uuid)
        return [(c, held[c]) for c in self._ratios[host.state] if c in held]

    def _is_tightened(self, host: Host, resource_class: str) -> bool:
        """Whether the aggregate's ratio is stricter than Placement's limit."""
        usage = self.request.usage.of(host.uuid, resource_class)
        if usage is None:
            return False
        least, _ = self._facts.usable_bounds(
            host, resource_class, usage[1], thorough=True
        )
        return least * self._ratios[host.state][resource_class] < usage[1]

    def _judge_ratio(
        self,
        host: Host,
        resource_class: str,
        wanted: int,
        used: int | None = None,
    ) -> model.Refusal | None:
        """Judge one resource against the aggregate's ratio.

        :param used: a fresher figure, when a claim is confirmed.
        """
        usage = self._facts.usage
        reported = usage.of(host.uuid, resource_class)
        if reported is None:
            return None if usage.knows(host.uuid) else base.UNPROVEN
        capacity, ratio = reported[1], self._ratios[host.state][resource_class]
        least, most = self._facts.usable_bounds(
            host, resource_class, capacity, thorough=used is not None
        )
        used = reported[0] if used is None else used
        if overcommit.is_within(used + wanted, least, ratio):
            return None
        if host.is_source_of(self.request.guest):
            # The guest's old allocation is freed once the resize is confirmed.
            # A guest that does not grow is allowed even on a host that is over
            # its limit.
            before = self._old_allocation(host).get(resource_class, 0)
            if wanted <= before:
                return None
            used -= before
        usable: int | None = least
        if not overcommit.is_within(used + wanted, least, ratio) and (
            most is None or overcommit.is_within(used + wanted, most, ratio)
        ):
            usable = self._facts.usable(host, resource_class, capacity)
        if usable is None:
            return base.UNPROVEN
        return overcommit.judge_ratio(
            resource_class,
            used=used,
            wanted=wanted,
            usable=usable,
            ratio=ratio,
        )
