"""What ``maintain`` would do, is doing, and did."""

from collections.abc import Iterator
import dataclasses
import math
import time

from nova_sched_ext.cmd.printing import apply_report
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import run as runs
from nova_sched_ext.operations.maintain import skips
from nova_sched_ext.operations.maintain.outcome import Outcome


class Reporter:
    """A line on stderr for each event, with the count of hosts done."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    def host(self, name: str | None, event: str) -> None:
        count = f'{len(self._outcome.done)}/{len(self._outcome.hosts)}'
        subject = f'{name}: ' if name else ''
        line = f'{time.strftime("%H:%M:%S")} [{count} hosts] {subject}{event}'
        output.say(line)

    def move(self, run: runs.Run, job: migration.Job) -> None:
        self.host(None, apply_report.event(run, job))


def print_outcome(outcome: Outcome, format: str) -> None:
    if format == 'json':
        output.print_json(
            {
                'complete': outcome.complete,
                **dataclasses.asdict(outcome),
                'left': outcome.left,
                'windows': outcome.windows,
            }
        )
        return
    if outcome.dry_run:
        _print_batches(outcome)
        _print_windows(outcome)
    for skip in outcome.skipped:
        _print_skip(skip)
    for paragraph in _summary(outcome):
        _print_paragraph(paragraph)


def _print_paragraph(text: str) -> None:
    """A command at its end gets a line of its own, ready to be pasted."""
    text, cut, command = text.partition(': openstack ')
    text += cut[:1]
    output.print_lines(output.wrapped(text, 0))
    if command:
        output.print_lines([f'  openstack {command}'])


def _print_batches(outcome: Outcome) -> None:
    for number, batch in enumerate(outcome.batches, 1):
        _print_paragraph(
            f'Batch {number}, window {batch.window}, about '
            f'{_minutes(batch.seconds)}: {", ".join(batch.hosts)}'
        )
        if batch.moves:
            output.print_table(
                ('Step', 'Server', 'From', 'To', 'Kind', 'Stops it'),
                (
                    (m.step, m.name, m.source, m.destination, m.kind)
                    + ('yes' if m.stops else '',)
                    for m in batch.moves
                ),
                right=('Step',),
            )
        print()


def _print_windows(outcome: Outcome) -> None:
    for window in outcome.windows:
        _print_paragraph(
            f'Window {window.window}: {len(window.hosts)} host(s) in about '
            f'{_minutes(window.seconds)}'
        )
        if window.projects:
            output.print_table(
                ('Project', 'Servers moved', 'Of those, stopped'),
                (
                    (name, len(project.moved), len(project.stopped))
                    for name, project in sorted(window.projects.items())
                ),
                right=('Servers moved', 'Of those, stopped'),
            )
        print()


def _minutes(seconds: int) -> str:
    return f'{math.ceil(seconds / 60):,} min'


def _print_skip(skip: skips.Skip) -> None:
    _print_paragraph(f'Skipped: {skip.host}')
    if skip.unplaced:
        output.print_table(
            ('Server', 'UUID', 'Why it stays'),
            ((left.name, left.server, left.code) for left in skip.unplaced),
        )
    for advice in skip.advice:
        _print_paragraph(advice)
    print()


def _summary(outcome: Outcome) -> Iterator[str]:
    yield from outcome.notes
    yield from outcome.problems
    if outcome.held:
        yield f'Still disabled: {", ".join(outcome.held)}.'
    if outcome.problems and outcome.held:
        yield 'Remove the cause, and run the same command again to go on.'
    if outcome.out_of_time and not outcome.batches:
        yield 'No batch fitted into the window. Give more --window-minutes.'
    elif outcome.out_of_time:
        yield (
            'The window has no time for a further batch. Run the same command '
            'in the next one.'
        )
    moves = [move for batch in outcome.batches for move in batch.moves]
    hosts = len(outcome.hosts)
    if outcome.dry_run:
        planned = sum(len(batch.hosts) for batch in outcome.batches)
        verdict = (
            f'Nothing was changed. Hosts: {planned} of {hosts} in '
            f'{len(outcome.batches)} batch(es) and '
            f'{len(outcome.windows)} window(s)'
        )
    else:
        word = 'Done' if outcome.complete else 'Not complete'
        verdict = f'{word}. Hosts: {len(outcome.done)} of {hosts} done'
    yield (
        f'{verdict}, {len(outcome.skipped)} skipped. Moves: {len(moves)} for '
        f'{len({move.server for move in moves})} server(s), of which '
        f'{sum(bool(move.stops) for move in moves)} stop a server.'
    )
