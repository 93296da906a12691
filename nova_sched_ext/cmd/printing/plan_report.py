"""What ``plan`` prints."""

from collections.abc import Collection, Iterator
import math
import textwrap

from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cmd.printing import output

_WIDTH = 79


def print_plan(
    plan: plans.Plan, format: str, paused: Collection[str] = ()
) -> None:
    """:param paused: the UUIDs of the guests that Watcher cannot move."""
    if format == 'json':
        output.print_json(plan)
    elif format == 'watcher':
        actions = [
            *map(_disabling, plan.disable),
            *map(_migration, plan.moves),
        ]
        output.print_json({'actions': actions})
        output.warn(list(_lost_on_watcher(plan, paused)))
    else:
        _print_tables(plan)


def _disabling(host: str) -> dict[str, object]:
    return {
        'action_type': 'change_nova_service_state',
        'resource_id': host,
        'input_parameters': {
            'resource_name': host,
            'state': 'disabled',
            'disabled_reason': disabling.DRAINED,
        },
    }


def _migration(move: plans.Move) -> dict[str, object]:
    return {
        'action_type': 'migrate',
        'resource_id': move.server,
        'input_parameters': {
            'migration_type': move.kind,
            'source_node': move.source,
            'destination_node': move.destination,
        },
    }


def _lost_on_watcher(
    plan: plans.Plan, paused: Collection[str]
) -> Iterator[str]:
    for left in plan.unplaced:
        cause = left.code
        if left.server in paused:
            cause = 'Watcher cannot move a paused guest'
        yield f'{left.name} ({left.server}) is left: {cause}'
    if plan.moves and plan.moves[-1].step > 1:
        yield 'The order matters: have Watcher run one migration at a time.'
    yield from plan.notes


def _print_tables(plan: plans.Plan) -> None:
    if plan.moves:
        output.print_table(
            (
                'Step',
                'Server',
                'From',
                'To',
                'Kind',
                'Stops',
                'Memory, MB',
                'Disk, GB',
            ),
            (
                (
                    m.step,
                    m.name,
                    m.source,
                    m.destination,
                    m.kind,
                    'yes' if m.stops else 'no',
                    m.memory_mb,
                    _disk(m),
                )
                for m in plan.moves
            ),
            right=('Step', 'Memory, MB', 'Disk, GB'),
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
    hosts = ', '.join(plan.disable)
    disabled = [f'Hosts to disable: {hosts}.'] if hosts else []
    for paragraph in (*plan.notes, *disabled, _summary(plan)):
        output.print_lines(
            textwrap.wrap(
                output.text(paragraph), _WIDTH, break_on_hyphens=False
            )
        )


def _disk(move: plans.Move) -> str:
    return f'{move.disk_gb} lost' if move.loses_disk else str(move.disk_gb)


def _bars(plan: plans.Plan) -> Iterator[str]:
    names = [output.text(load.host) for load in plan.loads]
    width = max(map(len, names))

    def bar(percent: float) -> str:
        return output.load_bar(round(percent), 100, 3).replace('/100', '%')

    before = 'fullest resource, before'.ljust(len(bar(0)))
    yield f'{"":{width}}  {before}   after'
    for name, load in zip(names, plan.loads, strict=True):
        yield f'{name:{width}}  {bar(load.before)}   {bar(load.after)}'


def _summary(plan: plans.Plan) -> str:
    verdict = 'complete' if plan.complete else 'incomplete'
    if not plan.moves:
        need = 'is needed' if plan.complete else 'was found'
        return f'The plan is {verdict}: no move {need}.'
    stops = sum(bool(move.stops) for move in plan.moves)
    copied = [move for move in plan.moves if move.kind != 'evacuate']
    memory_gb = sum(move.memory_mb for move in copied) / 1024
    disk_gb = sum(move.disk_gb for move in copied)
    minutes = math.ceil((plan.seconds or 0) / 60)
    fewest = ', the fewest possible' if plan.fewest_possible else ''
    return (
        f'The plan is {verdict}. Moves: {len(plan.moves)}{fewest}. Guests '
        f'stopped: {stops}. Memory: {memory_gb:,.1f} GiB. Disk copied: '
        f'{disk_gb:,} GB. Time: about {minutes:,} min. Save it with --format '
        'json, and give the file to "nova-sched-ext apply".'
    )
