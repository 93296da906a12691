import dataclasses

import pytest

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import storage


def cloud_of(figures, **pools):
    """Hosts of 4000 GB, from what each uses and what it reports as free."""
    hosts = [
        model.Host(
            f'u{n}',
            f'h{n}',
            f'h{n}',
            8,
            8192,
            4000,
            disk_gb_used=used,
            disk_available_least_gb=free,
        )
        for n, (used, free) in enumerate(figures)
    ]
    disk = {'DISK_GB': model.Inventory(4000)}
    return index.Index(
        model.Cloud(
            hosts=tuple(hosts),
            providers=tuple(
                model.Provider(h.uuid, h.name, h.uuid, inventories=disk)
                for h in hosts
            ),
            aggregates=tuple(
                model.Aggregate(name, name, on, {'shared_disk_pool': name})
                for name, on in pools.items()
            ),
            other_allocations={
                h.name: {h.uuid: {'DISK_GB': h.disk_gb_used}} for h in hosts
            },
        )
    )


CEPH = [(1500, 3350), (1200, 3352), (300, 3349)]


@pytest.mark.parametrize(
    ('figures', 'expected'),
    [
        (CEPH, [('h0', 'h1', 'h2')]),
        ([*CEPH, (900, 3080)], [('h0', 'h1', 'h2')]),
        # NFS: each host also takes off what its own thin disks may grow by.
        ([(1000, 1300), (1000, 1500), (800, 1400)], [('h0', 'h1', 'h2')]),
        # Local disks: full, empty, and equally used.
        ([(1500, 2450), (1200, 2760), (300, 3680)], []),
        ([(0, 3950), (0, 3950)], []),
        ([(500, 3450), (500, 3450)], []),
        ([(1500, None), (300, None)], []),
    ],
)
def test_hosts_that_look_like_one_pool(figures, expected):
    found = storage.suspected_pools(cloud_of(figures))
    assert [pool.hosts for pool in found] == expected


def test_a_declared_pool_is_counted_once():
    cloud = cloud_of(CEPH, ceph=('h0', 'h1', 'h2'))
    assert storage.suspected_pools(cloud) == []
    assert storage.free_gb(cloud, 'ceph') == 1000


def test_no_disk_is_copied_or_lost_inside_a_pool():
    cloud = cloud_of(CEPH, ceph=('h0', 'h1'))
    source, inside, outside = cloud.hosts
    guest = model.Guest('g', 'g', model.Flavor('f', 1, 512, root_gb=20))
    assert storage.copied_gb(cloud, guest, source, inside) == 0
    assert storage.copied_gb(cloud, guest, source, outside) == 20
    assert not storage.loses_disk(cloud, guest, source, inside)
    assert storage.loses_disk(cloud, guest, source, outside)
    unsized = dataclasses.replace(guest, flavor=model.Flavor('f', 1, 512))
    assert storage.loses_disk(cloud, unsized, source, outside)
    on_volume = dataclasses.replace(guest, volume_backed=True)
    assert not storage.loses_disk(cloud, on_volume, source, outside)
