"""Power states, which nova stores and shows as numbers.

A guest records its own only where its VM state does not imply it.
"""

from nova_sched_ext.cloud import model

_NUMBERS: dict[model.PowerState, int] = {
    'nostate': 0,
    'running': 1,
    'paused': 3,
    'shutdown': 4,
    'crashed': 6,
    'suspended': 7,
}
_NAMES = {number: name for name, number in _NUMBERS.items()}
_IMPLIED: dict[str, model.PowerState] = {
    'active': 'running',
    'paused': 'paused',
    'stopped': 'shutdown',
}


def from_number(number: int | None, vm_state: str) -> model.PowerState | None:
    name = _NAMES.get(number or 0, 'nostate')
    return None if name == _IMPLIED.get(vm_state, 'nostate') else name


def number_of(guest: model.Guest) -> int:
    implied = _IMPLIED.get(guest.vm_state, 'nostate')
    return _NUMBERS[guest.power_state or implied]
