"""How full hosts are."""

from collections.abc import Iterable, Iterator, Mapping

import os_resource_classes as orc

from nova_sched_ext import conf
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.model import Refusal
from nova_sched_ext.policy import load as policy
from nova_sched_ext.policy import multipliers
from nova_sched_ext.policy import overcommit

#: Hosts whose loads are within this many points of each other are even.
WITHIN = 10.0
CLASSES = (orc.VCPU, orc.PCPU, orc.MEMORY_MB, orc.DISK_GB)

#: A zone and a cell. No guest is moved from one pool to another.
Pool = tuple[str, str]


def shares(
    cloud: index.Index,
    host: model.Host,
    change: Mapping[str, int] | None = None,
    pinning: bool = False,
) -> dict[str, float]:
    """The percentage in use of each of a host's own resources.

    :param change: amounts to add to the usage.
    :param pinning: whether the change brings a pinned guest.
    """
    change = change or {}
    pools = {
        name: (
            100 * (cloud.usage[host.uuid, name] + change.get(name, 0)),
            index.capacity(inventory),
        )
        for name in CLASSES
        if (inventory := cloud.inventory(host.uuid, name))
    }
    cells = host.numa_cells
    pins = pinning or any(cell.pinned_cpus for cell in cells)
    return policy.shares(pools, cells if pins else ())


def load(cloud: index.Index, host: model.Host) -> float:
    """The percentage in use of its fullest resource."""
    return max(shares(cloud, host).values(), default=0.0)


def spread(cloud: index.Index, hosts: Iterable[model.Host]) -> float:
    """The points between the fullest host and the emptiest."""
    loads = [load(cloud, host) for host in hosts]
    return max(loads) - min(loads) if loads else 0.0


def is_kept_for_devices(cloud: index.Index, host: model.Host) -> bool:
    """Whether the scheduler keeps plain guests off it while it can."""
    free = any(pool.count for pool in host.pci_pools) or any(
        policy.has_free_device(
            index.facts_of(provider),
            (
                n
                for n in provider.inventories
                if cloud.free(provider.uuid, n) > 0
            ),
        )
        for provider in cloud.trees.get(host.uuid, ())
        if provider.parent
    )
    return free and policy.protects_devices(
        cloud.metadata_of(host.name), cloud.settings.protect_device_hosts
    )


def option_of(multiplier: str) -> tuple[str, str]:
    """The section and the name of the option behind a multiplier of nova's."""
    if multiplier == multipliers.METRICS:
        return 'metrics', 'weight_multiplier'
    return 'filter_scheduler', multiplier


@index.cached
def configured(cloud: index.Index) -> multipliers.Configured:
    """The multipliers in the cloud's options, without ``weight_classes``."""
    return multipliers.Configured(
        load=cloud.option(conf.GROUP, multipliers.LOAD, None, float),
        nova={
            name: cloud.option(*option_of(name), default, float)
            for name, default in multipliers.NOVA_DEFAULTS.items()
        },
        has_metrics=bool(cloud.listed('metrics', 'weight_setting')),
    )


def packs(cloud: index.Index, host: model.Host) -> bool:
    """Whether the scheduler fills the host up instead of spreading guests."""
    metadata = cloud.metadata_of(host.name)
    return multipliers.load_in_force(configured(cloud), metadata) < 0


def pool_of(cloud: index.Index, host: model.Host) -> Pool:
    return cloud.zone_of(host.name), host.cell


def pools(cloud: index.Index) -> dict[Pool, list[model.Host]]:
    """The hypervisors that are in service."""
    found: dict[Pool, list[model.Host]] = {}
    for host in cloud.hypervisors:
        if host.up and not host.disabled and host.uuid in cloud.providers:
            found.setdefault(pool_of(cloud, host), []).append(host)
    return found


def over_ratio(cloud: index.Index, host: model.Host) -> Iterator[Refusal]:
    """The aggregate ratios that a host is over."""
    for name, ratio in sorted(cloud.ratios_of(host).items()):
        inventory = cloud.inventory(host.uuid, name)
        if inventory and (
            refusal := overcommit.judge_ratio(
                name,
                used=cloud.usage[host.uuid, name],
                wanted=0,
                usable=inventory.total - inventory.reserved,
                ratio=ratio,
            )
        ):
            yield refusal
