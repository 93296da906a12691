"""A compute's CPU sets, judged as the libvirt driver does when it starts."""

from collections.abc import Iterator

from nova_sched_ext.checks.config import findings
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud import cpu_sets
from nova_sched_ext.cloud.file import scalars
from nova_sched_ext.cloud.model import ConfigProblem

_KEYS = (
    options.VCPU_PIN_SET,
    options.CPU_SHARED_SET,
    options.CPU_DEDICATED_SET,
)
_SYNTAX = 'Write CPU numbers, ranges and exclusions, such as 4-12,^8,15.'
_CONVERT = (
    'Replace it, and reserved_host_cpus, with [compute] cpu_dedicated_set and '
    'cpu_shared_set. "nova-sched-ext audit" proposes sets that hold the '
    'present guests.'
)


def check(merged: values.Merged) -> Iterator[ConfigProblem]:
    given: dict[options.Key, values.Value] = {}
    cpus: dict[options.Key, frozenset[int]] = {}
    for key in _KEYS:
        value = merged.get(key)
        if not (value and value.parsed):
            continue
        given[key] = value
        try:
            cpus[key] = _parse(value.parsed)
        except ValueError as error:
            commented = values.COMMENT.search(value.parsed)
            yield value.setting.finding(
                findings.INVALID_CPU_SET,
                findings.FAILURE,
                f'{options.label(key[1])} {error}, so nova-compute does not '
                'start.',
                values.MOVE_COMMENT if commented else _SYNTAX,
            )

    dedicated = given.get(options.CPU_DEDICATED_SET)
    if legacy := given.get(options.VCPU_PIN_SET):
        yield _legacy(legacy, dedicated)
        return

    both = cpus.get(options.CPU_SHARED_SET, frozenset()) & cpus.get(
        options.CPU_DEDICATED_SET, frozenset()
    )
    if dedicated and both:
        shared = given[options.CPU_SHARED_SET].setting
        yield dedicated.setting.finding(
            findings.CPU_SETS_OVERLAP,
            findings.FAILURE,
            f'cpu_dedicated_set and cpu_shared_set ({shared.file}:'
            f'{shared.line}) both hold {scalars.format_cpu_set(both)}, so '
            'nova-compute does not start.',
            'Keep each CPU in one of the sets.',
        )
    reserved = merged.get(options.RESERVED_HOST_CPUS)
    if given and reserved and reserved.parsed:
        yield reserved.setting.finding(
            findings.RESERVED_CPUS_CONFLICT,
            findings.FAILURE,
            'reserved_host_cpus is set beside cpu_shared_set or '
            'cpu_dedicated_set, so nova-compute does not start.',
            "Remove it, and leave the host's own CPUs out of both sets.",
        )


def usable(merged: values.Merged) -> dict[options.Key, frozenset[int]] | None:
    """The sets that are given; None if nova would not start with them."""
    if not all(map(merged.is_usable, _KEYS)) or any(
        found.severity == findings.FAILURE for found in check(merged)
    ):
        return None
    return {
        key: _parse(value.parsed)
        for key in _KEYS
        if (value := merged.get(key)) and value.parsed
    }


def _legacy(
    legacy: values.Value, dedicated: values.Value | None
) -> ConfigProblem:
    if dedicated:
        return legacy.setting.finding(
            findings.LEGACY_CPU_PINNING,
            findings.FAILURE,
            'vcpu_pin_set is set beside cpu_dedicated_set '
            f'({dedicated.setting.file}:{dedicated.setting.line}), so '
            'nova-compute does not start.',
            'Remove vcpu_pin_set.',
        )
    return legacy.setting.finding(
        findings.LEGACY_CPU_PINNING,
        findings.WARNING,
        'vcpu_pin_set is deprecated. With it the host reports only VCPU, and '
        'offers the same CPUs to pinned and floating guests.',
        _CONVERT,
    )


def _parse(text: str) -> frozenset[int]:
    if values.COMMENT.search(text):
        raise ValueError('has a comment after its value')
    cpus = cpu_sets.parse(text)
    if not cpus:
        raise ValueError('leaves no CPU')
    return cpus
