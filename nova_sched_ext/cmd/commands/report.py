"""``nova-sched-ext report``."""

import argparse
from collections.abc import Iterator
import dataclasses

from nova_sched_ext import errors
from nova_sched_ext.checks import base
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd.logs import tally
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.scheduler import log_lines

_NAMES_WIDTH = 30
_FAILURES_SHOWN = 10


def run(args: argparse.Namespace) -> int:
    found = tally.Tally(args.logs, args.min_requests)
    if args.format == 'json':
        output.print_json(
            {
                'result': found.result,
                'requests': found.requests,
                'starts_in_report_mode': found.starts,
                'differences': found.kinds(),
                'failures': [
                    {**dataclasses.asdict(difference), 'place': place}
                    for difference, place in found.failures
                ],
                'unreadable': list(found.unreadable),
                'quoted': found.quoted,
            }
        )
    else:
        _print_tables(found)
        output.print_lines(_conclusion(found))
    if found.result == tally.INCOMPLETE:
        raise errors.Error(_unreadable(found))
    return 0 if found.result == tally.SAFE else arguments.EXIT_SHORT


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
    names = [f'{output.text(name)} ({n})' for name, n in counts.items()]
    return output.wrapped(base.first_few(names), 0, width=_NAMES_WIDTH)


def _conclusion(found: tally.Tally) -> Iterator[str]:
    yield f'Requests that report mode judged: {found.requests}.'
    if found.quoted:
        yield (
            'Lines in which nova only quotes such a message, not counted: '
            f'{len(found.quoted)}, the first at {found.quoted[0]}.'
        )
    if found.result == tally.SAFE:
        yield 'Safe to enforce: none of them would have failed.'
    elif found.result == tally.NO_EVIDENCE:
        yield _no_evidence(found)
    elif found.result == tally.UNSAFE:
        yield (
            'Not safe to enforce. Requests that would have failed: '
            f'{len(found.with_outcome(log_lines.WOULD_FAIL))}; that may have: '
            f'{len(found.with_outcome(log_lines.MAY_FAIL))}.'
        )
        if len(found.failures) > _FAILURES_SHOWN:
            yield '--format json lists them all.'
        if found.unreadable:
            yield _unreadable(found)
    if found.with_outcome(log_lines.MAY_MOVE):
        yield (
            'The hook was off, so the logs cannot tell whether a may-move '
            'request would have failed: a later filter may refuse the other '
            'hosts. Run report mode with placement_hook = true to find out.'
        )


def _no_evidence(found: tally.Tally) -> str:
    if found.requests:
        return (
            f'Too little evidence: --min-requests is {found.min_requests}. '
            'Let report mode run for longer.'
        )
    if found.starts:
        return (
            'No evidence: a scheduler started in report mode, but these logs '
            'show no request. Let it run for longer.'
        )
    return (
        'No evidence: these logs show no request, and no start in report '
        "mode. Check that they are nova-scheduler's, at level INFO, and that "
        'mode = report was set.'
    )


def _unreadable(found: tally.Tally) -> str:
    place, cause = next(iter(found.unreadable.items()))
    return (
        f'Lines that cannot be read, and may hide a failure: '
        f'{len(found.unreadable)}. The first, {place}, {cause}. Give the '
        'whole log as text, or packed in a file named .gz, .bz2 or .xz. '
        'Export a journal with "journalctl --all".'
    )
