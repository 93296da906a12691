"""The VCPU and PCPU that a guest holds in Placement, and should hold."""

from collections.abc import Mapping
import dataclasses

import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.model import CPUDemand
from nova_sched_ext.model import Refusal
from nova_sched_ext.policy import cpu

CPU_CLASSES = (orc.VCPU, orc.PCPU)


@dataclasses.dataclass(frozen=True)
class Comparison:
    #: VCPU and PCPU on the guest's host; an amount of 0 is left out.
    held: Mapping[str, int]
    due: Mapping[str, int]
    #: Why ``held`` is wrong. Empty if it equals ``due``.
    faults: tuple[Refusal, ...] = ()


def judge(
    cloud: index.Index, guest: model.Guest, host: model.Host
) -> Comparison:
    """``due`` may be more than is held, or another class, but never less."""
    on_host = guest.allocations.get(host.uuid, {})
    held = {name: on_host[name] for name in CPU_CLASSES if on_host.get(name)}
    vcpu, pcpu = held.get(orc.VCPU, 0), held.get(orc.PCPU, 0)
    taken = len(guests.cpus_taken(guest, host))
    if not taken and _flavor_sets_amounts(guest, host):
        return Comparison(held, held)
    floating = guests.floating_vcpus(guest)
    wrong_pool = None
    # A guest that holds PCPU proves that its host has dedicated CPUs, even if
    # the host's record was read before it got them.
    if taken and (pcpu or _has_dedicated_pool(cloud, host)):
        # A mixed guest rightly holds VCPU for its floating vCPUs.
        wrong_pool = cpu.judge_pool(
            CPUDemand(sum(len(c.pinning) for c in guest.numa_cells)),
            vcpu=max(vcpu - floating, 0),
            pcpu=0,
            new_style=True,
        )
        due = {orc.VCPU: floating, orc.PCPU: max(pcpu, taken)}
    else:
        due = {orc.VCPU: max(vcpu, taken + floating - pcpu), orc.PCPU: pcpu}
    due = {name: amount for name, amount in due.items() if amount}
    too_little = cpu.judge_charge(charged=vcpu + pcpu, taken=taken + floating)
    faults = tuple(filter(None, (wrong_pool, too_little)))
    return Comparison(held, due if faults else held, faults)


def describe(amounts: Mapping[str, int]) -> str:
    text = ' + '.join(f'{n} {name}' for name, n in amounts.items())
    return text or 'no CPUs'


def _has_dedicated_pool(cloud: index.Index, host: model.Host) -> bool:
    if cloud.inventory(host.uuid, orc.PCPU):
        return True
    return bool(host.numa_cells) and not cpu.is_legacy(host.numa_cells)


def _flavor_sets_amounts(guest: model.Guest, host: model.Host) -> bool:
    return host.is_bare_metal or any(
        name in CPU_CLASSES
        for name, _ in guests.requested(guest.flavor.extra_specs, 'resources')
    )
