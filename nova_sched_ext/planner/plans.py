"""Opens a draft over a cloud, and makes a plan of it."""

from collections.abc import Iterator, Sequence
import contextlib
import dataclasses

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.planner import evaluator
from nova_sched_ext.planner.moves import draft as drafts
from nova_sched_ext.planner.moves import steps
from nova_sched_ext.planner.moves.destinations import Destinations
from nova_sched_ext.planner.to_nova import plugin_switch

_NOTES = {
    'host-topology': (
        "The APIs show no host's NUMA cells or PCI devices, so guests that "
        'need them are not judged.'
    ),
    'options': (
        "The APIs show no nova.conf, so nova's default filters and the "
        "plugin's are assumed."
    ),
}


@contextlib.contextmanager
def drafting(
    cloud: model.Cloud,
    most_moves: int | None = None,
    progress: drafts.Progress = lambda stage, done, total: None,
) -> Iterator[Destinations]:
    """Every rule of ours holds, even where the cloud does not enforce it.

    A move that broke one would leave a new finding behind.
    """
    with evaluator.opened(plugin_switch.with_every_rule(cloud)) as asking:
        yield Destinations(
            drafts.Draft(
                asking,
                None if most_moves is None else drafts.Limits(most_moves),
                progress,
            )
        )


def notes_on(cloud: index.Index) -> list[str]:
    return [note for kind, note in _NOTES.items() if cloud.lacks(kind)]


def move_of(made: drafts.Made) -> plan.Move:
    guest = made.before
    return plan.Move(
        guest.uuid,
        guest.name,
        guest.host or '',
        made.after.host or '',
        'live' if made.action == drafts.LIVE else 'cold',
        memory_mb=guest.flavor.memory_mb,
    )


def finish(
    draft: drafts.Draft,
    goal: str,
    unplaced: Sequence[plan.Unplaced],
    *,
    complete: bool = True,
    disable: Sequence[model.Host] = (),
) -> plan.Plan:
    state, before = draft.state, index.Index(draft.state.cloud)
    touched = {host.uuid for host in disable} | {
        draft.host_of(guest).uuid
        for made in draft.moves
        for guest in (made.before, made.after)
    }
    hosts = [host for host in before.hosts if host.uuid in touched]
    return plan.Plan(
        plan.VERSION,
        goal,
        complete and not unplaced,
        tuple(
            dataclasses.replace(move_of(made), step=step)
            for step, made in steps.numbered(draft)
        ),
        tuple(sorted(unplaced, key=lambda left: (left.host or '', left.name))),
        disable=tuple(sorted({host.name for host in disable})),
        nodes={host.name: host.uuid for host in hosts},
        loads=tuple(
            plan.Load(
                host.name,
                round(load.load(before, host), 1),
                round(load.load(state, state.nodes[host.uuid]), 1),
            )
            for host in hosts
        ),
        notes=(*notes_on(state), *draft.notes),
        read_at=state.cloud.read_at,
    )
