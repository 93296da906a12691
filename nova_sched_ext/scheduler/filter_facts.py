"""What nova's filters do not say: why they refuse, and what they read."""

from collections.abc import Callable
from typing import Any

import nova.conf
from nova.scheduler.filters import utils as filter_utils

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.model import Depends
from nova_sched_ext.policy import numa_fit
from nova_sched_ext.policy import spread

CONF = nova.conf.CONF


#: The capabilities of a host that do not change when guests come and go.
_FIXED_CAPABILITIES = ('cpu_info', 'hypervisor_', 'supported_instances')


def depends_on(cls: type) -> Depends:
    """The parts of a request that a filter or a prefilter reads."""
    declared = getattr(getattr(cls, 'rule', cls), 'depends_on', None)
    if isinstance(declared, Depends):
        return declared
    # Another package may give its filter the name of one of nova's.
    if cls.__module__.partition('.')[0] in ('nova', 'nova_sched_ext'):
        return _DEPENDS_ON.get(cls.__name__, Depends.ANYTHING)
    return Depends.ANYTHING


def describe(filter_name: str, state: Any, spec: Any) -> model.Refusal:
    """:param state: nova's HostState, as the filter saw it."""
    known = _FILTERS.get(filter_name)
    return known(state, spec) if known else model.Refusal(reasons.OTHER_FILTER)


def _service(state: Any, spec: Any) -> model.Refusal:
    disabled = state.service['disabled']
    code = 'host-disabled' if disabled else 'host-down'
    return model.Refusal(code, lasting=True)


def _by_setup(state: Any, spec: Any) -> model.Refusal:
    return model.Refusal(reasons.OTHER_FILTER, lasting=True)


def _anti_affinity(state: Any, spec: Any) -> model.Refusal:
    group = spec.instance_group
    return model.Refusal(
        reasons.ANTI_AFFINITY_FULL,
        {
            'members': len(set(group.members).intersection(state.instances)),
            'limit': spread.host_limit(
                group.policy, (group.rules or {}).get('max_server_per_host')
            ),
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
            sum(
                p.free_kb for p in cell.mempages if numa_fit.is_huge(p.size_kb)
            )
            // 1024
            for cell in cells
        ]
    if wanted and (policy := wanted[0].cpu_thread_policy):
        facts['thread_policy'] = policy
    return model.Refusal('numa-no-fit', facts, lasting=not cells)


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
        lasting=True,
    )


def _extra_specs(scope: str) -> Callable[[Any, Any], model.Refusal]:
    def refusal(state: Any, spec: Any) -> model.Refusal:
        asked = {
            key: value
            for key, value in spec.flavor.extra_specs.items()
            if key.startswith(f'{scope}:') or ':' not in key
        }
        # A capability can also be a figure that changes, like free_ram_mb.
        lasting = scope != 'capabilities' or all(
            name.startswith(_FIXED_CAPABILITIES) or not hasattr(state, name)
            for key in asked
            for name in key.removeprefix('capabilities:').split(':')[:1]
        )
        return model.Refusal('extra-specs-unmet', asked, lasting)

    return refusal


def _hint(name: str) -> Callable[[Any, Any], model.Refusal]:
    return lambda state, spec: model.Refusal(
        reasons.HINT_UNMET, {name: spec.scheduler_hints.get(name)}
    )


_INSTANCES = 'instance-limit', 'num_instances', 'max_instances_per_host'
_IO_OPS = 'io-limit', 'num_io_ops', 'max_io_ops_per_host'
_FILTERS: dict[str, Callable[[Any, Any], model.Refusal]] = {
    'AggregateImagePropertiesIsolation': _by_setup,
    'AggregateInstanceExtraSpecsFilter': _extra_specs(
        'aggregate_instance_extra_specs'
    ),
    'AggregateIoOpsFilter': _limit(*_IO_OPS, by_aggregate=True),
    'AggregateMultiTenancyIsolation': _by_setup,
    'AggregateNumInstancesFilter': _limit(*_INSTANCES, by_aggregate=True),
    'AggregateTypeAffinityFilter': _by_setup,
    'ComputeCapabilitiesFilter': _extra_specs('capabilities'),
    'ComputeFilter': _service,
    'DifferentHostFilter': _hint('different_host'),
    'FastNUMATopologyFilter': _numa,
    'ImagePropertiesFilter': _image,
    'IoOpsFilter': _limit(*_IO_OPS),
    'IsolatedHostsFilter': _by_setup,
    'NUMATopologyFilter': _numa,
    'NumInstancesFilter': _limit(*_INSTANCES),
    'PciPassthroughFilter': _pci,
    'SameHostFilter': _hint('same_host'),
    'ServerGroupAffinityFilter': _affinity,
    'ServerGroupAntiAffinityFilter': _anti_affinity,
    'SimpleCIDRAffinityFilter': _by_setup,
}
#: Nova's filters that compare a request with how a host is set up. They need
#: no allocation candidate, so they can judge a host that is full.
BY_SETUP = (
    'AggregateImagePropertiesIsolation',
    'AggregateInstanceExtraSpecsFilter',
    'AggregateMultiTenancyIsolation',
    'AggregateTypeAffinityFilter',
    'ComputeCapabilitiesFilter',
    'ImagePropertiesFilter',
    'IsolatedHostsFilter',
)
_DEPENDS_ON = {
    'AggregateImagePropertiesIsolation': Depends.IMAGE,
    'AggregateInstanceExtraSpecsFilter': Depends.FLAVOR,
    'AggregateIoOpsFilter': Depends.NOTHING,
    'AggregateMultiTenancyIsolation': Depends.PROJECT,
    'AggregateNumInstancesFilter': Depends.NOTHING,
    'AggregateTypeAffinityFilter': Depends.FLAVOR,
    'AllHostsFilter': Depends.NOTHING,
    'ComputeCapabilitiesFilter': Depends.FLAVOR,
    'ComputeFilter': Depends.NOTHING,
    'DifferentHostFilter': Depends.HINTS,
    'FastNUMATopologyFilter': Depends.FLAVOR | Depends.IMAGE,
    'ImagePropertiesFilter': Depends.IMAGE,
    'IoOpsFilter': Depends.NOTHING,
    'IsolatedHostsFilter': Depends.IMAGE,
    'JsonFilter': Depends.HINTS,
    'MetricsFilter': Depends.NOTHING,
    'NUMATopologyFilter': Depends.FLAVOR | Depends.IMAGE,
    'NumInstancesFilter': Depends.NOTHING,
    'PciPassthroughFilter': Depends.FLAVOR,
    'SameHostFilter': Depends.HINTS,
    'ServerGroupAffinityFilter': Depends.GROUP | Depends.GUEST,
    'ServerGroupAntiAffinityFilter': Depends.GROUP | Depends.GUEST,
    'SimpleCIDRAffinityFilter': Depends.HINTS,
}
