"""What the compute manager and the libvirt driver refuse when they start."""

import collections
from collections.abc import Iterator
from importlib import metadata

from oslo_config import types

from nova_sched_ext.checks.config import findings
from nova_sched_ext.checks.config import ignored_lines
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud.model import ConfigProblem

_Findings = Iterator[ConfigProblem]

_DRIVERS = {
    'ironic': 'IronicDriver',
    'libvirt': 'LibvirtDriver',
    'vmwareapi': 'VMwareVCDriver',
    'zvm': 'ZVMDriver',
}
_NODES = types.List(types.Integer())
#: From this release on, nova refuses any reserve beside file-backed memory.
_NOVA_WITHOUT_RESERVE = 34


def check(merged: values.Merged) -> _Findings:
    # An unusable value has its own finding, and its default would mislead.
    keys = *options.COMPUTE_DEFAULTS, options.RAM_RATIO
    if not all(map(merged.is_usable, keys)):
        return
    yield from _manager(merged)
    if uses_libvirt(merged):
        yield from _pairs(merged)
        yield from _cpu_model(merged)
        yield from _file_backed_memory(merged)
        yield from _persistent_memory(merged)
        yield from _networks(merged)


def uses_libvirt(merged: values.Merged) -> bool:
    """Also true of files that name no driver, since most hosts use libvirt."""
    return 'libvirt' in (merged[options.COMPUTE_DRIVER] or 'libvirt').lower()


def numa_sections(merged: values.Merged) -> list[str]:
    """The sections whose ``numa_nodes`` the driver reads, tunnels' last."""
    physnets = merged[options.PHYSNETS]
    return [
        *(f'neutron_physnet_{name.lower()}' for name in physnets),
        'neutron_tunnel',
    ]


def numa_nodes(merged: values.Merged, section: str) -> list[int] | None:
    """None if nova cannot parse them, or if they hold a $reference."""
    line = merged.line((section, 'numa_nodes'))
    try:
        return _NODES(line.value) if line else []
    except ValueError:
        return None


def _manager(merged: values.Merged) -> _Findings:
    if merged[options.MAX_DISKS] == 0:
        yield merged.refusal(
            options.MAX_DISKS,
            findings.INVALID_VALUE,
            'max_disk_devices_to_attach is 0',
            'Set it to -1 for no limit, or to 1 or more.',
        )
    driver = merged[options.COMPUTE_DRIVER]
    if driver and (remedy := _driver_remedy(driver)):
        yield merged.refusal(
            options.COMPUTE_DRIVER,
            findings.INVALID_CLASS_PATH,
            'Nova cannot load this compute_driver',
            values.MOVE_COMMENT if values.COMMENT.search(driver) else remedy,
        )


def _driver_remedy(path: str) -> str | None:
    """None for one of nova's drivers, or for what may be another package's."""
    parts = path.split('.')
    if parts[-1] == _DRIVERS.get(parts[0]) and parts[1:-1] in ([], ['driver']):
        return None
    known = [f'{package}.{name}' for package, name in _DRIVERS.items()]
    meant = ignored_lines.nearest(path.removeprefix('nova.virt.'), known, 0.9)
    if meant or parts[0] in _DRIVERS:
        return f'Set it to {meant or f"{parts[0]}.{_DRIVERS[parts[0]]}"}.'
    is_path = len(parts) > 1 and all(map(str.isidentifier, parts))
    if is_path and parts[0] != 'nova':
        return None
    return 'Name a class below nova.virt, such as libvirt.LibvirtDriver.'


def _pairs(merged: values.Merged) -> _Findings:
    if merged[options.TUNNELLED] and merged[options.NATIVE_TLS]:
        yield merged.refusal(
            options.TUNNELLED,
            findings.OPTIONS_CONFLICT,
            'live_migration_tunnelled and live_migration_with_native_tls are '
            'both true',
            'Remove live_migration_tunnelled, which is deprecated.',
        )
    if merged[options.IMAGES_TYPE] == 'rbd' and not merged[options.RAW_IMAGES]:
        yield merged.refusal(
            options.RAW_IMAGES,
            findings.OPTIONS_CONFLICT,
            'force_raw_images is false and images_type is rbd',
            'Set [DEFAULT] force_raw_images = true.',
        )
    if merged[options.ENFORCE_MULTIPATH] and not merged[options.MULTIPATH]:
        yield merged.refusal(
            options.ENFORCE_MULTIPATH,
            findings.OPTION_MISSING,
            'volume_enforce_multipath is true without volume_use_multipath',
            'Set [libvirt] volume_use_multipath = true.',
        )
    if merged[options.VIRT_TYPE] in ('kvm', 'qemu'):
        return
    for key in (options.CPU_MODE, options.SWTPM, options.FILE_BACKED_MEMORY):
        if merged[key] and merged[key] != 'none':
            yield merged.refusal(
                key,
                findings.OPTIONS_CONFLICT,
                f'{key[1]} is set and virt_type is neither kvm nor qemu',
                f'Remove {key[1]}.',
            )


def _cpu_model(merged: values.Merged) -> _Findings:
    custom = merged[options.CPU_MODE] == 'custom'
    if merged[options.CPU_MODELS] and not custom:
        yield merged.refusal(
            options.CPU_MODELS,
            findings.OPTIONS_CONFLICT,
            'cpu_models is set and cpu_mode is not custom',
            'Set [libvirt] cpu_mode = custom, or remove cpu_models.',
        )
    elif custom and not merged[options.CPU_MODELS]:
        yield merged.refusal(
            options.CPU_MODE,
            findings.OPTION_MISSING,
            'cpu_mode is custom without cpu_models',
            'Set [libvirt] cpu_models to one that "virsh cpu-models" lists.',
        )


def _file_backed_memory(merged: values.Merged) -> _Findings:
    size_mb = merged[options.FILE_BACKED_MEMORY]
    if not size_mb:
        return
    ratio = merged.get(options.RAM_RATIO)
    if not ratio or ratio.parsed != 1:
        yield merged.refusal(
            options.FILE_BACKED_MEMORY,
            findings.OPTIONS_CONFLICT,
            'file_backed_memory is set and ram_allocation_ratio is not 1.0',
            'Set [DEFAULT] ram_allocation_ratio = 1.0.',
        )
    if not (reserved_mb := merged[options.RESERVED_MEMORY]):
        return
    cause = 'file_backed_memory is set and reserved_host_memory_mb is not 0'
    remedy = 'Set [DEFAULT] reserved_host_memory_mb = 0. Its default is 512.'
    if reserved_mb >= size_mb or not nova_is_before(_NOVA_WITHOUT_RESERVE):
        yield merged.refusal(
            options.FILE_BACKED_MEMORY,
            findings.OPTIONS_CONFLICT,
            cause,
            remedy,
        )
    else:
        yield merged.all(options.FILE_BACKED_MEMORY)[-1].setting.finding(
            findings.OPTIONS_CONFLICT,
            findings.WARNING,
            f'{cause}. From nova {_NOVA_WITHOUT_RESERVE} on, nova-compute '
            'does not start with that.',
            remedy,
        )


def nova_is_before(release: int) -> bool:
    """Whether the installed nova is older. False if there is none."""
    try:
        return int(metadata.version('nova').partition('.')[0]) < release
    except (metadata.PackageNotFoundError, ValueError):
        return False


def _persistent_memory(merged: values.Merged) -> _Findings:
    entries = [entry.partition(':') for entry in merged[options.PMEM]]
    uses = collections.Counter(
        name for _, _, listed in entries for name in listed.split('|')
    )
    if '' in uses or any(count > 1 for count in uses.values()):
        yield merged.refusal(
            options.PMEM,
            findings.INVALID_VALUE,
            'pmem_namespaces is malformed or names a namespace twice',
            'Write entries such as 4GB:ns0|ns1, with commas between them, and '
            'name each namespace once.',
        )


def _networks(merged: values.Merged) -> _Findings:
    sections = numa_sections(merged)
    for section in sections:
        if line := merged.line((section, 'numa_nodes')):
            yield from values.refused(line, _NODES)
    if any(numa_nodes(merged, section) == [] for section in sections[:-1]):
        yield merged.all(options.PHYSNETS)[-1].setting.finding(
            findings.OPTION_MISSING,
            findings.FAILURE,
            'A network in [neutron] physnets has no numa_nodes, so '
            "nova-compute cannot report the host's resources.",
            'Set numa_nodes in [neutron_physnet_<name>] for each of them.',
        )
