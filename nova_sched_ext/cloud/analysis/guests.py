"""What a guest asks for and takes, read from what nova stored."""

from collections.abc import Hashable, Iterator, Mapping
import re

from nova_sched_ext.cloud import model
from nova_sched_ext.policy import ownership
from nova_sched_ext.policy import smt

_GROUPED_KEY = re.compile(r'(resources|trait)[a-zA-Z0-9_-]{0,64}:(.+)')
# Only a flavor or an image with such a key can give a guest NUMA nodes.
_NUMA_KEY = re.compile(
    r'hw[:_](numa_|cpu_|mem_|pmem|emulator_)|resources[\w-]*:PCPU'
)
_MOVING_TASK = re.compile(r'migrat|resize|rebuild|shelv|delet')


def requested(
    specs: Mapping[str, str], what: str
) -> Iterator[tuple[str, str]]:
    """Names and values of the ``resources`` or ``trait`` keys of any group."""
    for key, value in specs.items():
        match = _GROUPED_KEY.fullmatch(key)
        if match and match[1] == what:
            yield match[2], value


def traits(guest: model.Guest) -> dict[str, str]:
    """``required`` or ``forbidden``, by trait."""
    return {
        # Nova ignores a trait that an image forbids.
        **{
            name: value
            for name, value in requested(guest.image_properties, 'trait')
            if value == 'required'
        },
        **dict(requested(guest.flavor.extra_specs, 'trait')),
    }


def smt_by_trait(asked: Mapping[str, str], smt_trait: str) -> str | None:
    """The thread policy that an explicit SMT trait amounts to."""
    for name in (smt.ALIAS, smt.STANDARD_TRAIT, smt_trait):
        if name in asked:
            return {'required': 'require', 'forbidden': 'isolate'}.get(
                asked[name]
            )
    return None


def thread_policy(guest: model.Guest) -> str | None:
    if not is_pinned(guest):
        return None
    return (
        guest.numa_cells[0].thread_policy
        or guest.flavor.extra_specs.get('hw:cpu_thread_policy')
        or guest.image_properties.get('hw_cpu_thread_policy')
    )


def in_flux(guest: model.Guest) -> bool:
    """Whether its host, pins and allocations may not agree just now."""
    return guest.vm_state == 'building' or bool(
        guest.task_state and _MOVING_TASK.search(guest.task_state)
    )


def why_busy(guest: model.Guest) -> str | None:
    """Why a guest must be left alone, if it must."""
    if guest.vm_state == 'building':
        return 'it is building'
    if guest.migration:
        move = guest.migration
        return f'it is moving ({move.kind} {move.uuid} is {move.status})'
    if guest.vm_state == 'resized':
        return 'it is moving (a resize awaits confirmation)'
    if guest.task_state:
        return f'its task state is {guest.task_state}'
    return None


def is_pinned(guest: model.Guest) -> bool:
    return any(cell.pinning for cell in guest.numa_cells)


def may_have_cells(guest: model.Guest) -> bool:
    """Whether it may have NUMA nodes, which a volume's image can ask for."""
    keys = (*guest.flavor.extra_specs, *guest.image_properties)
    return guest.volume_backed or any(map(_NUMA_KEY.match, keys))


def asks_for_pages(guest: model.Guest) -> bool:
    return (
        'hw:mem_page_size' in guest.flavor.extra_specs
        or 'hw_mem_page_size' in guest.image_properties
    )


def has_devices(guest: model.Guest) -> bool:
    specs = guest.flavor.extra_specs
    return 'pci_passthrough:alias' in specs or any(
        ownership.is_device_class(name)
        for amounts in guest.allocations.values()
        for name in amounts
    )


def floating_vcpus(guest: model.Guest) -> int:
    if not guest.numa_cells:
        return guest.flavor.vcpus
    return sum(len(cell.floating_vcpus) for cell in guest.numa_cells)


def whole_cores(cpus: frozenset[int], host: model.Host) -> frozenset[int]:
    return cpus.union(
        *(
            core
            for cell in host.numa_cells
            for core in cell.siblings
            if core & cpus
        )
    )


def cpus_taken(guest: model.Guest, host: model.Host) -> frozenset[int]:
    """The host CPUs that the compute keeps for this guest alone."""
    cpus = frozenset(
        cpu
        for cell in guest.numa_cells
        for cpu in (*cell.pinning.values(), *cell.reserved_cpus)
    )
    if thread_policy(guest) == 'isolate':
        return whole_cores(cpus, host)
    return cpus


def needs(guest: model.Guest) -> Hashable:
    """A key that is equal for guests that need the same hardware."""
    flavor = guest.flavor
    return (
        flavor.name,
        flavor.flavorid,
        flavor.vcpus,
        flavor.memory_mb,
        flavor.root_gb,
        flavor.ephemeral_gb,
        flavor.swap_mb,
        frozenset(flavor.extra_specs.items()),
        frozenset(guest.image_properties.items()),
        guest.volume_backed,
        guest.image.id,
        guest.image.disk_format,
        guest.port_requests,
        _ports_that_matter(guest),
    )


def _ports_that_matter(guest: model.Guest) -> Hashable:
    """A plain port bears on scheduling only through a guest's NUMA nodes."""
    return tuple(
        (port.vnic_type, port.physnet, port.trusted, port.numa_policy)
        for port in guest.ports or ()
        if guest.numa_cells or port.vnic_type != 'normal'
    )


def holdings(guest: model.Guest) -> Iterator[model.Allocations]:
    """Its own allocations, and those of its migration."""
    yield guest.allocations
    if guest.migration:
        yield guest.migration.allocations
