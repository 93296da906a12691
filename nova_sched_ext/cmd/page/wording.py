"""Plain words for the resource classes and the codes that the page shows."""

import functools
from importlib import resources

import yaml

RESOURCE_NAMES = {
    'VCPU': 'Shared CPUs',
    'PCPU': 'Dedicated CPUs',
    'MEMORY_MB': 'Memory',
    'DISK_GB': 'Disk',
    'VGPU': 'vGPUs',
}


def asset(name: str) -> str:
    path = resources.files(__package__) / 'assets' / name
    return path.read_text(encoding='utf-8')


@functools.cache
def _meanings() -> dict[str, str]:
    return dict(yaml.safe_load(asset('codes.yaml')))


def meaning(label: str) -> str | None:
    """Of ``code``, ``code:RESOURCE``, a resource class or a filter's name.

    None for a code of another package.
    """
    code, _, resource = label.partition(':')
    if code in _meanings():
        name = RESOURCE_NAMES.get(resource, resource) or 'of a resource'
        return _meanings()[code].format(name[0].lower() + name[1:])
    if code.isupper():
        return f'the hosts have no more {RESOURCE_NAMES.get(code, code)}'
    return f'the filter {code} refuses it' if code[:1].isupper() else None
