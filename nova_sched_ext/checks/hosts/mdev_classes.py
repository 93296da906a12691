"""The resource classes of nova's mediated devices, and changes to them."""

import collections
from collections.abc import Iterator, Mapping, Sequence

import os_resource_classes as orc

from nova_sched_ext.checks import base
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.model import Owner
from nova_sched_ext.policy import ownership

MDEV_CLASS_SHARED = base.Problem(
    'mdev-class-shared',
    base.FAILURE,
    'host',
    "Leave the host's devices to one service, or give nova's a class of "
    'their own: create flavors that ask for a CUSTOM_* class, resize or move '
    "the host's vGPU guests away, and only then set mdev_class in "
    '[mdev_<type>]. Guests of the old flavors cannot use the host afterwards. '
    'See "Giving nova\'s vGPUs their own class" in the manual.',
)
MDEV_CLASS_UNUSED = base.Problem(
    'mdev-class-unused',
    base.WARNING,
    'host',
    'Create a flavor with resources:CLASS=1, and resize the vGPU guests of '
    'the old class to it.',
)
MDEV_CLASS_STRANDED = base.Problem(
    'mdev-class-stranded',
    base.WARNING,
    'server',
    'Resize the server to a flavor that asks for the new class, before the '
    'last host of the old class changes. A shelved server must be unshelved '
    'first, on a host that has the old class.',
)


def shared(
    host: str,
    tree: Sequence[model.Provider],
    owners: Mapping[str, Owner | None],
) -> Iterator[base.Finding]:
    # The scheduler may guess at an owner, but a failure needs proof.
    proved = {p.uuid: index.facts_of(p) for p in tree if owners.get(p.uuid)}
    for name in sorted(ownership.shared_mdev_classes(proved, owners)):
        yield MDEV_CLASS_SHARED.at(
            host,
            f"Nova's mediated devices and Cyborg's both use {name}. The "
            "libvirt driver takes a device profile's allocation for its own, "
            'and the spawn fails.',
            resource_class=name,
        )


def changed(
    cloud: index.Index, owners: Mapping[str, Owner | None]
) -> Iterator[base.Finding]:
    """What a new ``mdev_class`` on some hosts has left behind."""
    hosts_with = collections.defaultdict[str, set[str]](set)
    for host in cloud.hosts:
        for provider in cloud.trees.get(host.uuid, ()):
            is_novas = owners.get(provider.uuid) is Owner.NOVA
            if is_novas and devices.has_mdev_name(cloud, provider):
                for name in provider.inventories:
                    hosts_with[name].add(host.name)
    custom = sorted(hosts_with.keys() - {orc.VGPU})
    # A host in a cell that is down might have any class.
    if not custom or cloud.lacks('cell'):
        return

    asked = {g.uuid: _classes(g.flavor) for g in cloud.cloud.guests}
    wanted = set[str]().union(
        *asked.values(), *map(_classes, cloud.cloud.flavors)
    )
    old = [f.name for f in cloud.cloud.flavors if orc.VGPU in _classes(f)]
    instead = f' VGPU is asked for by {base.first_few(old)}.' if old else ''
    for name in custom:
        for host_name in () if name in wanted else sorted(hosts_with[name]):
            yield MDEV_CLASS_UNUSED.at(
                host_name,
                f"Nova's mediated devices have the class {name}, which no "
                f'flavor asks for.{instead}',
                resource_class=name,
            )
    for guest in cloud.cloud.guests:
        can_move = guest.host or guest.vm_state == 'shelved_offloaded'
        if (
            orc.VGPU in asked[guest.uuid]
            and can_move
            and not hosts_with[orc.VGPU] - {guest.host}
            and not guest.migration
        ):
            yield MDEV_CLASS_STRANDED.at(
                guest.uuid,
                f'Its flavor {guest.flavor.name} asks for VGPU, and on every '
                f"other host nova's devices have {' or '.join(custom)}, so "
                'it cannot be migrated, evacuated or unshelved there.',
                resource_class=orc.VGPU,
                offered=custom,
            )


def _classes(flavor: model.Flavor) -> set[str]:
    return {
        name
        for name, amount in guests.requested(flavor.extra_specs, 'resources')
        if amount.strip() != '0'
    }
