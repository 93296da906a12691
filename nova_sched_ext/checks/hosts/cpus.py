"""Legacy hosts, CPUs that guests share, and wrong CPU allocations."""

from collections.abc import Iterator

from nova_sched_ext import reasons
from nova_sched_ext.checks import base
from nova_sched_ext.checks.hosts import lost_allocations
from nova_sched_ext.cloud import cpu_sets
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import conversion
from nova_sched_ext.cloud.analysis import cpu_allocations
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import pins
from nova_sched_ext.policy import cpu

_HEAL = 'Run "nova-sched-ext heal --apply".'
_MEND = 'Run "nova-sched-ext plan mend", and apply the plan.'
LEGACY_HOST = base.Problem(
    'legacy-host',
    base.WARNING,
    'host',
    'Remove vcpu_pin_set and reserved_host_cpus, and set the [compute] CPU '
    'sets that "nova-sched-ext audit" proposes. Try the file with '
    '"nova-sched-ext check-config --host", restart nova-compute, and run '
    '"nova-sched-ext heal --apply".',
)
PINNED_FLOATING_CONFLICT = base.Problem(
    reasons.PINNED_FLOATING_CONFLICT,
    base.FAILURE,
    'host',
    'Move one kind of guest away with "nova-sched-ext plan mend", or give the '
    'host CPU sets that keep the two kinds apart. Running guests keep their '
    'CPUs until they move or restart, so after a change of the sets, migrate '
    'or hard-reboot each floating guest.',
)
CPU_PINNED_TWICE = base.Problem(
    'cpu-pinned-twice',
    base.FAILURE,
    'host',
    'Move all but one of the servers, which pins them anew: "nova-sched-ext '
    'plan mend" finds the moves.',
)
PINNED_HOLDS_VCPU = base.Problem(
    reasons.PINNED_HOLDS_VCPU, base.WARNING, 'server', _HEAL
)
CPUS_UNDERCOUNTED = base.Problem(
    reasons.CPUS_UNDERCOUNTED, base.WARNING, 'server', _HEAL
)
FALLBACK_UNNEEDED = base.Problem(
    'vcpu-fallback-unneeded',
    base.WARNING,
    'option',
    'Set [workarounds] disable_fallback_pcpu_query = true for the schedulers.',
)


class CPUCheck(base.Check):
    title = 'CPUs'

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        names = base.Names(cloud)
        unconverted = [h for h in cloud.hosts if cpu.is_legacy(h.numa_cells)]
        for host in unconverted:
            yield _legacy_host(cloud, host, names)
        for host in cloud.hosts:
            yield from _shared_cpus(cloud, host, names)
        if not cloud.lacks('placement'):
            for guest, host in cloud.placed:
                # The providers check reports a host that has no provider.
                if host.uuid in cloud.providers and not guests.in_flux(guest):
                    yield from _wrong_allocations(cloud, guest, host)
        can_pin = any(c.pcpuset for h in cloud.hosts for c in h.numa_cells)
        is_off = cloud.enabled('workarounds', 'disable_fallback_pcpu_query')
        if can_pin and not (unconverted or is_off or cloud.lacks('cell')):
            yield FALLBACK_UNNEEDED.at(
                'disable_fallback_pcpu_query',
                'No host is legacy, yet every pinned request makes a second '
                'Placement query, for VCPU.',
            )


def _shared_cpus(
    cloud: index.Index, host: model.Host, names: base.Names
) -> Iterator[base.Finding]:
    if twice := pins.pinned_twice(cloud, host):
        servers = [guest.uuid for guest in twice.pinned]
        cpus = cpu_sets.text_of(twice.cpus)
        yield CPU_PINNED_TWICE.at(
            host.name,
            f'CPUs {cpus} are each held by more than one of '
            f'{names.servers(servers)}.',
            cpus=cpus,
            servers=servers,
        )
    if contended := pins.contended(cloud, host):
        pinned = [guest.uuid for guest in contended.pinned]
        floating = [guest.uuid for guest in contended.floating]
        cpus = cpu_sets.text_of(contended.cpus)
        yield PINNED_FLOATING_CONFLICT.at(
            host.name,
            f'CPUs {cpus} are pinned to {names.servers(pinned)}. These '
            f'floating guests may run on them too: {names.servers(floating)}.',
            cpus=cpus,
            pinned=pinned,
            floating=floating,
        )


def _wrong_allocations(
    cloud: index.Index, guest: model.Guest, host: model.Host
) -> Iterator[base.Finding]:
    amounts = cpu_allocations.judge(cloud, guest, host)
    for fault in amounts.faults:
        problem = CPUS_UNDERCOUNTED
        if fault.code == reasons.PINNED_HOLDS_VCPU:
            problem = PINNED_HOLDS_VCPU
        found = problem.at(
            guest.uuid,
            f'It holds {cpu_allocations.describe(amounts.held)} on '
            f'{host.name}, and takes {cpu_allocations.describe(amounts.due)}.',
            host=host.name,
            held=amounts.held,
            due=amounts.due,
        )
        # The heal command corrects an allocation, but cannot create one.
        if host.uuid not in guest.allocations:
            found = lost_allocations.with_remedy(
                found, cloud, guest, host, amounts.due
            )
        yield found


def _legacy_host(
    cloud: index.Index, host: model.Host, names: base.Names
) -> base.Finding:
    proposal = conversion.propose(cloud, host)
    sets = {
        'cpu_dedicated_set': cpu_sets.text_of(proposal.dedicated),
        'cpu_shared_set': cpu_sets.text_of(proposal.shared),
    }
    lines = ' and '.join(f'{k} = {cpus}' for k, cpus in sets.items() if cpus)
    reserved = conversion.vcpu_inventory(cloud, host).reserved
    problem = LEGACY_HOST
    if proposal.must_move:
        problem = problem.but(remedy=f'{_MEND} {problem.remedy}')
    return problem.at(
        host.name,
        ' '.join(_sentences(proposal, lines, reserved, names)),
        **{name: cpus or None for name, cpus in sets.items()},
        must_move=list(proposal.must_move),
        must_release=list(proposal.must_release),
        moving=list(proposal.moving),
        reserved_host_cpus=reserved,
        spare_pcpus=proposal.spare_pcpus,
    )


def _sentences(
    proposal: conversion.Proposal, sets: str, reserved: int, names: base.Names
) -> Iterator[str]:
    def each(uuids: tuple[str, ...]) -> str:
        return ', '.join(map(names.server, uuids))

    yield 'It offers the same CPUs to pinned and floating guests.'
    if proposal.moving:
        yield (
            'It holds CPUs for the unfinished move of '
            f'{names.servers(proposal.moving)}; confirming or reverting that '
            'may allow better sets.'
        )
    if proposal.must_release:
        yield (
            'First release the leaked allocation of '
            f'{each(proposal.must_release)}.'
        )
    if proposal.must_move:
        yield f'First move {each(proposal.must_move)}. The other guests fit'
    else:
        yield 'Its guests fit'
    yield f'{sets}.'
    if reserved:
        left = cpu_sets.text_of(proposal.for_host) or 'no CPU'
        yield (
            f'Nova refuses its reserved_host_cpus = {reserved} beside the '
            f'sets, which leave {left} to the host instead.'
        )
    if not proposal.dedicated:
        yield 'With no cpu_dedicated_set, it would take only floating guests.'
    elif not proposal.spare_pcpus:
        yield (
            'Its pinned guests fill that cpu_dedicated_set, so it would take '
            'no new one unless you dedicate more CPUs.'
        )
