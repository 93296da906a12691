"""The moves that nova refuses whatever its scheduler says.

These are the checks of nova's API, its conductor and the libvirt driver.
The actions are ``live-migrate``, ``migrate``, ``resize`` and ``evacuate``.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
import dataclasses

from oslo_config import types
from oslo_utils import strutils

from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import wording
from nova_sched_ext.cloud.analysis import cpu_models
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.cloud.analysis import nova_release
from nova_sched_ext.cloud.analysis import ports
from nova_sched_ext.cloud.analysis import storage
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.model import Refusal

NOT_JUDGED = 'not-judged'

#: The sentence for each code of a refusal.
SENTENCES = {
    'no-host': 'It has no host.',
    'guest-busy': 'It cannot move now: {cause}.',
    'guest-state': 'Nova does not {action} a guest that is {vm_state}.',
    'power-state': 'Nova does not live-migrate a guest that is {power_state}.',
    'never-launched': 'Nova does not {action} a guest that has never run.',
    'share': 'This nova does not {action} a guest with a Manila share.',
    NOT_JUDGED: 'The cloud was read without the facts to judge this.',
    'source-down': 'Its host {host} is down.',
    'hypervisor-down': (
        'Nova disabled its host {host}, because it cannot reach libvirt there.'
    ),
    'source-over-capacity': (
        'Its host {host} is over its capacity of {resource_class}, and '
        'Placement before release 14 lets no guest leave it. Raise the '
        "host's allocation ratio until its guests fit, and lower it later."
    ),
    'image-deleted': (
        'An evacuation rebuilds it from its image, which Glance no longer has.'
    ),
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
    'host-not-mapped': 'The host {host} is mapped to no cell.',
    'other-segment': (
        'The host {host} is outside a segment of a routed network on which '
        'the guest has, or may have, an address.'
    ),
    'volume-zone': (
        'Without cross_az_attach, its volumes do not reach {host} in {zone}.'
    ),
    'other-hypervisor': 'The host {host} runs another hypervisor, {type}.',
    'older-hypervisor': 'The host {host} runs an older hypervisor.',
    'other-cpu': 'The host {host} has another kind of CPU, {cpu}.',
    'cpu-unproven': 'No guest shows that the {cpu} CPU of {host} will do.',
    'cpu-lacks-features': 'The CPU of {host} lacks {features}.',
}
#: What ``doubt`` may answer, and the note on the moves that it applies to.
DOUBTS = {
    'cpu-model': (
        'Nova may refuse the live move of {guests}: the destination has '
        'another CPU, and only libvirt can tell whether that will do.'
    ),
    'pci-port': (
        'Nova may refuse the move of {guests}: their SR-IOV ports were not '
        'read, so one for each physical network of their host is assumed.'
    ),
    'image': (
        'The evacuation of {guests} fails if their image has been deleted, '
        'and Glance could not be asked.'
    ),
    'service-version': (
        'Nova may refuse the live move of {guests}: a vTPM needs every '
        'compute to be upgraded, and the APIs do not show their versions.'
    ),
}

_VM_STATES = {
    'live-migrate': ('active', 'paused'),
    'migrate': ('active', 'stopped'),
    'resize': ('active', 'stopped'),
    'evacuate': ('active', 'stopped', 'error'),
}
_PASSING_STATES = {
    'building': 'it is building',
    'resized': 'it is moving (a resize awaits confirmation)',
}
#: A guest in these can be evacuated once its state is reset to ``error``.
RESET_STATES = ('paused', 'suspended', 'rescued')
_SERVICE_FOR_LIVE_VTPM = 72
_SERVICE_FOR_COLD_SHARES = 74
_BOOLEAN = types.Boolean()


def why_not_movable(
    cloud: index.Index, guest: model.Guest, action: str, *, reset: bool = False
) -> Refusal | None:
    """Why nova refuses this move to every host, if it does.

    An evacuation is judged as if the guest's host had failed.

    :param reset: judge an evacuation as if ``after_reset`` came first.
    """
    source = cloud.host_of(guest)
    if source is None:
        return Refusal('no-host')
    if reset and action == 'evacuate':
        guest = after_reset(guest)
    return next(_obstacles(cloud, guest, source, action), None)


def needs_reset(guest: model.Guest) -> bool:
    """Whether nova evacuates it only after a reset of its state to error."""
    return guest.vm_state in RESET_STATES


def after_reset(guest: model.Guest) -> model.Guest:
    """The guest after the reset of its state that an evacuation may need."""
    if not needs_reset(guest):
        return guest
    return dataclasses.replace(guest, vm_state='error', task_state=None)


def is_discarded(guest: model.Guest) -> bool:
    """Whether its owner has deleted it. It cannot move, and need not."""
    return guest.vm_state == 'soft-delete'


def key(guest: model.Guest) -> Hashable:
    """Guests of one flavor, image and host move alike if this key is equal."""
    return (
        guest.vm_state,
        guest.task_state,
        guest.power_state,
        guest.launched,
        guest.has_shares,
        guest.accelerated_ports,
        guest.pci_ports,
        guest.cpu,
        guest.image.exists,
        guest.image.was_read,
        guest.has_volumes,
        ports.are_known(guest)
        and frozenset({None, *(port.segment for port in guest.ports or ())}),
        *guest.pci_aliases.items(),
    )


def why_not_to(
    cloud: index.Index,
    guest: model.Guest,
    source: model.Host,
    destination: model.Host,
    action: str,
) -> Refusal | None:
    """Why nova refuses this destination for a guest that may move."""
    if destination.name == source.name and action != 'resize':
        return _barred('source-host', destination)
    # Nova's default policy lets nobody move a guest between cells.
    if destination.cell != source.cell:
        return _barred('other-cell', destination, cell=destination.cell)
    if destination.name in cloud.cloud.unmapped_hosts:
        return _barred('host-not-mapped', destination)
    if ports.leaves_segment(cloud, guest, source, destination):
        return _barred('other-segment', destination)
    if _leaves_volumes(cloud, guest, destination):
        zone = cloud.zone_of(destination.name)
        return _barred('volume-zone', destination, zone=zone)
    if (
        action == 'evacuate'
        and guest.image.exists is False
        and _is_rebuilt(cloud, guest, source, destination)
    ):
        return _barred('image-deleted', destination)
    if action != 'live-migrate':
        return None
    if destination.hypervisor_type != source.hypervisor_type:
        kind = destination.hypervisor_type
        return _barred('other-hypervisor', destination, type=kind)
    if (
        destination.hypervisor_version < source.hypervisor_version
        and not cloud.enabled(
            'workarounds', 'skip_hypervisor_version_check_on_lm'
        )
    ):
        return _barred('older-hypervisor', destination)
    if devices.too_old_for_mdev(cloud, guest, destination):
        return _barred('mdev-hypervisor', destination)
    return cpu_models.judge(cloud, guest, source, destination).refusal


def doubt(
    cloud: index.Index,
    guest: model.Guest,
    source: model.Host,
    destination: model.Host,
    action: str,
) -> str | None:
    """Why nova may yet refuse a move that passed, as a key of ``DOUBTS``.

    A plan prefers a destination without a doubt.
    """
    if action == 'live-migrate':
        if cpu_models.judge(cloud, guest, source, destination).unsure:
            return 'cpu-model'
        if has_vtpm(guest) and not _versions_known(cloud):
            return 'service-version'
    if guest.pci_ports and not ports.are_known(guest):
        return 'pci-port'
    if (
        action == 'evacuate'
        and guest.image.exists is None
        and not cloud.is_written_by_hand
        and _is_rebuilt(cloud, guest, source, destination)
    ):
        return 'image'
    return None


def notes_on(doubts: Iterable[tuple[model.Guest, str | None]]) -> list[str]:
    """:param doubts: each move's guest, and what ``doubt`` said of it."""
    names: dict[str, dict[str, str]] = {}
    for guest, code in doubts:
        if code:
            names.setdefault(code, {})[guest.uuid] = guest.name
    notes = []
    for code, by_uuid in sorted(names.items()):
        listed = wording.first_few(sorted(by_uuid.values()))
        notes.append(DOUBTS[code].format(guests=listed))
    return notes


def changes_page_size(
    guest: model.Guest, claimed: Sequence[model.GuestCell]
) -> bool:
    """Whether the destination refuses a live move that it fitted so.

    The destination picks a page size for "large" or "any" by itself, and nova
    refuses the move if that differs from the guest's present size.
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
    if source.is_bare_metal:
        yield Refusal('bare-metal')
    if guest.accelerated_ports:
        yield Refusal('accelerated-port')
    if not evacuating and guest.flavor.extra_specs.get(
        scenario.DEVICE_PROFILE
    ):
        yield Refusal('device-profile')
    if guest.has_shares:
        yield from _with_shares(cloud, action)
    # Nova looks at these two states alone, and not at records of migrations.
    # A task that was under way on a failed host holds up no evacuation.
    if guest.task_state and not evacuating:
        cause = f'its task state is {guest.task_state}'
        yield Refusal('guest-busy', {'cause': cause})
    if guest.vm_state in _PASSING_STATES:
        yield Refusal('guest-busy', {'cause': _PASSING_STATES[guest.vm_state]})
    if guest.vm_state not in _VM_STATES[action]:
        facts = {'action': action, 'vm_state': guest.vm_state}
        yield Refusal('guest-state', facts)
    if not guest.launched:
        yield Refusal('never-launched', {'action': action})
    if not evacuating and not source.up:
        yield Refusal('source-down', {'host': source.name})
    if not evacuating and disabling.is_automatic(source.disabled_reason):
        yield Refusal('hypervisor-down', {'host': source.name})
    # The conductor looks the source up by the name that the guest has stored.
    if not evacuating and guest.node not in (None, source.node):
        yield Refusal('node-renamed', {'node': guest.node})
    if (evacuating and has_vtpm(guest)) or (
        action == 'migrate' and secret_is_owners(guest)
    ):
        yield Refusal('vtpm', {'action': action})
    if (
        evacuating
        and guest.image.exists is False
        and not guest.volume_backed
        and storage.is_local(cloud, source)
    ):
        yield Refusal('image-deleted')
    if action == 'live-migrate':
        yield from _cold_only(cloud, guest, source)
    yield from _over_capacity(cloud, guest, source)
    if guest.has_shares is None:
        yield Refusal(NOT_JUDGED)


def _over_capacity(
    cloud: index.Index, guest: model.Guest, source: model.Host
) -> Iterator[Refusal]:
    overdrawn = [
        name
        for provider, amounts in guest.allocations.items()
        for name in amounts
        if cloud.inventory(provider, name) and cloud.free(provider, name) < 0
    ]
    if overdrawn and nova_release.holds_guests_over_capacity(
        nova_release.of(cloud)
    ):
        facts = {'host': source.name, 'resource_class': min(overdrawn)}
        yield Refusal('source-over-capacity', facts)


def _is_rebuilt(
    cloud: index.Index,
    guest: model.Guest,
    source: model.Host,
    destination: model.Host,
) -> bool:
    """Whether an evacuation makes its root disk anew from its image."""
    return not (
        guest.volume_backed or storage.is_shared(cloud, source, destination)
    )


def _leaves_volumes(
    cloud: index.Index, guest: model.Guest, destination: model.Host
) -> bool:
    """Whether its volumes could not be attached. No filter checks that."""
    return (
        (guest.volume_backed or guest.has_volumes)
        and not cloud.option('cinder', 'cross_az_attach', True, _BOOLEAN)
        and cloud.zone_of(destination.name) != cloud.home_zone(guest)
    )


def _with_shares(cloud: index.Index, action: str) -> Iterator[Refusal]:
    if action in ('live-migrate', 'evacuate') or _any_older(
        cloud.hosts, _SERVICE_FOR_COLD_SHARES
    ):
        yield Refusal('share', {'action': action})
    elif not _versions_known(cloud):
        yield Refusal(NOT_JUDGED)


def _cold_only(
    cloud: index.Index, guest: model.Guest, source: model.Host
) -> Iterator[Refusal]:
    specs = guest.flavor.extra_specs
    if guest.power_state not in (None, 'running', 'paused'):
        yield Refusal('power-state', {'power_state': guest.power_state})
    if has_vtpm(guest) and (
        specs.get('hw:tpm_secret_security') != 'host'
        or _any_older(
            (host for host in cloud.hosts if host.cell == source.cell),
            _SERVICE_FOR_LIVE_VTPM,
        )
    ):
        yield Refusal('vtpm', {'action': 'live-migrate'})
    if any(map(strutils.bool_from_string, _asked(guest, 'mem_encryption'))):
        yield Refusal('memory-encryption')
    if alias := devices.cold_alias(cloud, guest):
        yield Refusal('pci-alias', {'alias': alias})
    if devices.too_old_for_mdev(cloud, guest, source):
        yield _barred('mdev-hypervisor', source)


def _barred(code: str, host: model.Host, **facts: object) -> Refusal:
    return Refusal(code, {'host': host.name, **facts}, lasting=True)


def _any_older(hosts: Iterable[model.Host], version: int) -> bool:
    return any((host.service_version or version) < version for host in hosts)


def _versions_known(cloud: index.Index) -> bool:
    """The APIs give no service versions, and a file implies the latest."""
    return not cloud.lacks('host-topology') or any(
        host.service_version for host in cloud.hosts
    )


def has_vtpm(guest: model.Guest) -> bool:
    return any(_asked(guest, 'tpm_version'))


def secret_is_owners(guest: model.Guest) -> bool:
    """Whether a cold move by an administrator leaves the guest in ERROR.

    The destination reads the vTPM's secret with the token of whoever asked.
    """
    security = guest.flavor.extra_specs.get('hw:tpm_secret_security')
    return has_vtpm(guest) and security != 'deployment'


def _asked(guest: model.Guest, name: str) -> tuple[str | None, str | None]:
    """What the flavor and the image say of a ``hw`` property."""
    return (
        guest.flavor.extra_specs.get(f'hw:{name}'),
        guest.image_properties.get(f'hw_{name}'),
    )
