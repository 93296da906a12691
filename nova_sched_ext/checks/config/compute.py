"""What the compute manager and the libvirt driver refuse when they start."""

import collections

from oslo_config import types
from oslo_utils import strutils
from oslo_utils import units

from nova_sched_ext.checks import nova_adapter
from nova_sched_ext.checks.config import classes
from nova_sched_ext.checks.config import ignored_lines
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.checks.config.setting import Findings
from nova_sched_ext.checks.config.setting import Setting

_DRIVERS = {
    'ironic': 'IronicDriver',
    'libvirt': 'LibvirtDriver',
    'vmwareapi': 'VMwareVCDriver',
    'zvm': 'ZVMDriver',
}
_NODES = types.List(types.Integer())
#: From this release on, nova refuses any reserve beside file-backed memory.
_NOVA_WITHOUT_RESERVE = 34
#: These are the page sizes in KiB of x86, Arm, POWER, s390 and RISC-V.
_PAGE_SIZES = {
    *(4, 16, 64),
    *(mb * units.Ki for mb in (1, 2, 16, 32, 512)),
    *(gb * units.Mi for gb in (1, 2, 16)),
}
_PAGES_FORM = (
    'Write a line such as node:0,size:2MB,count:64 for each node and size. '
    'The size is in KiB, or ends in KB, MB or GB.'
)


def check(merged: values.Merged) -> Findings:
    for setting, fields in merged.values.get(
        'reserved_huge_pages', {}
    ).items():
        yield from _huge_pages(setting, fields)
    # An unusable value has its own finding, and its default would mislead.
    if not merged.is_usable(*options.COMPUTE, 'ram_allocation_ratio'):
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
    return 'libvirt' in (merged['compute_driver'] or 'libvirt').lower()


def numa_sections(merged: values.Merged) -> list[str]:
    """The sections whose ``numa_nodes`` the driver reads, tunnels' last."""
    physnets = merged['physnets']
    return [
        *(f'neutron_physnet_{name.lower()}' for name in physnets),
        'neutron_tunnel',
    ]


def numa_nodes(merged: values.Merged, section: str) -> list[int] | None:
    """None if nova cannot parse them, or if they hold a $reference."""
    line = merged.line(section, 'numa_nodes')
    try:
        return _NODES(line.value) if line else []
    except ValueError:
        return None


def _huge_pages(setting: Setting, fields: dict[str, str]) -> Findings:
    for name, parse in ('node', int), ('size', _size_kb), ('count', int):
        try:
            float(parse(fields[name]))
        except (ValueError, KeyError, OverflowError):
            yield setting.refusal(
                'invalid-value',
                f'[DEFAULT] reserved_huge_pages has no valid {name}',
                setting.cure(_PAGES_FORM),
            )
            return
    if (size := _size_kb(fields['size'])) not in _PAGE_SIZES:
        yield setting.warning(
            'unknown-page-size',
            f'[DEFAULT] reserved_huge_pages names pages of {size:g} KiB, '
            'which no host has, so it reserves nothing.',
            _PAGES_FORM,
        )


def _size_kb(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        return strutils.string_to_bytes(text, return_int=True) / units.Ki


def _manager(merged: values.Merged) -> Findings:
    if merged['max_disk_devices_to_attach'] == 0:
        yield merged.at('max_disk_devices_to_attach').refusal(
            'invalid-value',
            'max_disk_devices_to_attach is 0',
            'Set it to -1 for no limit, or to 1 or more.',
        )
    driver = merged['compute_driver']
    if driver and (remedy := _driver_remedy(driver)):
        line = merged.at('compute_driver')
        cause = 'Nova cannot load this compute_driver'
        yield line.refusal('invalid-class-path', cause, line.cure(remedy))


def _driver_remedy(path: str) -> str | None:
    """None for one of nova's drivers, or for what may be another package's."""
    parts = path.split('.')
    if parts[-1] == _DRIVERS.get(parts[0]) and parts[1:-1] in ([], ['driver']):
        return None
    known = [f'{package}.{name}' for package, name in _DRIVERS.items()]
    meant = ignored_lines.nearest(path.removeprefix('nova.virt.'), known, 0.9)
    if meant or parts[0] in _DRIVERS:
        return f'Set it to {meant or f"{parts[0]}.{_DRIVERS[parts[0]]}"}.'
    if classes.is_path(path) and parts[0] != 'nova':
        return None
    return 'Name a class below nova.virt, such as libvirt.LibvirtDriver.'


def _pairs(merged: values.Merged) -> Findings:
    if (
        merged['live_migration_tunnelled']
        and merged['live_migration_with_native_tls']
    ):
        yield merged.at('live_migration_tunnelled').refusal(
            'options-conflict',
            'live_migration_tunnelled and live_migration_with_native_tls are '
            'both true',
            'Remove live_migration_tunnelled, which is deprecated.',
        )
    if merged['images_type'] == 'rbd' and not merged['force_raw_images']:
        yield merged.at('force_raw_images').refusal(
            'options-conflict',
            'force_raw_images is false and images_type is rbd',
            'Set [DEFAULT] force_raw_images = true.',
        )
    if (
        merged['volume_enforce_multipath']
        and not merged['volume_use_multipath']
    ):
        yield merged.at('volume_enforce_multipath').refusal(
            'option-missing',
            'volume_enforce_multipath is true without volume_use_multipath',
            'Set [libvirt] volume_use_multipath = true.',
        )
    if merged['virt_type'] in ('kvm', 'qemu'):
        return
    for name in ('cpu_mode', 'swtpm_enabled', 'file_backed_memory'):
        if merged[name] and merged[name] != 'none':
            yield merged.at(name).refusal(
                'options-conflict',
                f'{name} is set and virt_type is neither kvm nor qemu',
                f'Remove {name}.',
            )


def _cpu_model(merged: values.Merged) -> Findings:
    custom = merged['cpu_mode'] == 'custom'
    if merged['cpu_models'] and not custom:
        yield merged.at('cpu_models').refusal(
            'options-conflict',
            'cpu_models is set and cpu_mode is not custom',
            'Set [libvirt] cpu_mode = custom, or remove cpu_models.',
        )
    elif custom and not merged['cpu_models']:
        yield merged.at('cpu_mode').refusal(
            'option-missing',
            'cpu_mode is custom without cpu_models',
            'Set [libvirt] cpu_models to one that "virsh cpu-models" lists.',
        )


def _file_backed_memory(merged: values.Merged) -> Findings:
    size_mb = merged['file_backed_memory']
    if not size_mb:
        return
    line = merged.at('file_backed_memory')
    if merged['ram_allocation_ratio'] != 1:
        yield line.refusal(
            'options-conflict',
            'file_backed_memory is set and ram_allocation_ratio is not 1.0',
            'Set [DEFAULT] ram_allocation_ratio = 1.0.',
        )
    if not (reserved_mb := merged['reserved_host_memory_mb']):
        return
    cause = 'file_backed_memory is set and reserved_host_memory_mb is not 0'
    remedy = 'Set [DEFAULT] reserved_host_memory_mb = 0. Its default is 512.'
    if reserved_mb >= size_mb or not nova_adapter.is_before(
        _NOVA_WITHOUT_RESERVE
    ):
        yield line.refusal('options-conflict', cause, remedy)
    else:
        yield line.warning(
            'options-conflict',
            f'{cause}. From nova {_NOVA_WITHOUT_RESERVE} on, nova-compute '
            'does not start with that.',
            remedy,
        )


def _persistent_memory(merged: values.Merged) -> Findings:
    entries = [entry.partition(':') for entry in merged['pmem_namespaces']]
    uses = collections.Counter(
        name for _, _, listed in entries for name in listed.split('|')
    )
    if '' in uses or any(count > 1 for count in uses.values()):
        yield merged.at('pmem_namespaces').refusal(
            'invalid-value',
            'pmem_namespaces is malformed or names a namespace twice',
            'Write entries such as 4GB:ns0|ns1, with commas between them, and '
            'name each namespace once.',
        )


def _networks(merged: values.Merged) -> Findings:
    sections = numa_sections(merged)
    for section in sections:
        if line := merged.line(section, 'numa_nodes'):
            yield from values.refused(line, _NODES)
    if any(numa_nodes(merged, section) == [] for section in sections[:-1]):
        yield merged.at('physnets').failure(
            'option-missing',
            'A network in [neutron] physnets has no numa_nodes, so '
            "nova-compute cannot report the host's resources.",
            'Set numa_nodes in [neutron_physnet_<name>] for each of them.',
        )
