"""Nova's objects as its databases store them, in JSON.

Nova's own classes take a millisecond for each, and write old formats back to
the database as they load them.
"""

from collections.abc import Mapping
import json
from typing import Any

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.analysis import ports as port_facts

_DATA = 'nova_object.data'


def _fields(stored: Any) -> Mapping[str, Any]:
    fields: Mapping[str, Any] = stored.get(_DATA, stored) if stored else {}
    return fields


def load(text: str | None) -> Mapping[str, Any]:
    return _fields(json.loads(text) if text else None)


def _cpus(values: Any) -> frozenset[int]:
    return frozenset(values or ())


def host_cells(text: str | None) -> tuple[model.HostCell, ...]:
    return tuple(_host_cell(_fields(c)) for c in load(text).get('cells', ()))


def _host_cell(cell: Mapping[str, Any]) -> model.HostCell:
    network = _fields(cell.get('network_metadata'))
    return model.HostCell(
        id=cell['id'],
        cpuset=_cpus(cell['cpuset']),
        # Computes from before the new CPU sets have no such field.
        pcpuset=_cpus(cell.get('pcpuset', cell['cpuset'])),
        siblings=tuple(map(_cpus, cell.get('siblings') or ())),
        memory_mb=cell['memory'],
        pinned_cpus=_cpus(cell.get('pinned_cpus')),
        cpu_usage=cell.get('cpu_usage') or 0,
        memory_usage_mb=cell.get('memory_usage') or 0,
        pages=tuple(
            model.Pages(
                size_kb=pages['size_kb'],
                total=pages['total'],
                used=pages.get('used') or 0,
                reserved=pages.get('reserved') or 0,
            )
            for pages in map(_fields, cell.get('mempages') or ())
        ),
        socket=cell.get('socket'),
        physnets=frozenset(network.get('physnets') or ()),
        tunneled=bool(network.get('tunneled')),
    )


def pci_pools(text: str | None) -> tuple[model.PCIPool, ...]:
    return tuple(
        model.PCIPool(
            vendor_id=pool['vendor_id'],
            product_id=pool['product_id'],
            count=pool['count'],
            numa_node=pool.get('numa_node'),
            tags=redact.pairs(pool.get('tags') or {}),
        )
        for pool in map(_fields, load(text).get('objects', ()))
    )


def guest_cells(text: str | None) -> tuple[model.GuestCell, ...]:
    return _guest_cells(load(text))


def _guest_cells(topology: Mapping[str, Any]) -> tuple[model.GuestCell, ...]:
    return tuple(_guest_cell(_fields(c)) for c in topology.get('cells', ()))


def moving_cells(
    context: str | None, migration_id: int, which: str
) -> tuple[model.GuestCell, ...]:
    """The ``old`` or the ``new`` NUMA nodes in a migration context."""
    fields = load(context)
    # Until the destination has claimed, the context is an earlier move's.
    if fields.get('migration_id') != migration_id:
        return ()
    return _guest_cells(_fields(fields.get(f'{which}_numa_topology')))


def _guest_cell(cell: Mapping[str, Any]) -> model.GuestCell:
    pinning = {
        int(vcpu): cpu
        for vcpu, cpu in (cell.get('cpu_pinning_raw') or {}).items()
    }
    return model.GuestCell(
        id=cell['id'],
        memory_mb=cell['memory'],
        # Before Victoria, cpuset held the pinned vCPUs too.
        floating_vcpus=_cpus(cell.get('cpuset')).difference(pinning),
        pinning=pinning,
        reserved_cpus=_cpus(cell.get('cpuset_reserved')),
        pagesize_kb=cell.get('pagesize'),
        thread_policy=cell.get('cpu_thread_policy'),
    )


def guest_cpu(text: str | None) -> model.GuestCPU | None:
    if not (fields := load(text)):
        return None
    if not fields.get('model'):
        # A live move then goes by the CPU of the guest's host alone.
        return model.GuestCPU()
    features = map(_fields, fields.get('features') or ())
    return model.GuestCPU(
        fields['model'],
        frozenset(f['name'] for f in features if f.get('policy') == 'require'),
    )


def pci_aliases(text: str | None) -> dict[str, bool]:
    """Whether each alias was live_migratable when its request was stored."""
    aliases: dict[str, bool] = {}
    for request in json.loads(text or '[]') or ():
        # A request without an alias belongs to a port.
        if name := request.get('alias_name'):
            specs = request.get('spec')
            aliases[name] = (
                aliases.get(name, True)
                and specs is not None
                and all(s.get('live_migratable') == 'true' for s in specs)
            )
    return aliases


def port_policies(text: str | None) -> dict[str, str | None]:
    """The NUMA policy of each port that takes a PCI device, by its ID."""
    return {
        request.get('requester_id') or request.get('request_id'): request.get(
            'numa_policy'
        )
        for request in json.loads(text or '[]') or ()
        if not request.get('alias_name')
    }


def ports(
    network_info: str | None,
    policies: Mapping[str, str | None],
    segments: Mapping[tuple[str, str], str] | None,
) -> tuple[model.Port, ...] | None:
    """From nova's cache of a guest's ports.

    :param policies: as ``port_policies`` gives them.
    :param segments: by network and CIDR; None if they are not known.
    """
    if network_info is None:
        return None
    found = []
    for vif in json.loads(network_info or '[]'):
        network = vif.get('network') or {}
        on = (
            (segments or {}).get((network['id'], subnet['cidr']))
            for subnet in network.get('subnets') or ()
            if subnet.get('ips')
        )
        found.append(
            port_facts.described(
                vif.get('vnic_type') or 'normal',
                (network.get('meta') or {}).get('physical_network'),
                vif.get('profile'),
                policies.get(vif.get('id', '')),
                segment=next(filter(None, on), None),
                assumed=segments is None,
            )
        )
    # Nova's cache can lose ports. More PCI requests than ports prove that.
    with_device = sum(p.vnic_type in port_facts.PCI_TYPES for p in found)
    return tuple(found) if with_device >= len(policies) else None


def metrics(text: str | None) -> dict[str, int] | None:
    if text is None:
        return None
    # Nova stores a percentage as a fraction.
    return {
        each['name']: round(each['value'] * 100)
        if each['name'].endswith('.percent')
        else int(each['value'])
        for each in json.loads(text or '[]')
        if 'value' in each
    }


def image(spec: Mapping[str, Any]) -> tuple[model.Image, Mapping[str, Any]]:
    """The image of a request spec, and its properties."""
    fields = _fields(spec.get('image'))
    found = model.Image(
        fields.get('id'),
        fields.get('disk_format'),
        min_ram_mb=fields.get('min_ram'),
    )
    return found, _fields(fields.get('properties'))


def flavor(
    fields: Mapping[Any, Any], specs: Mapping[str, Any]
) -> model.Flavor:
    """From an object's fields or a row of the flavors table."""
    return model.Flavor(
        name=redact.text(fields.get('name') or ''),
        vcpus=fields['vcpus'],
        memory_mb=fields['memory_mb'],
        root_gb=fields.get('root_gb') or 0,
        ephemeral_gb=fields.get('ephemeral_gb') or 0,
        swap_mb=fields.get('swap') or 0,
        flavorid=fields.get('flavorid'),
        extra_specs=redact.pairs(specs),
    )


def guest_flavor(text: str | None, which: str = 'cur') -> model.Flavor | None:
    """A guest's ``cur``, ``old`` or ``new`` flavor."""
    fields = _fields(load(text).get(which))
    return flavor(fields, fields.get('extra_specs') or {}) if fields else None
