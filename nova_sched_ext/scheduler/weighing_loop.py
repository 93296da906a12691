"""The one weighing loop, for the scheduler, report mode and the tools.

It gives the weights of nova's own loop bit for bit, since it makes the same
additions in the same order. It is faster because it leaves out the four dicts
of all hosts that nova builds for its debug log, and because it looks up a
multiplier once for all hosts that share it. It keeps no state.
"""

from collections.abc import Callable, Iterable, Sequence
import logging
import math
import operator
from typing import Any

from nova import weights as nova_weights
from nova.scheduler import weights as host_weights

from nova_sched_ext.scheduler import noop_filters
from nova_sched_ext.scheduler import releases

_NOVA_LOG = logging.getLogger(nova_weights.__name__)


def can_replace_novas() -> bool:
    """False with debug logging, and on a release that no test covers."""
    return releases.is_tested(
        releases.installed()
    ) and not _NOVA_LOG.isEnabledFor(logging.DEBUG)


def ask_weigher(weigher: Any, weighed: Sequence[Any], spec: Any) -> Any:
    return weigher.weigh_objects(weighed, spec)


def weigh(
    weighers: Iterable[Any],
    states: Iterable[Any],
    spec: Any,
    ask: Callable[[Any, Sequence[Any], Any], Any] = ask_weigher,
    listener: Callable[[Any, list[float]], None] | None = None,
) -> list[Any]:
    """Nova's WeighedHosts, best first, like ``get_weighed_objects``.

    :param ask: gets one weigher's raw weights for the WeighedHosts.
    :param listener: is told what each weigher adds to each of ``states``.
    """
    weighed = [host_weights.WeighedHost(state, 0.0) for state in states]
    if len(weighed) <= 1:
        return weighed
    multipliers = _Multipliers([each.obj for each in weighed])
    for weigher in weighers:
        if noop_filters.is_idle(weigher, spec):
            raw = [0] * len(weighed)
        else:
            raw = ask(weigher, weighed, spec)
        scores = list(
            nova_weights.normalize(raw, weigher.minval, weigher.maxval)
        )
        factors = multipliers.of(weigher, len(scores))
        if listener:
            listener(weigher, list(map(operator.mul, factors, scores)))
        # Zeros add nothing, unless a multiplier is infinite or nan.
        if any(scores) or not math.isfinite(sum(factors)):
            for each, factor, score in zip(
                weighed, factors, scores, strict=False
            ):
                each.weight += factor * score
    return sorted(weighed, key=operator.attrgetter('weight'), reverse=True)


class _Multipliers:
    """Asks nova's own weighers once for all hosts with the same overrides."""

    def __init__(self, states: Sequence[Any]) -> None:
        self._states = states
        aggregates = {id(a): a for state in states for a in state.aggregates}
        overriding = {
            key for key, each in aggregates.items() if _overrides(each)
        }
        self._kinds: list[tuple[int, ...]] = [()] * len(states)
        if overriding:
            self._kinds = [
                tuple(filter(overriding.__contains__, map(id, s.aggregates)))
                for s in states
            ]
        self._samples = dict(zip(self._kinds, states, strict=True))

    def of(self, weigher: Any, count: int) -> list[float]:
        """The weigher's multipliers for the first ``count`` hosts."""
        ask = weigher.weight_multiplier
        if not releases.is_upstream(type(weigher)):
            # Another package's may depend on anything about the host.
            return list(map(ask, self._states[:count]))
        answers = {kind: ask(state) for kind, state in self._samples.items()}
        if len(answers) == 1:
            return [*answers.values()] * count
        return list(map(answers.__getitem__, self._kinds))


def _overrides(aggregate: Any) -> bool:
    keys = aggregate.metadata or ()
    return any(key.endswith('_weight_multiplier') for key in keys)
