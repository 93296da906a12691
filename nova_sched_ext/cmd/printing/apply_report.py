"""What ``apply`` is about to do, and what became of it."""

from collections.abc import Iterator
import dataclasses
import sys
from typing import TextIO

from nova_sched_ext.cmd.printing import output
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import plan_progress
from nova_sched_ext.operations.apply import run as runs

_ORDER = (migration.DONE, migration.MOVING, migration.FAILED, migration.LEFT)


def _table(run: runs.Run) -> list[str]:
    if not run.jobs:
        return []
    return output.format_table(
        ('Step', 'Server', 'Name', 'From', 'To', 'How', 'Status'),
        (
            (
                job.move.step,
                job.move.server,
                job.move.name,
                job.move.source,
                job.move.destination,
                job.move.kind,
                job.status,
            )
            for job in run.jobs
        ),
        right=('Step',),
    ).split('\n')


def _print(lines: list[str], stream: TextIO) -> None:
    for line in lines:
        print(output.text(line), file=stream, flush=True)


def _failures(run: runs.Run) -> list[str]:
    return [
        f'{job.move.name} ({job.move.server}): {job.reason}'
        for job in run.jobs
        if job.reason
    ]


def _incomplete(run: runs.Run) -> list[str]:
    if run.plan.complete:
        return []
    return ['The plan is incomplete: it does not reach its goal.']


def print_plan(run: runs.Run, stream: TextIO) -> None:
    lines = [*_table(run), *run.plan.notes, *_incomplete(run)]
    lines += _failures(run)
    if run.stopped:
        lines.append('Only the moves under way will be finished.')
    elif run.to_disable:
        lines.append(f'First it disables {", ".join(run.to_disable)}.')
    _print([*lines, *_costs(run)], stream)


def _costs(run: runs.Run) -> Iterator[str]:
    if cold := sum(job.stops for job in run.to_begin):
        yield f'{cold} cold move(s) each stop a server for a while.'
    for job in run.evacuations:
        if job.erases_disks():
            yield (
                f'{job.move.name} loses its local disks, unless they are on '
                'shared storage.'
            )


def print_dry_run(run: runs.Run, format: str) -> None:
    if format == 'json':
        output.print_json(
            {**document(run), 'dry_run': True, 'ready': run.is_sound}
        )
        return
    lines = [*_table(run), *run.plan.notes, *_incomplete(run), *_costs(run)]
    lines += [*_failures(run), *run.problems, *run.notes]
    if run.to_disable:
        lines.append(f'It would first disable {", ".join(run.to_disable)}.')
    verdict = 'The plan no longer fits the cloud. Plan again.'
    if run.is_sound:
        verdict = (
            "The plan still fits the cloud. Nova's scheduler judges each move "
            'as it is made.'
        )
    _print([*lines, f'Nothing was changed. {verdict}'], sys.stdout)


def event(run: runs.Run, job: migration.Job) -> str:
    move, done = job.move, len(run.having(migration.DONE))
    line = (
        f'[{done}/{len(run.jobs)}] {move.name}: {move.source} -> '
        f'{move.destination}, {move.kind}: {job.status}'
    )
    if job.status == migration.MOVING and job.notice:
        line += f': {job.notice}'
    elif job.reason:
        line += f': {job.reason}'
    return line


def print_result(run: runs.Run) -> None:
    done = run.done
    counts = ', '.join(
        f'{len(jobs)} {status}'
        for status in _ORDER
        if (jobs := run.having(status))
    )
    lines = [] if done else [*_table(run), *_failures(run), *run.problems]
    if run.disabled:
        lines.append(f'Disabled {", ".join(run.disabled)}.')
    lines.append(
        f'{"Done" if done else "Stopped"}. Moves: {counts or "none"}.'
    )
    if done and (hosts := plan_progress.hosts_to_empty(run.plan)):
        lines.append(f'Empty now: {", ".join(hosts)}.')
    if done and not run.reached_goal:
        lines += _incomplete(run)
    elif any(job.did_harm for job in run.jobs):
        lines.append('Mend the servers above first. Then run this again.')
    elif not done:
        lines.append(
            'Run this again to go on, or plan again if the cloud has changed.'
        )
    _print([*lines, *run.notes], sys.stdout)


def document(run: runs.Run) -> dict[str, object]:
    return {
        'done': run.done,
        'complete': run.reached_goal,
        'moves': [
            {
                **dataclasses.asdict(job.move),
                'status': job.status,
                'reason': job.reason,
            }
            for job in run.jobs
        ],
        'disabled': run.disabled,
        'remaining': run.remaining,
        'problems': run.problems,
        'notes': run.notes,
    }
