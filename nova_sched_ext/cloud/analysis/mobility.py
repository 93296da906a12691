"""The moves that nova refuses whatever its scheduler says.

These are the checks of nova's API, its conductor and the libvirt driver.
The actions are ``live-migrate``, ``migrate``, ``resize`` and ``evacuate``.
"""

from collections.abc import Iterator, Mapping, Sequence
import json
from typing import Any

from oslo_utils import strutils

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.model import Refusal

#: By code.
SENTENCES = {
    'no-host': 'It has no host.',
    'guest-busy': 'It cannot move now: {cause}.',
    'guest-state': 'Nova does not {action} a guest that is {vm_state}.',
    'source-down': 'Its host {host} is down.',
    'node-renamed': 'Its node {node} no longer exists under that name.',
    'bare-metal': 'A bare-metal server cannot move.',
    'device-profile': 'Forbidden with a device profile.',
    'accelerated-port': 'Forbidden with a port that has a device profile.',
    'vtpm': 'Nova does not {action} a guest with this vTPM.',
    'memory-encryption': 'A guest with encrypted memory moves only cold.',
    'pci-alias': 'The PCI alias {alias} is not live_migratable.',
    'mdev-hypervisor': 'A vGPU moves live from QEMU 8.1; {host} is older.',
    'source-host': 'It is on {host} already.',
    'other-cell': 'The host {host} is in another cell, {cell}.',
    'other-hypervisor': 'The host {host} runs another hypervisor, {type}.',
    'older-hypervisor': 'The host {host} runs an older hypervisor.',
}

_VM_STATES = {
    'live-migrate': ('active', 'paused'),
    'migrate': ('active', 'stopped'),
    'resize': ('active', 'stopped'),
    'evacuate': ('active', 'stopped', 'error'),
}
_SERVICE_FOR_LIVE_VTPM = 72
_QEMU_FOR_LIVE_MDEV = 8001000


def why_not_movable(
    cloud: index.Index, guest: model.Guest, action: str
) -> Refusal | None:
    """Why nova refuses this move to every host, if it does.

    An evacuation is judged as if the guest's host had failed.
    """
    source = cloud.host_of(guest)
    if source is None:
        return Refusal('no-host')
    return next(_obstacles(cloud, guest, source, action), None)


def why_not_to(
    cloud: index.Index,
    guest: model.Guest,
    source: model.Host,
    destination: model.Host,
    action: str,
) -> Refusal | None:
    """Why nova refuses this destination for a guest that may move."""
    facts = {'host': destination.name}
    if destination.name == source.name and action != 'resize':
        return Refusal('source-host', facts)
    # Nova's default policy lets nobody move a guest between cells.
    if destination.cell != source.cell:
        return Refusal('other-cell', {**facts, 'cell': destination.cell})
    if action != 'live-migrate':
        return None
    if destination.hypervisor_type != source.hypervisor_type:
        kind = destination.hypervisor_type
        return Refusal('other-hypervisor', {**facts, 'type': kind})
    if (
        destination.hypervisor_version < source.hypervisor_version
        and not cloud.enabled(
            'workarounds', 'skip_hypervisor_version_check_on_lm'
        )
    ):
        return Refusal('older-hypervisor', facts)
    return _why_no_live_mdev(cloud, guest, destination)


def changes_page_size(
    guest: model.Guest, claimed: Sequence[model.GuestCell]
) -> bool:
    """Whether the destination refuses a live move that it fitted so.

    It settles "large" or "any" afresh, without regard to the guest's pages.
    """
    return any(
        now.pagesize_kb != then.pagesize_kb
        for now, then in zip(guest.numa_cells[:1], claimed, strict=False)
    )


def describe(refusal: Refusal) -> str:
    return SENTENCES[refusal.code].format_map(refusal.facts)


def _obstacles(
    cloud: index.Index, guest: model.Guest, source: model.Host, action: str
) -> Iterator[Refusal]:
    evacuating = action == 'evacuate'
    if source.hypervisor_type.lower() == 'ironic':
        yield Refusal('bare-metal')
    if guest.accelerated_ports:
        yield Refusal('accelerated-port')
    if not evacuating and guest.flavor.extra_specs.get(
        scenario.DEVICE_PROFILE
    ):
        yield Refusal('device-profile')
    # A task that was under way on a failed host holds up no evacuation.
    if (cause := guests.why_busy(guest)) and (
        guest.migration or not evacuating
    ):
        yield Refusal('guest-busy', {'cause': cause})
    if guest.vm_state not in _VM_STATES[action]:
        facts = {'action': action, 'vm_state': guest.vm_state}
        yield Refusal('guest-state', facts)
    if not evacuating and not source.up:
        yield Refusal('source-down', {'host': source.name})
    # The conductor looks the source up by the name that the guest has stored.
    if not evacuating and guest.node not in (None, source.node):
        yield Refusal('node-renamed', {'node': guest.node})
    if evacuating and any(_asked(guest, 'tpm_version')):
        yield Refusal('vtpm', {'action': action})
    if action == 'live-migrate':
        yield from _cold_only(cloud, guest, source)


def _cold_only(
    cloud: index.Index, guest: model.Guest, source: model.Host
) -> Iterator[Refusal]:
    specs = guest.flavor.extra_specs
    if any(_asked(guest, 'tpm_version')) and (
        specs.get('hw:tpm_secret_security') != 'host'
        or any(
            host.service_version < _SERVICE_FOR_LIVE_VTPM
            for host in cloud.hosts
            if host.cell == source.cell and host.service_version
        )
    ):
        yield Refusal('vtpm', {'action': 'live-migrate'})
    if any(map(strutils.bool_from_string, _asked(guest, 'mem_encryption'))):
        yield Refusal('memory-encryption')
    for request in specs.get('pci_passthrough:alias', '').split(','):
        name = request.partition(':')[0].strip()
        if name and not _is_live_migratable(cloud, name):
            yield Refusal('pci-alias', {'alias': name})
    if refusal := _why_no_live_mdev(cloud, guest, source):
        yield refusal


def _asked(guest: model.Guest, name: str) -> tuple[str | None, str | None]:
    """What the flavor and the image say of a ``hw`` property."""
    return (
        guest.flavor.extra_specs.get(f'hw:{name}'),
        guest.image_properties.get(f'hw_{name}'),
    )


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


def _why_no_live_mdev(
    cloud: index.Index, guest: model.Guest, host: model.Host
) -> Refusal | None:
    version = host.hypervisor_version
    by_hand = not (cloud.cloud.read_at or cloud.cloud.nova_version)
    # The default of a file written by hand says nothing of its QEMU.
    unstated = by_hand and version == model.Host.hypervisor_version
    too_old = host.hypervisor_type == 'QEMU' and version < _QEMU_FOR_LIVE_MDEV
    if too_old and not unstated and _holds_mdev(cloud, guest):
        return Refusal('mdev-hypervisor', {'host': host.name})
    return None


def _holds_mdev(cloud: index.Index, guest: model.Guest) -> bool:
    providers = map(cloud.providers.get, guest.allocations)
    return any(p and devices.has_mdev_name(cloud, p) for p in providers)
