"""A virt driver that runs no guest, and reports hardware as libvirt's does."""

import time
from typing import Any

from nova import objects
import nova.conf
from nova.virt import fake
from nova.virt import hardware
import os_resource_classes as orc
import os_traits

from integration import layout

CONF = nova.conf.CONF
CELLS = 2
# Long enough for a test to step in.
LIVE_MIGRATION_SECONDS = 3


class Driver(fake.FakeDriverWithoutFakeNodes):
    capabilities = {**fake.FakeDriver.capabilities, 'supports_pcpus': True}
    memory_mb = layout.MEMORY_MB
    local_gb = 1000

    def __init__(self, virtapi: Any, read_only: bool = False) -> None:
        self.hardware = layout.HOSTS[CONF.host]
        if self.hardware.legacy:
            self.shared = self.dedicated = hardware.get_vcpu_pin_set()
        else:
            self.shared = hardware.get_cpu_shared_set()
            self.dedicated = hardware.get_cpu_dedicated_set()
        self.vcpus = len(self.shared)
        super().__init__(virtapi, read_only)

    def get_host_ip_addr(self) -> str:
        return CONF.my_ip

    def get_available_resource(self, nodename: str) -> dict[str, Any]:
        resources = super().get_available_resource(nodename)
        cells = [self._cell(number) for number in range(CELLS)]
        resources['numa_topology'] = objects.NUMATopology(
            cells=cells
        )._to_json()
        # Nova's fake reports 0, as if other hosts had filled a shared disk.
        resources['disk_available_least'] = (
            resources['local_gb'] - resources['local_gb_used']
        )
        return resources

    def _cell(self, number: int) -> Any:
        cpus = [n for n in range(layout.CPUS) if n // 2 % CELLS == number]
        threads = self.hardware.threads
        cores = [
            set(cpus[n : n + threads]) for n in range(0, len(cpus), threads)
        ]
        memory_mb = self.memory_mb // CELLS
        return objects.NUMACell(
            id=number,
            socket=number,
            cpuset=self.shared & set(cpus),
            pcpuset=self.dedicated & set(cpus),
            siblings=cores,
            memory=memory_mb,
            mempages=[
                objects.NUMAPagesTopology(
                    size_kb=4, total=memory_mb * 256, used=0, reserved=0
                )
            ],
            cpu_usage=0,
            memory_usage=0,
            pinned_cpus=set(),
        )

    # With these two answers nova pins a guest anew on its destination.

    def check_can_live_migrate_destination(
        self, context: Any, instance: Any, *args: Any
    ) -> Any:
        data = super().check_can_live_migrate_destination(
            context, instance, *args
        )
        if instance.numa_topology:
            data.dst_supports_numa_live_migration = True
        return data

    def check_can_live_migrate_source(
        self, context: Any, instance: Any, data: Any, *args: Any
    ) -> Any:
        if instance.numa_topology:
            data.src_supports_numa_live_migration = True
        return data

    def live_migration(self, *args: Any) -> None:
        time.sleep(LIVE_MIGRATION_SECONDS)
        super().live_migration(*args)

    def post_live_migration(
        self, context: Any, instance: Any, *args: Any
    ) -> None:
        self.destroy(context, instance, network_info=None)

    def update_provider_tree(
        self, provider_tree: Any, nodename: str, allocations: Any = None
    ) -> None:
        super().update_provider_tree(provider_tree, nodename, allocations)
        if not self.hardware.legacy:
            inventory = provider_tree.data(nodename).inventory
            inventory[orc.PCPU] = _inventory(len(self.dedicated))
            provider_tree.update_inventory(nodename, inventory)
        if self.hardware.threads > 1:
            provider_tree.add_traits(nodename, os_traits.HW_CPU_HYPERTHREADING)
        if self.hardware.vgpus:
            gpu = f'{nodename}_pci_0000_84_00_0'
            if not provider_tree.exists(gpu):
                provider_tree.new_child(gpu, nodename)
            provider_tree.update_inventory(
                gpu, {orc.VGPU: _inventory(self.hardware.vgpus)}
            )
            provider_tree.add_traits(gpu, os_traits.OWNER_NOVA)


def _inventory(total: int) -> dict[str, float]:
    return {
        'total': total,
        'reserved': 0,
        'min_unit': 1,
        'max_unit': total,
        'step_size': 1,
        'allocation_ratio': 1.0,
    }
