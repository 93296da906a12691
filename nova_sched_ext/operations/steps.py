"""The planned steps of ``tag`` and ``heal``, and how they are carried out."""

from collections.abc import Callable, Sequence
import dataclasses
from typing import TypeVar

from nova_sched_ext import errors
from nova_sched_ext.cloud import placement
from nova_sched_ext.progress import Progress

PLANNED = 'planned'
DONE = 'done'
#: Left alone on purpose.
SKIPPED = 'skipped'
NO_ROOM = 'no-room'
FAILED = 'failed'


@dataclasses.dataclass(frozen=True, kw_only=True)
class Step:
    status: str = PLANNED
    #: Why it is not planned or done.
    reason: str | None = None


S = TypeVar('S', bound=Step)


def exit_status(results: Sequence[Step], applied: bool) -> int:
    """1 if a change could not be made, and 3 if one is left out."""
    statuses = {step.status for step in results}
    if applied and statuses & {FAILED, NO_ROOM}:
        return 1
    return 0 if statuses <= {PLANNED, DONE} else 3


class Skip(Exception):
    """The cloud has changed since the plan, and the step no longer applies."""


def carry_out(
    plan: Sequence[S],
    perform: Callable[[S], S],
    stage: str,
    progress: Progress,
) -> list[S]:
    """Perform the planned steps. One that fails does not stop the others."""
    results = []
    not_tried = None
    for done, step in enumerate(plan):
        progress(stage, done, len(plan))
        if step.status != PLANNED:
            results.append(step)
            continue
        status, reason = FAILED, not_tried
        try:
            # Once Placement is silent, each try could cost a whole timeout.
            if not not_tried:
                step, status = perform(step), DONE
        except Skip as skip:
            status, reason = SKIPPED, str(skip)
        except placement.NoRoom as error:
            status, reason = NO_ROOM, str(error)
        except placement.Unreachable as error:
            reason = f'Placement did not answer: {error}'
            not_tried = 'not tried, since Placement stopped answering'
        except errors.Error as error:
            reason = str(error)
        results.append(dataclasses.replace(step, status=status, reason=reason))
    return results
