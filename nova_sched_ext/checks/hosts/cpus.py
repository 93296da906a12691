"""Legacy hosts, shared cores and wrong charges."""

from collections.abc import Iterator

from nova_sched_ext import reasons
from nova_sched_ext.checks import base
from nova_sched_ext.checks.hosts import legacy
from nova_sched_ext.checks.hosts import lost
from nova_sched_ext.checks.hosts import problems
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_allocations
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import pins
from nova_sched_ext.cloud.file import scalars
from nova_sched_ext.policy import cpu

_FALLBACK_OFF = ('workarounds', 'disable_fallback_pcpu_query')


class CPUCheck(base.Check):
    title = 'CPUs'

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        names = base.Names(cloud)
        unconverted = [h for h in cloud.hosts if cpu.is_legacy(h.numa_cells)]
        for host in unconverted:
            yield legacy.finding(cloud, host, names)
        for host in cloud.hosts:
            yield from _shared_cpus(cloud, host, names)
        if not cloud.lacks('placement'):
            for guest, host in cloud.placed:
                if not guests.in_flux(guest):
                    yield from _wrong_charges(cloud, guest, host)
        if (
            cloud.hosts
            and not unconverted
            and not cloud.lacks('cell')
            and not cloud.enabled(*_FALLBACK_OFF)
        ):
            yield problems.FALLBACK_UNNEEDED.at(
                'disable_fallback_pcpu_query',
                'No host is legacy, yet every pinned request makes a second '
                'Placement query, for VCPU.',
            )


def _shared_cpus(
    cloud: index.Index, host: model.Host, names: base.Names
) -> Iterator[base.Finding]:
    if twice := pins.pinned_twice(cloud, host):
        servers = [guest.uuid for guest in twice.pinned]
        cpus = scalars.format_cpu_set(twice.cpus)
        yield problems.CPU_PINNED_TWICE.at(
            host.name,
            f'CPUs {cpus} are each held by more than one of '
            f'{names.servers(servers)}.',
            cpus=cpus,
            servers=servers,
        )
    if contended := pins.contended(cloud, host):
        pinned = [guest.uuid for guest in contended.pinned]
        floating = [guest.uuid for guest in contended.floating]
        cpus = scalars.format_cpu_set(contended.cpus)
        yield problems.PINNED_FLOATING_CONFLICT.at(
            host.name,
            f'The floating guests {names.servers(floating)} may run on CPUs '
            f'{cpus}, which are pinned to {names.servers(pinned)}.',
            cpus=cpus,
            pinned=pinned,
            floating=floating,
        )


def _wrong_charges(
    cloud: index.Index, guest: model.Guest, host: model.Host
) -> Iterator[base.Finding]:
    charge = cpu_allocations.judge(cloud, guest, host)
    for fault in charge.faults:
        problem = problems.CPUS_UNDERCOUNTED
        if fault.code == reasons.PINNED_HOLDS_VCPU:
            problem = problems.PINNED_HOLDS_VCPU
        found = problem.at(
            guest.uuid,
            f'It holds {cpu_allocations.describe(charge.held)} on '
            f'{host.name}, and takes {cpu_allocations.describe(charge.due)}.',
            host=host.name,
            held=charge.held,
            due=charge.due,
        )
        # Heal changes an allocation, and cannot know what a lost one held.
        if host.uuid not in guest.allocations:
            found = lost.with_remedy(found, cloud, guest, host, charge.due)
        yield found
