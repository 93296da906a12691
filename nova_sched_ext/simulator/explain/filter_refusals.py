"""Why one of nova's filters refused a host, with the figures that it saw."""

from collections.abc import Callable
import dataclasses
from typing import Any

from nova.scheduler.filters import utils as filter_utils

from nova_sched_ext import model
from nova_sched_ext.policy import numa_fit
from nova_sched_ext.policy import spread
from nova_sched_ext.scheduler import filter_facts

_Facts = dict[str, object]
_Finder = Callable[[Any, Any], _Facts]
#: The methods that give a filter its limit for a host, and what each limits.
_LIMITS = {
    '_get_max_instances_per_host': 'num_instances',
    '_get_max_io_ops_per_host': 'num_io_ops',
}


def describe(each: Any, state: Any, spec: Any) -> model.Refusal:
    """:param state: nova's HostState, as the filter ``each`` saw it."""
    name = type(each).__name__
    refusal = filter_facts.describe(name, state, spec)
    facts = _FINDERS[name](state, spec) if name in _FINDERS else {}
    for getter, counter in _LIMITS.items():
        if hasattr(each, getter):
            limit = getattr(each, getter)(state, spec)
            facts = {'used': getattr(state, counter), 'limit': limit}
    return dataclasses.replace(refusal, facts=facts)


def _anti_affinity(state: Any, spec: Any) -> _Facts:
    group = spec.instance_group
    return {
        'members': len(set(group.members).intersection(state.instances)),
        'limit': spread.host_limit(
            group.policy, (group.rules or {}).get('max_server_per_host')
        ),
    }


def _affinity(state: Any, spec: Any) -> _Facts:
    return {'group_hosts': sorted(set(spec.instance_group.hosts))}


def _numa(state: Any, spec: Any) -> _Facts:
    wanted = spec.numa_topology.cells if spec.numa_topology else []
    cells = state.numa_topology.cells if state.numa_topology else []
    facts: _Facts = {'guest_cells': len(wanted)}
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
            sum(
                p.free_kb for p in cell.mempages if numa_fit.is_huge(p.size_kb)
            )
            // 1024
            for cell in cells
        ]
    if wanted and (policy := wanted[0].cpu_thread_policy):
        facts['thread_policy'] = policy
    return facts


def _pci(state: Any, spec: Any) -> _Facts:
    return {
        'wanted': [
            f'{request.alias_name or "port"}:{request.count}'
            for request in spec.pci_requests.requests
        ],
        'free': [
            f'{pool["vendor_id"]}/{pool["product_id"]}:{pool["count"]}'
            for pool in (state.pci_stats.pools if state.pci_stats else ())
        ],
    }


def _image(state: Any, spec: Any) -> _Facts:
    names = (
        'hw_architecture',
        'img_hv_type',
        'hw_vm_mode',
        'img_hv_requested_version',
    )
    asked = spec.image.properties
    return {
        **{name: asked.get(name) for name in names if asked.get(name)},
        'supported': ['/'.join(s) for s in state.supported_instances],
        'hypervisor_version': state.hypervisor_version,
    }


def _extra_specs(scope: str) -> _Finder:
    return lambda state, spec: {
        key: value
        for key, value in spec.flavor.extra_specs.items()
        if key.startswith(f'{scope}:') or ':' not in key
    }


def _hint(name: str) -> _Finder:
    return lambda state, spec: {name: spec.scheduler_hints.get(name)}


def _allowed(state: Any, prefix: str) -> list[str]:
    metadata = filter_utils.aggregate_metadata_get_by_host(state)
    listed = (v for key, v in metadata.items() if key.startswith(prefix))
    return sorted(set().union(*listed))


def _tenants(state: Any, spec: Any) -> _Facts:
    allowed = _allowed(state, 'filter_tenant_id')
    return {'project': spec.project_id, 'allowed': allowed}


def _flavors(state: Any, spec: Any) -> _Facts:
    allowed = _allowed(state, 'instance_type')
    return {'flavor': spec.flavor.name, 'allowed': allowed}


_FINDERS: dict[str, _Finder] = {
    'AggregateInstanceExtraSpecsFilter': _extra_specs(
        'aggregate_instance_extra_specs'
    ),
    'AggregateMultiTenancyIsolation': _tenants,
    'AggregateTypeAffinityFilter': _flavors,
    'ComputeCapabilitiesFilter': _extra_specs('capabilities'),
    'DifferentHostFilter': _hint('different_host'),
    'FastNUMATopologyFilter': _numa,
    'ImagePropertiesFilter': _image,
    'NUMATopologyFilter': _numa,
    'PciPassthroughFilter': _pci,
    'SameHostFilter': _hint('same_host'),
    'ServerGroupAffinityFilter': _affinity,
    'ServerGroupAntiAffinityFilter': _anti_affinity,
}
