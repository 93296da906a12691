"""A compute's files, judged against what its host holds now."""

import json
import math

import os_traits

from nova_sched_ext.checks import base
from nova_sched_ext.checks.config import compute
from nova_sched_ext.checks.config import cpu_options
from nova_sched_ext.checks.config import mdev
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.checks.config.setting import Findings
from nova_sched_ext.cloud import cpu_sets
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import conversion
from nova_sched_ext.cloud.analysis import cpu_consumers
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.cloud.analysis import mobility

_NO_START = 'so nova-compute fails when it starts'
_OR_MOVE = 'or move the guests first with "nova-sched-ext plan drain".'


def check(
    merged: values.Merged, cloud: index.Index, host: model.Host
) -> Findings:
    yield from _mdev_classes(merged, cloud, host)
    yield from _cpu_sets(merged, cloud, host)
    if compute.uses_libvirt(merged):
        yield from _forbidden_changes(merged, cloud, host)


def _cpu_sets(
    merged: values.Merged, cloud: index.Index, host: model.Host
) -> Findings:
    sets = cpu_options.usable(merged)
    if sets is None:
        return
    every_cpu = _every_cpu(host)
    for name in sets:
        if unknown := sets[name] - every_cpu:
            yield merged.at(name).warning(
                'cpu-unknown',
                f'{name} names CPUs {cpu_sets.text_of(unknown)}, which '
                'the host does not report. Nova-compute fails unless they '
                'exist and are online.',
                'Compare the set with "lscpu" on the host.',
            )
    # These are the libvirt driver's rules of precedence.
    pinning_set, floating_set = 'cpu_dedicated_set', 'cpu_shared_set'
    if 'vcpu_pin_set' in sets:
        pinning_set = floating_set = 'vcpu_pin_set'
    default = frozenset() if sets else every_cpu
    pinnable = sets.get(pinning_set, default)
    shared = sets.get(floating_set, default)
    # Nova forgets an idle sibling thread that is in neither set.
    omitted = {
        each.uuid: lacking
        for each in cpu_consumers.on(cloud, host)
        if (lacking := (each.pins | each.taken & shared) - pinnable)
    }
    if omitted:
        listed = cpu_sets.text_of(set().union(*omitted.values()))
        yield merged.at(pinning_set).failure(
            'pinned-cpu-omitted',
            f'{pinning_set} lacks CPUs {listed}, which are pinned to '
            f'{base.Names(cloud).servers(list(omitted))}, {_NO_START}.',
            f'Put {listed} in {pinning_set}, {_OR_MOVE}',
        )
        return
    ratio = merged['cpu_allocation_ratio'] or (
        conversion.vcpu_inventory(cloud, host).allocation_ratio
    )
    dedicated = sets.get('cpu_dedicated_set', frozenset())
    pools = conversion.Pools(host, dedicated, shared, ratio)
    yield from _pools(merged, cloud, pools, floating_set)


def _every_cpu(host: model.Host) -> frozenset[int]:
    """The host's CPUs, as far as its record tells."""
    try:
        count = math.prod(json.loads(host.cpu_info)['topology'].values())
        every = frozenset(range(min(count, 1 << 16)))
    except (ValueError, KeyError, TypeError, AttributeError):
        every = frozenset()
    reported = [n for c in host.numa_cells for n in c.cpuset | c.pcpuset]
    return every.union(range(max(reported, default=host.vcpus - 1) + 1))


def _pools(
    merged: values.Merged,
    cloud: index.Index,
    pools: conversion.Pools,
    floating_set: str,
) -> Findings:
    """Whether the new sets have room for what the host's guests hold."""
    names, consumers = base.Names(cloud), cpu_consumers.on(cloud, pools.host)
    reshaped = bool(pools.dedicated) and cpu_consumers.reshapes(
        cloud, pools.host, consumers
    )
    on_pcpu = [c.uuid for c in consumers if c.pcpus(reshaped)]
    on_vcpu = [
        c.uuid
        for c in consumers
        if c.vcpus(reshaped) or (c.floats and not c.moving)
    ]
    for name, pool, resource_class, users in (
        ('cpu_dedicated_set', pools.dedicated, 'PCPU', on_pcpu),
        ('cpu_shared_set', pools.shared, 'VCPU', on_vcpu),
    ):
        if users and not pool:
            yield merged.at(name).failure(
                'cpu-pool-missing',
                f'Without {name} the host has no {resource_class} for '
                f'{names.servers(users)}, {_NO_START}.',
                f'Set {options.label(name)}, {_OR_MOVE}',
            )
            return
    if left_out := [c.uuid for c in pools.left_out(consumers, reshaped)]:
        name = floating_set
        if sum(c.pcpus(reshaped) for c in consumers) > len(pools.dedicated):
            name = 'cpu_dedicated_set'
        report = merged.at(name).warning
        effect = 'The host would be over its capacity'
        if reshaped:
            report = merged.at(name).failure
            effect = (
                "Placement may refuse nova's conversion of the allocations, "
                'and nova-compute then does not start'
            )
        yield report(
            'cpu-pool-too-small',
            f'{name} has no room for {names.servers(left_out)}. {effect}.',
            f'Enlarge the set, {_OR_MOVE}',
        )


def _mdev_classes(
    merged: values.Merged, cloud: index.Index, host: model.Host
) -> Findings:
    classes = mdev.classes(merged)
    # Files that enable no type are likely only a part of the whole.
    for provider in cloud.trees.get(host.uuid, ()) if classes else ():
        for name in sorted(provider.inventories.keys() - classes):
            used = cloud.usage[provider.uuid, name]
            if used and devices.has_mdev_name(cloud, provider):
                yield merged.at('enabled_mdev_types').failure(
                    'mdev-class-in-use',
                    f'Guests hold {used} {name} on {provider.name}, and no '
                    'mdev_class is that any more. Placement refuses the '
                    f'change, {_NO_START}.',
                    "Resize or move the host's vGPU guests away first.",
                )


def _forbidden_changes(
    merged: values.Merged, cloud: index.Index, host: model.Host
) -> Findings:
    def is_off(name: str) -> bool:
        return merged.is_usable(name) and not merged[name]

    named = merged.line('DEFAULT', 'host')
    if named and '$' not in named.value and named.value != host.name:
        yield named.failure(
            'host-renamed',
            f'[DEFAULT] host is not {host.name}. Nova-compute does not start '
            'under a new name.',
            'Put the old name back, or check that these files are for this '
            'host.',
        )
    with_vtpm = [g.uuid for g in cloud.guests_on(host) if mobility.has_vtpm(g)]
    if with_vtpm and is_off('swtpm_enabled'):
        yield merged.at('swtpm_enabled').refusal(
            'feature-in-use',
            'swtpm_enabled is not true, and there is a vTPM in '
            f'{base.Names(cloud).servers(with_vtpm)}',
            'Set [libvirt] swtpm_enabled = true.',
        )
    if is_off('report_in_placement') and any(
        os_traits.COMPUTE_MANAGED_PCI_DEVICE in provider.traits
        for provider in cloud.trees.get(host.uuid, ())
    ):
        yield merged.at('report_in_placement').refusal(
            'feature-in-use',
            "report_in_placement is not true, and the host's PCI devices are "
            'in Placement already',
            'Set [pci] report_in_placement = true. Nova cannot turn it off.',
        )
    nodes = {cell.id for cell in host.numa_cells}
    for section in compute.numa_sections(merged) if nodes else ():
        line = merged.line(section, 'numa_nodes')
        if line and set(compute.numa_nodes(merged, section) or ()) - nodes:
            yield line.failure(
                'numa-node-unknown',
                'numa_nodes names a node that the host lacks, so nova-compute '
                "cannot report the host's resources.",
                f'Choose from {", ".join(map(str, sorted(nodes)))}.',
            )
