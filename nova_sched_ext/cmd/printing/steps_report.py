"""How ``heal`` and ``tag`` describe their changes to Placement."""

import collections
from collections.abc import Sequence

from nova_sched_ext.operations import steps


def summary(plan: Sequence[steps.Step], applied: bool) -> str:
    statuses = collections.Counter(step.status for step in plan)
    counts = ', '.join(f'{n} {name}' for name, n in sorted(statuses.items()))
    if 'planned' in statuses and not applied:
        return f'{counts}. Nothing was changed; add --apply to do so.'
    return f'{counts or "Nothing to do"}.'


def outcome(step: steps.Step) -> str:
    return f'{step.status}: {step.reason}' if step.reason else step.status
