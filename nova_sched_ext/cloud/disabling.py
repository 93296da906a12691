"""The reasons that these tools give nova when they disable a host.

They stay in nova's database, so a later release must still know each of them.
"""

import re
import shlex

DRAINED = 'Drained by nova-sched-ext apply'
EVACUATED = 'Evacuated by nova-sched-ext apply'
MAINTAINED = 'Emptied by nova-sched-ext maintain'

_MARK = ' [held by nova-sched-ext maintain, run {}]'
_MARKED = re.compile(
    '(?s)(.*)' + re.escape(_MARK).replace(r'\{\}', r'([^]]+)')
)
# The size of nova's column.
_LONGEST = 255


def disabled_by_us(reason: str | None) -> bool:
    return reason in (DRAINED, EVACUATED, MAINTAINED)


def is_automatic(reason: str | None) -> bool:
    """Whether nova lost the host's hypervisor, and will enable it again."""
    return (reason or '').startswith('AUTO:')


def held(reason: str, owner: str) -> str:
    """The reason of a host that a run of ``maintain`` is working on."""
    mark = _MARK.format(owner)
    return reason[: _LONGEST - len(mark)] + mark


def split(reason: str | None) -> tuple[str, str | None]:
    """The reason itself, and the run that holds the host, if one does."""
    marked = _MARKED.fullmatch(reason or '')
    return (marked[1], marked[2]) if marked else (reason or '', None)


def command(host: str, reason: str | None) -> str:
    """The shell line that sets a reason, or for None enables the host."""
    change = ['--enable'] if reason is None else ['--disable']
    if reason:
        change += ['--disable-reason', reason]
    set_service = 'openstack', 'compute', 'service', 'set'
    return shlex.join((*set_service, *change, host, 'nova-compute'))


def how_to_release(host: str, reason: str | None) -> str:
    plain, owner = split(reason)
    return (
        f'{host} is held by the "maintain" run {owner}, whose program may '
        'still be at work. Let that run end, or repeat its command on its '
        'machine. If it is gone for good and no program is running for the '
        f'host, release the host with: {command(host, plain)}'
    )
