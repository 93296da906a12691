"""Which service made a device, and whether it lets its guest move live."""

from collections.abc import Iterator, Mapping
import json
import re
from typing import Any
import uuid

import os_resource_classes as orc
import os_traits
from oslo_utils import strutils

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.model import Owner
from nova_sched_ext.policy import ownership

PCI_ALIAS = 'pci_passthrough:alias'

_ADDRESS = re.compile(
    r'([0-9a-f]{4})[:_]([0-9a-f]{2})[:_]([0-9a-f]{2})[._]([0-7])$',
    re.IGNORECASE,
)
_MDEV_SUFFIX = re.compile(r'_pci_[0-9a-f]{4}_[0-9a-f]{2}_[0-9a-f]{2}_[0-7]')
_SEV_SUFFIX = re.compile(r'_amd_sev(_[a-z]+)?')
_QEMU_FOR_LIVE_MDEV = 8001000


def providers(cloud: index.Index) -> Iterator[model.Provider]:
    """The providers of devices, which ought to have an owner trait."""
    for tree in cloud.trees.values():
        for provider in tree:
            # Neutron's agents have providers with no inventory at all.
            if ownership.is_device_provider(index.facts_of(provider)) and any(
                map(ownership.is_device_class, provider.inventories)
            ):
                yield provider


def cyborg_uuid(name: str) -> str:
    """The UUID that Cyborg gives a provider, whatever the driver."""
    return str(uuid.uuid3(uuid.NAMESPACE_DNS, name))


def pci_address(provider: model.Provider) -> str | None:
    match = _ADDRESS.search(provider.name)
    return '{}:{}:{}.{}'.format(*match.groups()).lower() if match else None


def _suffix(cloud: index.Index, provider: model.Provider) -> str:
    """What follows the root's name; empty if the name starts otherwise."""
    root = cloud.providers.get(provider.root)
    if root and provider.name.startswith(root.name):
        return provider.name[len(root.name) :]
    return ''


def has_mdev_name(cloud: index.Index, provider: model.Provider) -> bool:
    return bool(_MDEV_SUFFIX.fullmatch(_suffix(cloud, provider)))


def evidence(
    cloud: index.Index, provider: model.Provider
) -> dict[Owner, list[str]]:
    """The signs of each owner. They are a proof if only one owner has any."""
    nova, cyborg = Owner.NOVA, Owner.CYBORG
    is_sev = orc.MEM_ENCRYPTION_CONTEXT in provider.inventories and (
        _SEV_SUFFIX.fullmatch(_suffix(cloud, provider))
    )
    managed = os_traits.COMPUTE_MANAGED_PCI_DEVICE
    found: dict[Owner, list[str]] = {}
    for owner, holds, text in (
        (cyborg, provider.listed_by_cyborg, "Cyborg's API lists it"),
        (
            cyborg,
            provider.uuid == cyborg_uuid(provider.name),
            "its UUID follows Cyborg's scheme",
        ),
        (nova, managed in provider.traits, f'it has {managed}'),
        (
            nova,
            has_mdev_name(cloud, provider),
            "it has the name of one of nova's mediated devices",
        ),
        (nova, is_sev, "it has the name of nova's memory encryption"),
    ):
        if holds:
            found.setdefault(owner, []).append(text)
    return found


def owner_of(cloud: index.Index, provider: model.Provider) -> Owner | None:
    """By the evidence, or else by its traits; None if neither settles it."""
    for owners in (
        list(evidence(cloud, provider)),
        ownership.owners(provider.traits),
    ):
        if len(owners) == 1:
            return owners[0]
    return None


def alias_names(spec: str) -> list[str]:
    """The names in a flavor's ``PCI_ALIAS``, such as ``gpu:2, nic:1``."""
    return [part.partition(':')[0].strip() for part in spec.split(',')]


def cold_alias(cloud: index.Index, guest: model.Guest) -> str | None:
    """The first of its PCI aliases that is not live_migratable.

    Nova reads the request that it stored when the guest got its devices.
    Today's alias stands in only where that request is unknown.
    """
    names = alias_names(guest.flavor.extra_specs.get(PCI_ALIAS, ''))
    aliases = guest.pci_aliases or {
        name: _is_live_migratable(cloud, name) for name in names if name
    }
    return next((name for name, live in aliases.items() if not live), None)


def too_old_for_mdev(
    cloud: index.Index, guest: model.Guest, host: model.Host
) -> bool:
    """Whether the guest has a vGPU that this host's QEMU cannot move live."""
    version = host.hypervisor_version
    if host.hypervisor_type != 'QEMU' or version >= _QEMU_FOR_LIVE_MDEV:
        return False
    # A file written by hand may simply have left the version at its default.
    if cloud.is_written_by_hand and version == model.Host.hypervisor_version:
        return False
    providers = map(cloud.providers.get, guest.allocations)
    return any(p and has_mdev_name(cloud, p) for p in providers)


def _is_live_migratable(cloud: index.Index, alias: str) -> bool:
    known: list[Mapping[str, Any]] = cloud.option('pci', 'alias', [], _aliases)
    marks = [
        strutils.bool_from_string(each.get('live_migratable'))
        for each in known
        if str(each.get('name')).strip() == alias
    ]
    return bool(marks) and all(marks)


def _aliases(value: Any) -> list[Mapping[str, Any]]:
    return [
        dict(json.loads(each) if isinstance(each, str) else each)
        for each in (value if isinstance(value, list | tuple) else [value])
    ]
