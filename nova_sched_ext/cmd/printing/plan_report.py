"""What ``plan`` prints."""

from collections.abc import Iterator
import dataclasses
import textwrap

from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd.printing import bars
from nova_sched_ext.cmd.printing import output

_WIDTH = 79


def print_plan(plan: plans.Plan, format: str) -> None:
    if format == 'json':
        output.print_json(dataclasses.asdict(plan))
    elif format == 'watcher':
        output.print_json({'actions': list(map(_watcher_action, plan.moves))})
        live_cloud.warn(list(_lost_on_watcher(plan)))
    else:
        _print_tables(plan)


def _watcher_action(move: plans.Move) -> dict[str, object]:
    return {
        'action_type': 'migrate',
        'resource_id': move.server,
        'input_parameters': {
            'migration_type': move.kind,
            'source_node': move.source,
            'destination_node': move.destination,
        },
    }


def _lost_on_watcher(plan: plans.Plan) -> Iterator[str]:
    for left in plan.unplaced:
        yield f'{left.name} ({left.server}) is left: {left.code}'
    if plan.disable:
        yield f'Disable nova-compute first on {", ".join(plan.disable)}.'
    if plan.moves and plan.moves[-1].step > 1:
        yield 'The order matters: have Watcher run one migration at a time.'
    yield from plan.notes


def _print_tables(plan: plans.Plan) -> None:
    if plan.moves:
        output.print_table(
            ('Step', 'Server', 'From', 'To', 'Kind', 'Memory, MB'),
            (
                (m.step, m.name, m.source, m.destination, m.kind, m.memory_mb)
                for m in plan.moves
            ),
            right=('Step', 'Memory, MB'),
        )
        print()
        output.print_lines(_bars(plan))
        print()
    if plan.unplaced:
        output.print_table(
            ('Left', 'UUID', 'On', 'Why', 'Hosts that refused it'),
            (
                (
                    left.name,
                    left.server if left.host else None,
                    left.host,
                    left.code,
                    [f'{n} {code}' for code, n in left.refusals.items()],
                )
                for left in plan.unplaced
            ),
        )
        print()
    for paragraph in (*plan.notes, _summary(plan)):
        output.print_lines(
            textwrap.wrap(
                output.text(paragraph), _WIDTH, break_on_hyphens=False
            )
        )


def _bars(plan: plans.Plan) -> Iterator[str]:
    names = [output.text(load.host) for load in plan.loads]
    width = max(map(len, names))

    def bar(percent: float) -> str:
        return bars.load_bar(round(percent), 100, 3).replace('/100', '%')

    before = 'fullest resource, before'.ljust(len(bar(0)))
    yield f'{"":{width}}  {before}   after'
    for name, load in zip(names, plan.loads, strict=True):
        yield f'{name:{width}}  {bar(load.before)}   {bar(load.after)}'


def _summary(plan: plans.Plan) -> str:
    verdict = 'complete' if plan.complete else 'incomplete'
    if not plan.moves:
        need = 'is needed' if plan.complete else 'was found'
        return f'The plan is {verdict}: no move {need}.'
    cold = sum(move.kind == 'cold' for move in plan.moves)
    memory_gb = sum(move.memory_mb for move in plan.moves) / 1024
    return (
        f'The plan is {verdict}. Moves: {len(plan.moves)}, of which {cold} '
        f'cold. Memory: {memory_gb:,.1f} GiB. Save it with --format json, and '
        'give the file to "nova-sched-ext apply".'
    )
