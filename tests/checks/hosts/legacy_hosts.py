"""Seeded legacy hosts with guests in mid-move, and nova-compute's restart.

The restart is nova's own resource tracker and libvirt driver, over nova's
databases and real Placement. Only the hardware is made up.
"""

import dataclasses
import random
import types
from unittest import mock

from nova import context as nova_context
from nova import objects
from nova.compute import manager
from nova.compute import resource_tracker
import nova.conf
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.virt.libvirt import driver as libvirt_driver

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import expansion
from nova_sched_ext.evaluator.to_nova import convert
from tests import clouds
from tests.clouds import uuid_of

CONF = nova.conf.CONF
PEER = 'peer'
CPUS = 16
_SPECS = {
    'floating': {},
    'bound': {'hw:numa_nodes': '1'},
    'pinned': clouds.PINNED,
    'isolate': clouds.ISOLATE,
    'emulator': {**clouds.PINNED, 'hw:emulator_threads_policy': 'isolate'},
    'mixed': {'hw:cpu_policy': 'mixed', 'hw:cpu_dedicated_mask': '0'},
}
_MIXES = (
    ['pinned', 'pinned', 'isolate', 'emulator'],
    ['floating', 'bound'],
    list(_SPECS),
)
_MOVES = (None, None, None, 'left', 'leaving', 'came', 'coming', 'in-place')


def seeded(count, seed=0):
    hosts = [
        _Host(f'old{n}', random.Random(f'{seed}-{n}')) for n in range(count)
    ]
    peer = _expand(document.Hosts(PEER, cores=CPUS))
    return model.Cloud(
        hosts=(*peer.hosts, *(h.record() for h in hosts)),
        providers=(*peer.providers, *(h.root for h in hosts)),
        guests=tuple(guest for h in hosts for guest in h.guests),
        other_allocations={k: v for h in hosts for k, v in h.leaks.items()},
    )


def _expand(entry):
    return expansion.expand(document.Document(1, hosts=(entry,))).cloud


class _Host:
    def __init__(self, name, rng):
        self.name, self.rng = name, rng
        threads = rng.choice((1, 2))
        first = rng.choice((0, 0, 2))
        made = _expand(
            document.Hosts(
                name,
                cores=CPUS // threads,
                threads_per_core=threads,
                numa_nodes=rng.choice((1, 2)),
                vcpu_pin_set=frozenset(range(first, CPUS)) if first else None,
                cpu_allocation_ratio=rng.choice((1.5, 4.0)),
            )
        )
        (self.host,), (root,) = made.hosts, made.providers
        vcpu = dataclasses.replace(
            root.inventories['VCPU'], reserved=rng.choice((0, 0, 1, 2))
        )
        self.root = dataclasses.replace(
            root, inventories={**root.inventories, 'VCPU': vcpu}
        )
        self.pinned = set()
        self.room = (vcpu.total - vcpu.reserved) * vcpu.allocation_ratio - 2
        self.kinds = rng.choice(_MIXES)
        self.guests, self.leaks = [], {}
        for number in range(rng.randint(1, 5)):
            self._add(f'{name}-{number}', rng.choice(_MOVES))
        if rng.random() < 0.15:
            self.leaks[uuid_of(f'{name}-leak')] = {root.uuid: {'VCPU': 2}}

    def record(self):
        cells = tuple(
            dataclasses.replace(c, pinned_cpus=c.pcpuset & self.pinned)
            for c in self.host.numa_cells
        )
        return dataclasses.replace(self.host, numa_cells=cells)

    def _here(self):
        """A flavor, its cells and its allocation; None if there is no room."""
        kind, vcpus = self.rng.choice(self.kinds), self.rng.choice((2, 2, 4))
        cell = self.rng.choice(self.host.numa_cells)
        if kind == 'isolate':
            free = [min(c) for c in cell.siblings if not c & self.pinned]
        else:
            free = sorted(cell.pcpuset - self.pinned)
        self.rng.shuffle(free)
        if len(free) <= vcpus or vcpus > self.room:
            return None
        self.room -= vcpus
        flavor, cells = _shape(kind, vcpus, cell.id, free)
        for placed in cells:
            pins = {*placed.pinning.values(), *placed.reserved_cpus}
            self.pinned |= pins
            if kind == 'isolate':
                self.pinned.update(*(c for c in cell.siblings if c & pins))
        return (
            flavor,
            cells,
            {self.host.uuid: {'VCPU': vcpus, 'MEMORY_MB': 512}},
        )

    def _there(self):
        kind = self.rng.choice(('floating', 'pinned'))
        peer = _expand(document.Hosts(PEER, cores=CPUS)).hosts[0].uuid
        return *_shape(kind, 2, 0, [0, 1]), {peer: {'MEMORY_MB': 1}}

    def _add(self, name, move):
        source = PEER if move in ('came', 'coming') else self.name
        dest = PEER if move in ('left', 'leaving') else self.name
        old = self._here() if source == self.name else self._there()
        new = old
        if move and old:
            new = self._here() if dest == self.name else self._there()
            # A half that found no room leaves a guest that is not moving.
            if not new and source == self.name:
                move, new = None, old
        if not (old and new):
            return
        arrived = move not in ('leaving', 'coming')
        flavor, cells, _ = new if arrived else old
        host = dest if arrived else source
        guest = model.Guest(
            uuid_of(name),
            name,
            flavor,
            host=host,
            node=host,
            numa_cells=cells,
            allocations=new[2],
        )
        if move:
            guest = dataclasses.replace(
                guest,
                vm_state='resized' if arrived else 'active',
                task_state=None if arrived else 'resize_migrating',
                migration=model.Migration(
                    uuid_of(f'{name}-move'),
                    'resize',
                    'finished' if arrived else 'migrating',
                    source,
                    dest,
                    allocations=old[2],
                    source_cells=old[1],
                    dest_cells=new[1],
                    old_flavor=old[0],
                    new_flavor=new[0],
                ),
            )
        self.guests.append(guest)


def _shape(kind, vcpus, cell_id, free):
    flavor = model.Flavor(kind, vcpus, 512, extra_specs=_SPECS[kind])
    if kind == 'floating':
        return flavor, ()
    pinned = {'bound': 0, 'mixed': 1}.get(kind, vcpus)
    cell = model.GuestCell(
        cell_id,
        512,
        frozenset(range(pinned, vcpus)),
        dict(enumerate(free[:pinned])),
        frozenset(free[-1:] if kind == 'emulator' else ()),
    )
    return flavor, (cell,)


def store_moves(site):
    """Save each resize's context and flavors, as nova's claim does."""
    for guest in site.cloud.guests:
        move = guest.migration
        if not move:
            continue
        with _cell() as context:
            migration = objects.Migration.get_by_uuid(context, move.uuid)
            migration.old_instance_type_id = 1
            migration.new_instance_type_id = 2
            migration.save()
            instance = objects.Instance.get_by_uuid(
                context, guest.uuid, expected_attrs=['flavor']
            )
            instance.instance_type_id = 2 if move.status == 'finished' else 1
            topologies = {}
            for end, cells, flavor in (
                ('old', move.source_cells, move.old_flavor),
                ('new', move.dest_cells, move.new_flavor),
            ):
                shape = dataclasses.replace(
                    guest, numa_cells=cells, flavor=flavor
                )
                setattr(instance, f'{end}_flavor', convert.flavor(flavor))
                topologies[f'{end}_numa_topology'] = (
                    convert.guest_topology(shape) if cells else None
                )
            instance.migration_context = objects.MigrationContext(
                instance_uuid=guest.uuid,
                migration_id=migration.id,
                old_resources=None,
                new_resources=None,
                **topologies,
            )
            instance.save()


def _cell():
    context = nova_context.get_admin_context()
    (mapping,) = (
        cell
        for cell in objects.CellMappingList.get_all(context)
        if not cell.is_cell0()
    )
    return nova_context.target_cell(context, mapping)


def remove(site, uuid):
    """Take a guest, or a leaked allocation, off its hosts."""
    consumers = [uuid]
    with _cell() as context:
        for guest in site.cloud.guests:
            if guest.uuid == uuid:
                if move := guest.migration:
                    consumers.append(move.uuid)
                objects.Instance.get_by_uuid(context, uuid).destroy()
    for consumer in consumers:
        assert site.placement.delete(f'/allocations/{consumer}').ok


class _Driver(libvirt_driver.LibvirtDriver):
    static_traits = {}
    capabilities = {'supports_pcpus': True}
    _reserved_hugepages = {}

    def __init__(self, host):
        self._record = host
        threads = max(len(c) for n in host.numa_cells for c in n.siblings)
        nodes = len(host.numa_cells)
        topology = fakelibvirt.NUMATopology(
            nodes, 1, CPUS // nodes // threads, threads, host.memory_mb * 1024
        )
        self._host = types.SimpleNamespace(
            supports_amd_sev=False,
            get_online_cpus=lambda: set(range(CPUS)),
            get_memory_mb_total=lambda: host.memory_mb,
            get_capabilities=lambda: types.SimpleNamespace(
                host=types.SimpleNamespace(topology=topology)
            ),
        )

    def get_available_resource(self, nodename):
        return {
            'uuid': self._record.uuid,
            'vcpus': len(self._get_vcpu_available()),
            'memory_mb': self._record.memory_mb,
            'local_gb': self._record.disk_gb,
            'cpu_info': '{}',
            'hypervisor_hostname': nodename,
            'numa_topology': self._get_host_numa_topology()._to_json(),
            **dict.fromkeys(
                ('vcpus_used', 'memory_mb_used', 'local_gb_used'), 0
            ),
        }

    def _validate_pinning_configuration(self, instances):
        # Older nova has it in the compute manager.
        older = vars(manager.ComputeManager).get(
            '_validate_pinning_configuration'
        )
        if older:
            older(types.SimpleNamespace(driver=self), instances)
        else:
            super()._validate_pinning_configuration(instances)

    def node_is_available(self, nodename):
        return True

    def _has_numa_support(self):
        return True

    def _get_local_gb_info(self):
        return {'total': self._record.disk_gb}

    def _no_such_hardware(self, *args, **kwargs):
        pass

    _update_provider_tree_for_vgpu = _no_such_hardware
    _update_provider_tree_for_vpmems = _no_such_hardware
    _update_provider_tree_for_memory_encryption = _no_such_hardware


def restart(site, host, dedicated, shared):
    """Raises whatever nova-compute would."""
    nova.conf.neutron.register_dynamic_opts(CONF)
    # Only a service may reshape.
    site.placement._client.session.additional_headers['X-Roles'] = (
        'admin,service'
    )
    site.placement.clear_provider_cache(init=True)
    settings = {'cpu_dedicated_set': dedicated, 'cpu_shared_set': shared}
    for name, cpus in settings.items():
        CONF.set_override(name, cpus, 'compute')
    try:
        with (
            _cell() as context,
            # A compute knows one cell, and so names none.
            mock.patch.object(
                nova_context, 'get_admin_context', lambda **_: context
            ),
        ):
            driver = _Driver(host)
            driver._check_cpu_set_configuration()
            driver._validate_pinning_configuration(
                objects.InstanceList.get_by_host(
                    context, host.name, expected_attrs=['numa_topology']
                )
            )
            tracker = resource_tracker.ResourceTracker(
                host.name, driver, site.placement
            )
            tracker.service_ref = objects.Service.get_by_compute_host(
                context, host.name
            )
            tracker.update_available_resource(context, host.node, startup=True)
    finally:
        for name in settings:
            CONF.clear_override(name, 'compute')
