"""The devices that keep a guest from moving live."""

from collections.abc import Mapping
import json
from typing import Any

from oslo_utils import strutils

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import devices

_QEMU_FOR_LIVE_MDEV = 8001000


def cold_alias(cloud: index.Index, guest: model.Guest) -> str | None:
    """The first of its PCI aliases that is not live_migratable.

    Nova reads the request that it stored when the guest got its devices.
    Today's alias stands in only where that request is unknown.
    """
    requests = guest.flavor.extra_specs.get('pci_passthrough:alias', '')
    names = (each.partition(':')[0].strip() for each in requests.split(','))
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
    # The default of a file written by hand says nothing of its QEMU.
    if cloud.is_written_by_hand and version == model.Host.hypervisor_version:
        return False
    providers = map(cloud.providers.get, guest.allocations)
    return any(p and devices.has_mdev_name(cloud, p) for p in providers)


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
