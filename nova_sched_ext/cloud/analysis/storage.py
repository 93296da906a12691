"""Guests' disks, and the hosts that keep them in one pool.

With Ceph or NFS every host reports the whole pool as its own ``DISK_GB``, and
nothing in nova says that it is shared. The operator says so, with the
aggregate metadata ``shared_disk_pool``.
"""

import collections
from collections.abc import Iterator, Sequence
import dataclasses
import itertools
import shlex

import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import wording

# Hosts measure a pool at different moments, so their figures differ a little.
_SAME_FREE_SPACE = 0.005
# An operating system and its image cache may take this much of a local disk.
_OWN_USE_GB = 100


def local_gb(guest: model.Guest) -> int:
    """The size of the disks that nova itself keeps for a guest."""
    flavor = guest.flavor
    root_gb = 0 if guest.volume_backed else flavor.root_gb
    return root_gb + flavor.ephemeral_gb + -(-flavor.swap_mb // 1024)


def is_shared(
    cloud: index.Index, source: model.Host, destination: model.Host
) -> bool:
    """Whether both hosts are known to keep their disks in the same place."""
    pool = cloud.disk_pool_of(source.name)
    if pool and pool == cloud.disk_pool_of(destination.name):
        return True
    return bool(cloud.sharing) and not _disk_providers(
        cloud, source
    ).isdisjoint(_disk_providers(cloud, destination))


def is_local(cloud: index.Index, host: model.Host) -> bool:
    """Whether no other host is known to reach this one's disks."""
    return not (cloud.disk_pool_of(host.name) or _disk_providers(cloud, host))


def _disk_providers(cloud: index.Index, host: model.Host) -> set[str]:
    """The sharing providers that give the host its disk."""
    return {
        provider.uuid
        for provider in cloud.serving(host.uuid)
        if provider.root != host.uuid and orc.DISK_GB in provider.inventories
    }


def copied_gb(
    cloud: index.Index,
    guest: model.Guest,
    source: model.Host,
    destination: model.Host,
) -> int:
    """How much disk a live or a cold move copies."""
    return 0 if is_shared(cloud, source, destination) else local_gb(guest)


def loses_disk(
    cloud: index.Index,
    guest: model.Guest,
    source: model.Host,
    destination: model.Host,
) -> bool:
    """Whether an evacuation erases data. Swap does not count."""
    # A root disk of 0 GB is as large as the image, and is still on the host.
    has_data = not guest.volume_backed or guest.flavor.ephemeral_gb > 0
    return has_data and not is_shared(cloud, source, destination)


def free_gb(cloud: index.Index, pool: str) -> int:
    """What a declared pool has left, counted once. It may be below 0."""
    hosts = cloud.disk_pools[pool]
    sizes = (cloud.inventory(host.uuid, orc.DISK_GB) for host in hosts)
    # Each host reports the same pool, so the strictest of them decides.
    size = min((index.capacity(each) for each in sizes if each), default=0)
    return size - sum(cloud.usage[host.uuid, orc.DISK_GB] for host in hosts)


@dataclasses.dataclass(frozen=True)
class SuspectedPool:
    """Hosts that seem to share a disk pool, though none is declared."""

    #: A name for it that no aggregate or pool has yet.
    name: str
    hosts: tuple[str, ...]
    size_gb: int

    @property
    def sentence(self) -> str:
        listed = wording.first_few(self.hosts)
        return (
            f'The hosts {listed} seem to share one disk pool of '
            f'{self.size_gb:,} GB, such as Ceph or NFS. Without the aggregate '
            f'metadata {index.DISK_POOL_KEY} it is counted once for each host.'
        )

    @property
    def command(self) -> str:
        """One shell line that declares the pool."""
        hosts = shlex.join(self.hosts)
        return (
            f'openstack aggregate create --property '
            f'{index.DISK_POOL_KEY}={self.name} {self.name} && '
            f'for host in {hosts}; do '
            f'openstack aggregate add host {self.name} "$host"; done'
        )


def suspected_pools(cloud: index.Index) -> list[SuspectedPool]:
    by_size = collections.defaultdict(list)
    for host in cloud.hypervisors:
        if (
            host.disk_available_least_gb is not None
            and cloud.inventory(host.uuid, orc.DISK_GB)
            and not cloud.disk_pool_of(host.name)
        ):
            by_size[host.disk_gb].append(host)
    taken = {a.name for a in cloud.cloud.aggregates}.union(cloud.disk_pools)
    names = (f'disk-pool-{number}' for number in itertools.count(1))
    return [
        SuspectedPool(
            next(name for name in names if name not in taken),
            tuple(sorted(host.name for host in hosts)),
            size_gb,
        )
        for size_gb, equals in sorted(by_size.items())
        for hosts in _sharing(equals)
        if len(hosts) > 1
    ]


def _sharing(hosts: Sequence[model.Host]) -> Iterator[list[model.Host]]:
    """The pools among hosts that report disks of one size.

    On a disk of its own, a host's free space falls as its own guests grow. In
    a pool it does not follow them (Ceph), or other hosts' guests take much of
    it (NFS).
    """
    used_gb = sum(host.disk_gb_used for host in hosts)
    crowded = [
        host
        for host in hosts
        if host.disk_gb - host.disk_gb_used - _free(host)
        > _OWN_USE_GB + (used_gb - host.disk_gb_used) / 2
    ]
    if len(crowded) == len(hosts) and used_gb:
        yield crowded
        return
    tolerance = hosts[0].disk_gb * _SAME_FREE_SPACE
    runs: list[list[model.Host]] = []
    for host in sorted(hosts, key=_free):
        if not runs or _free(host) - _free(runs[-1][-1]) > tolerance:
            runs.append([])
        runs[-1].append(host)
    for run in runs:
        used = [host.disk_gb_used for host in run]
        drift = _free(run[-1]) - _free(run[0])
        if max(used) - min(used) > _OWN_USE_GB + 2 * drift:
            yield run


def _free(host: model.Host) -> int:
    return host.disk_available_least_gb or 0
