"""``nova-sched-ext report``."""

import argparse
import dataclasses

from nova_sched_ext import errors
from nova_sched_ext.cmd.logs import tally
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.scheduler import log_lines

HELP = "Sum up from the scheduler's logs what report mode would have changed."
READS_CONFIG = False

_EXIT_UNSAFE = 3
_NAMES_SHOWN = 3
_FAILURES_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'logs',
        nargs='+',
        metavar='LOG',
        help="plain or JSON, from oslo.log or journalctl, packed or not; '-' "
        'is standard input',
    )
    parser.epilog = (
        'Exit status: 0 no boot would have failed, 3 some, 1 error.'
    )


def run(args: argparse.Namespace) -> int:
    found = tally.Tally(args.logs)
    if args.format == 'json':
        output.print_json(
            {
                'result': found.result,
                'starts_in_report_mode': found.starts,
                'differences': list(map(dataclasses.asdict, found.kinds())),
                'failures': [
                    {**dataclasses.asdict(difference), 'place': place}
                    for difference, place in found.failures
                ],
                'unreadable': found.unreadable,
            }
        )
    else:
        _print_tables(found)
        output.print_lines(_conclusion(found))
    if found.result == tally.INCOMPLETE:
        raise errors.Error(_unreadable(found))
    return _EXIT_UNSAFE if found.result == tally.UNSAFE else 0


def _print_tables(found: tally.Tally) -> None:
    if kinds := found.kinds():
        output.print_table(
            ['Outcome', 'Reason', 'Requests', 'Flavors', "Nova's hosts"],
            [
                [k.outcome, k.code, k.requests, _top(k.flavors), _top(k.hosts)]
                for k in kinds
            ],
            right=['Requests'],
        )
    if failures := found.failures[:_FAILURES_SHOWN]:
        output.print_table(
            ['Outcome', 'Instance', 'Reason', 'Logged at'],
            [[d.outcome, d.instance, d.code, place] for d, place in failures],
        )


def _top(counts: dict[str, int]) -> list[str]:
    lines = [f'{name} ({count})' for name, count in counts.items()]
    if len(lines) > _NAMES_SHOWN + 1:
        lines[_NAMES_SHOWN:] = [f'{len(lines) - _NAMES_SHOWN} more']
    return lines


def _conclusion(found: tally.Tally) -> list[str]:
    if found.result == tally.NO_EVIDENCE:
        return [
            'These logs show no difference, but also no start in report '
            "mode. Check that they are nova-scheduler's, at level INFO, and "
            'that mode = report was set.'
        ]
    lines = []
    outcomes = [entry.difference.outcome for entry in found.failures]
    if found.result == tally.SAFE:
        lines.append('Safe to enforce: no boot would have failed.')
    elif found.result == tally.UNSAFE:
        lines.append(
            f'Not safe to enforce. Requests that would have failed: '
            f'{outcomes.count(log_lines.WOULD_FAIL)}; that may have: '
            f'{outcomes.count(log_lines.MAY_FAIL)}.'
        )
        if len(outcomes) > _FAILURES_SHOWN:
            lines.append('--format json lists them all.')
        if found.unreadable:
            lines.append(_unreadable(found))
    if any(kind.outcome == log_lines.MAY_MOVE for kind in found.kinds()):
        lines.append(
            'The hook was off, so a may-move could also have failed, if a '
            'later filter refused the other hosts.'
        )
    return lines


def _unreadable(found: tally.Tally) -> str:
    return (
        f'Lines of report mode that are cut off, or of an older release: '
        f'{len(found.unreadable)}, the first at {found.unreadable[0]}. They '
        f'may hide a failure.'
    )
