"""``reserved_huge_pages``, read as the libvirt driver reads it."""

from collections.abc import Callable, Iterator

from oslo_utils import strutils
from oslo_utils import units

from nova_sched_ext.checks.config import findings
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud.model import ConfigProblem

#: In KiB, on x86, Arm, POWER, s390 and RISC-V.
_PAGE_SIZES = {
    *(4, 16, 64),
    *(mb * units.Ki for mb in (1, 2, 16, 32, 512)),
    *(gb * units.Mi for gb in (1, 2, 16)),
}
_FORM = (
    'Write a line such as node:0,size:2MB,count:64 for each node and size. '
    'The size is in KiB, or ends in KB, MB or GB.'
)


def check(merged: values.Merged) -> Iterator[ConfigProblem]:
    for setting, fields in merged.all(options.HUGE_PAGES):
        wrong = next(
            (
                name
                for name, parse in (
                    ('node', int),
                    ('size', _size_kb),
                    ('count', int),
                )
                if not _parses(parse, fields.get(name))
            ),
            None,
        )
        if wrong:
            commented = values.COMMENT.search(setting.value)
            yield setting.finding(
                findings.INVALID_VALUE,
                findings.FAILURE,
                f'[DEFAULT] reserved_huge_pages has no valid {wrong}, so '
                'nova-compute does not start.',
                values.MOVE_COMMENT if commented else _FORM,
            )
        elif (size := _size_kb(fields['size'])) not in _PAGE_SIZES:
            yield setting.finding(
                findings.UNKNOWN_PAGE_SIZE,
                findings.WARNING,
                f'[DEFAULT] reserved_huge_pages names pages of {size:g} KiB, '
                'which no host has, so it reserves nothing.',
                _FORM,
            )


def _size_kb(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        return strutils.string_to_bytes(text, return_int=True) / units.Ki


def _parses(parse: Callable[[str], float], text: str | None) -> bool:
    try:
        float(parse(text or ''))
    except (ValueError, KeyError, OverflowError):
        return False
    return True
