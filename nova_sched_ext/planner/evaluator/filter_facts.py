"""The numbers behind a "no" from a filter that gives no reason itself."""

from collections.abc import Callable
from typing import Any

import nova.conf
from nova.scheduler.filters import utils as filter_utils

from nova_sched_ext import model
from nova_sched_ext import reasons

CONF = nova.conf.CONF


def describe(filter_name: str, state: Any, spec: Any) -> model.Refusal:
    """:param state: nova's HostState, as the filter saw it."""
    known = _FILTERS.get(filter_name)
    return known(state, spec) if known else model.Refusal(reasons.OTHER_FILTER)


def _service(state: Any, spec: Any) -> model.Refusal:
    disabled = state.service['disabled']
    return model.Refusal('host-disabled' if disabled else 'host-down')


def _anti_affinity(state: Any, spec: Any) -> model.Refusal:
    group = spec.instance_group
    return model.Refusal(
        reasons.ANTI_AFFINITY_FULL,
        {
            'members': len(set(group.members).intersection(state.instances)),
            'limit': (group.rules or {}).get('max_server_per_host', 1),
        },
    )


def _affinity(state: Any, spec: Any) -> model.Refusal:
    hosts = sorted(set(spec.instance_group.hosts))
    return model.Refusal('affinity-elsewhere', {'group_hosts': hosts})


def _numa(state: Any, spec: Any) -> model.Refusal:
    wanted = spec.numa_topology.cells if spec.numa_topology else []
    cells = state.numa_topology.cells if state.numa_topology else []
    facts: dict[str, object] = {'guest_cells': len(wanted)}
    if any(cell.pcpuset for cell in wanted):
        facts['wanted_pcpus'] = [len(cell.pcpuset) for cell in wanted]
        facts['free_pcpus'] = [len(cell.free_pcpus) for cell in cells]
    if any(cell.cpuset for cell in wanted):
        facts['wanted_vcpus'] = [len(cell.cpuset) for cell in wanted]
        facts['shared_cpus'] = [len(cell.cpuset) for cell in cells]
    facts['wanted_mb'] = [cell.memory for cell in wanted]
    facts['free_mb'] = [cell.avail_memory for cell in cells]
    if any(cell.pagesize for cell in wanted):
        facts['free_huge_pages_mb'] = [
            sum(pages.free_kb for pages in _huge(cell.mempages)) // 1024
            for cell in cells
        ]
    if wanted and (policy := wanted[0].cpu_thread_policy):
        facts['thread_policy'] = policy
    return model.Refusal('numa-no-fit', facts)


def _huge(pages: Any) -> list[Any]:
    return sorted(pages, key=lambda each: each.size_kb)[1:]


def _pci(state: Any, spec: Any) -> model.Refusal:
    return model.Refusal(
        'pci-no-fit',
        {
            'wanted': [
                f'{request.alias_name}:{request.count}'
                for request in spec.pci_requests.requests
            ],
            'free': [
                f'{pool["vendor_id"]}/{pool["product_id"]}:{pool["count"]}'
                for pool in state.pci_stats.pools
            ],
        },
    )


def _limit(
    code: str, counter: str, option: str, by_aggregate: bool = False
) -> Callable[[Any, Any], model.Refusal]:
    def refusal(state: Any, spec: Any) -> model.Refusal:
        limit = CONF.filter_scheduler[option]
        if by_aggregate:
            values = filter_utils.aggregate_values_from_key(state, option)
            numbers = (int(v) for v in values if v.strip().isdecimal())
            limit = min(numbers, default=limit)
        facts = {'used': getattr(state, counter), 'limit': limit}
        return model.Refusal(code, facts)

    return refusal


def _image(state: Any, spec: Any) -> model.Refusal:
    wanted = {
        name: spec.image.properties.get(name)
        for name in (
            'hw_architecture',
            'img_hv_type',
            'hw_vm_mode',
            'img_hv_requested_version',
        )
        if spec.image.properties.get(name)
    }
    return model.Refusal(
        'image-unsupported',
        {
            **wanted,
            'supported': ['/'.join(s) for s in state.supported_instances],
            'hypervisor_version': state.hypervisor_version,
        },
    )


def _extra_specs(scope: str) -> Callable[[Any, Any], model.Refusal]:
    def refusal(state: Any, spec: Any) -> model.Refusal:
        asked = {
            key: value
            for key, value in spec.flavor.extra_specs.items()
            if key.startswith(f'{scope}:') or ':' not in key
        }
        return model.Refusal('extra-specs-unmet', asked)

    return refusal


def _hint(name: str) -> Callable[[Any, Any], model.Refusal]:
    return lambda state, spec: model.Refusal(
        'hint-unmet', {name: spec.scheduler_hints.get(name)}
    )


_INSTANCES = 'instance-limit', 'num_instances', 'max_instances_per_host'
_IO_OPS = 'io-limit', 'num_io_ops', 'max_io_ops_per_host'
_FILTERS: dict[str, Callable[[Any, Any], model.Refusal]] = {
    'AggregateInstanceExtraSpecsFilter': _extra_specs(
        'aggregate_instance_extra_specs'
    ),
    'AggregateIoOpsFilter': _limit(*_IO_OPS, by_aggregate=True),
    'AggregateNumInstancesFilter': _limit(*_INSTANCES, by_aggregate=True),
    'ComputeCapabilitiesFilter': _extra_specs('capabilities'),
    'ComputeFilter': _service,
    'DifferentHostFilter': _hint('different_host'),
    'FastNUMATopologyFilter': _numa,
    'ImagePropertiesFilter': _image,
    'IoOpsFilter': _limit(*_IO_OPS),
    'NUMATopologyFilter': _numa,
    'NumInstancesFilter': _limit(*_INSTANCES),
    'PciPassthroughFilter': _pci,
    'SameHostFilter': _hint('same_host'),
    'ServerGroupAffinityFilter': _affinity,
    'ServerGroupAntiAffinityFilter': _anti_affinity,
}
