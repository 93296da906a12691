"""Opens a draft over a cloud, and makes a plan of it."""

from collections.abc import Iterator, Sequence
import contextlib

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.analysis import storage
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.to_nova import plugin_switch
from nova_sched_ext.planner import draft as drafts
from nova_sched_ext.planner import steps
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.limits import Limits
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import forward
from nova_sched_ext.progress import silent


@contextlib.contextmanager
def drafting(
    cloud: model.Cloud,
    limits: Limits | None = None,
    progress: Progress = silent,
) -> Iterator[Draft]:
    """Every rule of the plugin holds, even if the cloud does not enforce it.

    A move that broke one would leave a new finding behind.
    """
    with evaluator.opened(plugin_switch.with_every_rule(cloud)) as asking:
        yield Draft(asking, limits or Limits(), forward(progress, 'Planning'))


def move_of(draft: Draft, made: drafts.Made, step: int = 1) -> plan.Move:
    guest, kind = made.before, plan.KIND_OF_ACTION[made.action]
    hosts = draft.host_of(guest), draft.host_of(made.after)
    return plan.Move(
        guest.uuid,
        guest.name,
        guest.host or '',
        made.after.host or '',
        kind,
        step,
        guest.flavor.memory_mb,
        drafts.stops(guest, made.action),
        storage.copied_gb(draft.state, guest, *hosts),
        guest.project_id,
        kind == 'evacuate' and storage.loses_disk(draft.state, guest, *hosts),
    )


def finish(
    draft: Draft,
    goal: str,
    unplaced: Sequence[plan.Unplaced] = (),
    *,
    complete: bool = True,
    fewest_possible: bool = False,
    disable: Sequence[model.Host] = (),
    notes: Sequence[str] = (),
    first: int = 0,
) -> plan.Plan:
    """:param first: leave out the moves before this one, and the loads."""
    state = draft.state
    touched = {host.uuid for host in disable} | {
        draft.host_of(guest).uuid
        for made in draft.moves[first:]
        for guest in (made.before, made.after)
    }
    hosts = [host for host in state.hosts if host.uuid in touched]
    doubts = (
        (
            before,
            mobility.doubt(
                state,
                before,
                draft.host_of(before),
                draft.host_of(after),
                action,
            ),
        )
        for action, before, after in draft.moves[first:]
    )
    complete = complete and not unplaced
    return plan.Plan(
        plan.version_of(goal),
        goal,
        complete,
        tuple(
            move_of(draft, made, step)
            for step, made in steps.numbered(draft, first)
        ),
        tuple(sorted(unplaced, key=lambda left: (left.host or '', left.name))),
        disable=tuple(sorted({host.name for host in disable})),
        nodes={host.name: host.uuid for host in hosts},
        loads=() if first else tuple(_loads(state, hosts)),
        notes=(*unjudged.notes(state), *mobility.notes_on(doubts), *notes),
        read_at=state.cloud.read_at,
        fewest_possible=complete and fewest_possible,
    )


def _loads(
    state: index.Index, hosts: Sequence[model.Host]
) -> Iterator[plan.Load]:
    before = index.Index(state.cloud)
    given = {host.uuid: host for host in before.hosts}
    for host in hosts:
        yield plan.Load(
            host.name,
            round(load.load(before, given[host.uuid]), 1),
            round(load.load(state, host), 1),
        )
