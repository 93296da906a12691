"""Aggregate ratios, and providers that a multi-create fills."""

from collections.abc import Sequence
import functools

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.policy import overcommit
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules import base
from nova_sched_ext.scheduler.rules import cpu


class OvercommitRule(base.Rule):
    filter_name = 'OvercommitFilter'
    codes = (reasons.OVERCOMMIT_LIMIT, reasons.PROVIDER_FULL)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._ratios = aggregates.Ratios()
        # Judge what will be claimed, whichever of the two filters is first.
        self._cpu_rule = (
            request.once(cpu.CPURule)
            if request.is_enabled(cpu.CPURule.filter_name)
            else None
        )

    def judge(self, host: Host) -> model.Refusal | None:
        if host.picks and (refusal := host.prune(self._judge_capacity)):
            return refusal
        if not self._ratios.of(host):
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
        fresh = self.request.facts.fresh_usage(host)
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
        return [(c, held[c]) for c in self._ratios.of(host) if c in held]

    def _is_tightened(self, host: Host, resource_class: str) -> bool:
        """False if Placement's own limit is reached first."""
        usage = self.request.usage.of(host.uuid, resource_class)
        if usage is None:
            return False
        least, _ = self.request.facts.usable_bounds(
            host, resource_class, usage[1], thorough=True
        )
        return least * self._ratios.of(host)[resource_class] < usage[1]

    def _judge_ratio(
        self,
        host: Host,
        resource_class: str,
        wanted: int,
        used: int | None = None,
    ) -> model.Refusal | None:
        """:param used: a fresher figure, when a claim is confirmed."""
        usage = self.request.usage.of(host.uuid, resource_class)
        if usage is None:
            known = self.request.usage.knows(host.uuid)
            return None if known else base.UNPROVEN
        capacity = usage[1]
        judge = functools.partial(
            overcommit.judge_ratio,
            resource_class,
            used=usage[0] if used is None else used,
            wanted=wanted,
            ratio=self._ratios.of(host)[resource_class],
        )
        least, most = self.request.facts.usable_bounds(
            host, resource_class, capacity, thorough=used is not None
        )
        refusal = judge(usable=least)
        if refusal is None or (most is not None and judge(usable=most)):
            return refusal
        usable = self.request.facts.usable(host, resource_class, capacity)
        return base.UNPROVEN if usable is None else judge(usable=usable)
