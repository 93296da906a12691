"""CPU accounting for one request."""

import dataclasses

import os_resource_classes as orc

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import overcommit
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.facts.base import Occupants
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules import base

# To judge a host by its allocations costs a Placement call and a few queries.
_MOST_HOSTS_REJUDGED = 5


class CPURule(base.Rule):
    filter_name = 'CPUAccountingFilter'
    room_codes = (reasons.PINNED_FLOATING_CONFLICT, reasons.PINNED_CPUS_FULL)
    codes = (*room_codes, reasons.PINNED_HOLDS_VCPU, reasons.GUESTS_UNREADABLE)
    depends_on = model.Depends.FLAVOR | model.Depends.IMAGE

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._demand = request.once(demand.cpus)
        self._pinned = self._demand.pinned
        self._guest = request.guest
        self._facts = request.facts
        # Only with the hook can a request wait for another to give its claim
        # back.
        self._can_wait = self._facts.supervised and request.settings.enforcing
        # For each host, the VCPU that Placement counts as used but that pins
        # no CPU, because it is leaked, freed by now or not yet confirmed.
        self._transient_vcpus: dict[Host, int] = {}
        #: The hosts that were refused by their computes' counters alone, with
        #: the number of CPUs that the other kind of guest seems to hold there.
        self.unconfirmed: dict[Host, int] = {}
        self._rejudged: set[Host] = set()

    def judge(self, host: Host) -> model.Refusal | None:
        if not host.legacy:
            return self._judge_new_style(host) if self._pinned else None
        # The guests of one request are all pinned or all floating, so they
        # cannot change this verdict.
        if host not in self.passed and (refusal := self._judge_sharing(host)):
            return refusal
        if not self._pinned:
            return None
        host.amend(self.charge)
        return host.prune(self._judge_room)

    def hosts_to_rejudge(self) -> list[Host]:
        # Old counters can agree with Placement by chance, when one guest has
        # left and another is arriving. That is likeliest where the other kind
        # holds few CPUs. The tools have no old counters, so they skip this.
        if not self._facts.parallel:
            return []
        hosts = sorted(self.unconfirmed, key=self.unconfirmed.__getitem__)
        del hosts[_MOST_HOSTS_REJUDGED - len(self._rejudged) :]
        self._rejudged.update(hosts)
        self.unconfirmed.clear()
        return hosts

    def charge(self, host: Host, candidate: Candidate) -> Candidate:
        """The candidate, raised to the host CPUs that the guest will take."""
        if not (self._pinned and host.legacy):
            return candidate
        held = candidates.held_on(candidate, host.uuid)
        if orc.VCPU not in held:
            return candidate
        taken = cpu.cpus_taken(self._demand, host.cells)
        if cpu.judge_charge(charged=held[orc.VCPU], taken=taken) is None:
            return candidate
        return candidates.with_amount(candidate, host.uuid, orc.VCPU, taken)

    def confirm(
        self, host: Host, candidate: Candidate, *, claimed: bool
    ) -> model.Refusal | None:
        wanted = candidates.held_on(candidate, host.uuid).get(orc.VCPU)
        if not wanted or not host.legacy:
            return None
        found = self._facts.occupants(host)
        if isinstance(found, model.Refusal):
            # The filter passed a contested host only because it would be
            # checked here. So for such a host a failed read is a refusal.
            refusal = found if host.contested else None
            host.contested = False
            return refusal
        refusal = self._judge_occupants(host, found)
        if refusal or not self._pinned:
            return refusal
        return cpu.judge_pinnable(
            used=found.vcpu,
            wanted=wanted,
            pinnable=cpu.pinnable_cpus(host.cells),
        )

    def has_room_for(
        self, host: Host, candidate: Candidate, guests: int
    ) -> bool:
        if not (self._pinned and host.legacy):
            return True
        return self._judge_room(host, candidate, guests) is None

    def _judge_new_style(self, host: Host) -> model.Refusal | None:
        """A pinned guest on a host that is not legacy needs PCPU."""
        refusal = host.prune(self._judge_pool)
        if refusal and host.cells and not cpu.pinnable_cpus(host.cells):
            return dataclasses.replace(refusal, lasting=True)
        return refusal

    def _judge_pool(
        self, host: Host, candidate: Candidate
    ) -> model.Refusal | None:
        held = candidates.held_on(candidate, host.uuid)
        if orc.PCPU in held:
            return None
        new_style = bool(host.cells)
        if not new_style:
            usage = self.request.usage
            if not usage.knows(host.uuid):
                return base.UNPROVEN
            new_style = usage.of(host.uuid, orc.PCPU) is not None
        return cpu.judge_pool(
            self._demand,
            vcpu=held.get(orc.VCPU, 0),
            pcpu=0,
            new_style=new_style,
        )

    def _judge_room(
        self, host: Host, candidate: Candidate, guests: int = 1
    ) -> model.Refusal | None:
        held = candidates.held_on(self.charge(host, candidate), host.uuid)
        wanted = held.get(orc.VCPU, 0) * guests
        usage = self.request.usage.of(host.uuid, orc.VCPU)
        if not wanted or usage is None:
            return None
        used, capacity = usage
        refusal = overcommit.judge_capacity(
            orc.VCPU, used=used, wanted=wanted, capacity=capacity
        )
        # For a resize in place, ``used`` includes the guest's old size, whose
        # CPUs it will free.
        if refusal or host.is_source_of(self._guest):
            return refusal
        return cpu.judge_pinnable(
            used=max(used - self._transient_vcpus.get(host, 0), _pins(host)),
            wanted=wanted,
            pinnable=cpu.pinnable_cpus(host.cells),
        )

    def _judge_sharing(self, host: Host) -> model.Refusal | None:
        if not any(
            candidates.takes_cpus(c, host.uuid) for c in host.candidates
        ):
            return None
        if not (host.is_source_of(self._guest) or host in self._rejudged):
            count = self._floating_cpus if self._pinned else self._pinned_cpus
            other_kind = count(host)
            if other_kind == 0:
                return None
            if other_kind is not None:
                self.unconfirmed[host] = other_kind
                return cpu.judge_sharing(
                    self._pinned, has_pinned=True, has_floating=True
                )
        # This costs a Placement call, so it is kept for the hosts where guests
        # are coming or going.
        found = self._facts.occupants(host)
        if isinstance(found, model.Refusal):
            return found
        refusal = self._judge_occupants(host, found)
        used, _ = self.request.usage.of(host.uuid, orc.VCPU) or (0, 0)
        self._transient_vcpus[host] = used - (
            0 if host.contested else found.vcpu
        )
        return None if host.contested else refusal

    def _judge_occupants(
        self, host: Host, found: Occupants
    ) -> model.Refusal | None:
        host.contested = self._can_wait and (
            found.floating_unconfirmed
            if self._pinned
            else found.pinned_unconfirmed
        )
        return cpu.judge_sharing(
            self._pinned,
            has_pinned=found.has_pinned,
            has_floating=found.has_floating,
        )

    def _pinned_cpus(self, host: Host) -> int | None:
        """The CPUs of pinned guests; None if only the allocations can tell."""
        state, pins = host.state, _pins(host)
        # The host has guests and none is pinned, so they are floating, and
        # this rule sends no pinned guest there. The hook catches the rare
        # exceptions, such as a resize in place, after the claim.
        if not pins and state.num_instances and self._facts.supervised:
            return 0
        usage = self.request.usage.of(host.uuid, orc.VCPU)
        if usage is None:
            return 0 if state.num_instances and not pins else None
        allocated, capacity = usage
        if pins:
            # If Placement holds less than the compute counted, a guest has
            # left, and the pins may have gone with it.
            none_left = allocated >= self._counted_vcpus(host, capacity)
            return pins if allocated and none_left else None
        # On an empty host ``vcpus_used`` is just ``reserved_host_cpus``.
        arrived = state.vcpus_used if state.num_instances else 0
        return 0 if allocated <= arrived else None

    def _floating_cpus(self, host: Host) -> int | None:
        """The floating vCPUs; None if only the allocations can tell."""
        state, cells, pins = host.state, host.cells, _pins(host)
        cpus = self.request.usage.of(host.uuid, orc.VCPU)
        memory = self.request.usage.of(host.uuid, orc.MEMORY_MB)
        if cpus is None or memory is None:
            return None
        allocated, counted = cpus[0], self._counted_vcpus(host, cpus[1])
        if allocated <= pins:
            # A floating guest may be on its way here. The CPU counts cannot
            # show that, since an ``isolate`` guest takes more CPUs than it
            # has. Memory can: if Placement's usage equals that of the NUMA
            # nodes, every guest has arrived and has a NUMA topology.
            in_numa_nodes = sum(cell.memory_usage for cell in cells)
            if memory[0] == in_numa_nodes and not any(
                cell.cpu_usage for cell in cells
            ):
                return 0
            return None
        if pins:
            # The surplus may be a pinned guest that is still on its way,
            # unless the compute has counted all that Placement has granted.
            settled = allocated in (counted, state.vcpus_used)
            return allocated - pins if settled else None
        has_guests = state.num_instances and state.instances
        return allocated if has_guests and allocated >= counted else None

    def _counted_vcpus(self, host: Host, capacity: int) -> int:
        """The vCPUs of the host's guests, as its compute last counted them.

        A compute's counters include a guest that has moved away until its next
        periodic task, while Placement forgets the guest at once. So they prove
        nothing if they count more than Placement has allocated.
        """
        usable, _ = self._facts.usable_bounds(host, orc.VCPU, capacity)
        reserved = host.state.vcpus_total - usable
        counted: int = host.state.vcpus_used - reserved
        return counted


def _pins(host: Host) -> int:
    return sum(len(cell.pinned_cpus) for cell in host.cells)
