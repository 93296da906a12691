"""What nova calls the fields of a host that it stores unchanged."""

from typing import NamedTuple

#: A host's fields that hold an allocation ratio, and the class of each.
RATIOS = {
    'cpu_allocation_ratio': 'VCPU',
    'ram_allocation_ratio': 'MEMORY_MB',
    'disk_allocation_ratio': 'DISK_GB',
}


class Column(NamedTuple):
    """What nova calls a field of a host."""

    #: In the table ``compute_nodes``.
    name: str
    #: The attribute of the scheduler's HostState, if it has one.
    attribute: str | None = None
    #: Whether the API's list of hypervisors shows it, under ``name``.
    in_api: bool = True


#: Both readers, the evaluator and the simulator copy these fields of a host.
COLUMNS = {
    'node': Column('hypervisor_hostname', 'hypervisor_hostname'),
    'vcpus': Column('vcpus', 'vcpus_total'),
    'vcpus_used': Column('vcpus_used', 'vcpus_used'),
    'memory_mb': Column('memory_mb', 'total_usable_ram_mb'),
    'memory_mb_used': Column('memory_mb_used'),
    'disk_gb': Column('local_gb', 'total_usable_disk_gb'),
    'disk_gb_used': Column('local_gb_used'),
    'disk_available_least_gb': Column('disk_available_least'),
    **{
        name: Column(name, name)
        for name in (
            'cpu_info',
            'host_ip',
            'hypervisor_type',
            'hypervisor_version',
        )
    },
    **{name: Column(name, name, in_api=False) for name in RATIOS},
}
