"""A compute's CPU sets, judged as the libvirt driver does when it starts."""

from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.checks.config.setting import COMMENT
from nova_sched_ext.checks.config.setting import Findings
from nova_sched_ext.cloud import cpu_sets

_SYNTAX = 'Write CPU numbers, ranges and exclusions, such as 4-12,^8,15.'
_CONVERT = (
    'Replace it, and reserved_host_cpus, with [compute] cpu_dedicated_set and '
    'cpu_shared_set. "nova-sched-ext audit" proposes sets that hold the '
    'present guests.'
)


def check(merged: values.Merged) -> Findings:
    given = [name for name in options.CPU_SETS if merged[name]]
    cpus = dict.fromkeys(options.CPU_SETS, frozenset[int]())
    for name in given:
        try:
            cpus[name] = _parse(merged[name])
        except ValueError as error:
            line, cause = merged.at(name), f'{options.label(name)} {error}'
            yield line.refusal('invalid-cpu-set', cause, line.cure(_SYNTAX))
    legacy, shared, dedicated = map(merged.at, options.CPU_SETS)
    if 'vcpu_pin_set' in given and 'cpu_dedicated_set' in given:
        yield legacy.refusal(
            'legacy-cpu-pinning',
            'vcpu_pin_set is set beside cpu_dedicated_set '
            f'({dedicated.file}:{dedicated.line})',
            'Remove vcpu_pin_set.',
        )
    elif 'vcpu_pin_set' in given:
        yield legacy.warning(
            'legacy-cpu-pinning',
            'vcpu_pin_set is deprecated. With it the host reports only VCPU, '
            'and offers the same CPUs to pinned and floating guests.',
            _CONVERT,
        )
    elif given:
        if both := cpus['cpu_shared_set'] & cpus['cpu_dedicated_set']:
            yield dedicated.refusal(
                'cpu-sets-overlap',
                f'cpu_dedicated_set and cpu_shared_set ({shared.file}:'
                f'{shared.line}) both hold {cpu_sets.text_of(both)}',
                'Keep each CPU in one of the sets.',
            )
        if merged['reserved_host_cpus']:
            yield merged.at('reserved_host_cpus').refusal(
                'reserved-cpus-conflict',
                'reserved_host_cpus is set beside cpu_shared_set or '
                'cpu_dedicated_set',
                "Remove it, and leave the host's own CPUs out of both sets.",
            )


def usable(merged: values.Merged) -> dict[str, frozenset[int]] | None:
    """The sets that are given; None if nova would not start with them."""
    failed = any(found.severity == 'failure' for found in check(merged))
    if failed or not merged.is_usable(*options.CPU_SETS):
        return None
    return {
        name: _parse(merged[name]) for name in options.CPU_SETS if merged[name]
    }


def _parse(text: str) -> frozenset[int]:
    if COMMENT.search(text):
        raise ValueError('has a comment after its value')
    cpus = cpu_sets.parse(text)
    if not cpus:
        raise ValueError('leaves no CPU')
    return cpus
