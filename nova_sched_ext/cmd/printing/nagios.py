"""The one line and the exit status of a Nagios plugin."""

from collections.abc import Mapping

from nova_sched_ext.cmd.printing import output

OK, WARNING, CRITICAL, UNKNOWN = range(4)

_WORDS = ('OK', 'WARNING', 'CRITICAL', 'UNKNOWN')


def print_line(
    status: int, summary: str, counts: Mapping[str, int] | None = None
) -> None:
    # Nagios reads whatever follows a bar as performance data.
    summary = output.text(summary).replace('|', r'\x7c')
    data = ' '.join(f'{name}={n}' for name, n in (counts or {}).items())
    print(f'AUDIT {_WORDS[status]} - {summary}{f" | {data}" if data else ""}')
