"""Orders the hosts that fit, with the cloud's weighers."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from nova import weights as nova_weights
from oslo_log import log as logging

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.shape import Shape
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.evaluator.verdicts import Verdict
from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler import weighing_loop

LOG = logging.getLogger(__name__)


def rank(
    shape: Shape,
    guest: model.Guest,
    group: Any,
    verdicts: Mapping[str, Verdict],
) -> list[Fit]:
    fits = [v for v in verdicts.values() if isinstance(v, Fit)]
    if len(fits) < 2:
        return fits
    weighing: _Weighing
    if group or shape.loaded.spans_hosts:
        weighing = _Weighing(shape, guest, group)
    else:
        weighing = shape.weighing or _Weighing(shape, guest, None)
        shape.weighing = weighing
    # A weigher may look at why the filters refused other hosts.
    weighing.request.refusals = {
        uuid: verdict.refusal
        for uuid, verdict in verdicts.items()
        if isinstance(verdict, Stop)
    }
    return weighing.rank(fits)


class _Weighing:
    """Remembers the weights of the hosts that have not changed since."""

    def __init__(self, shape: Shape, guest: model.Guest, group: Any) -> None:
        self.request = shape.request(guest, group)
        self._weighers = shape.loaded.manager.weighers
        #: Raw weights, by weigher and then by HostState.
        self._known = collections.defaultdict[Any, dict[Any, Any]](dict)

    def rank(self, fits: Sequence[Fit]) -> list[Fit]:
        by_state = {fit.host_state: fit for fit in fits}
        with current.serving(self.request):
            weighed = weighing_loop.weigh(
                self._weighers, by_state, self.request.spec, self._ask
            )
        return [by_state[each.obj] for each in weighed]

    def _ask(self, weigher: Any, weighed: Sequence[Any], spec: Any) -> Any:
        if not _weighs_each_alone(weigher):
            return _ask_or_neutral(weigher, weighed, spec)
        known = self._known[weigher]
        if new := [each for each in weighed if each.obj not in known]:
            weights = _ask_or_neutral(weigher, new, spec)
            known.update(zip((e.obj for e in new), weights, strict=True))
        return [known[each.obj] for each in weighed]


def _ask_or_neutral(weigher: Any, weighed: Sequence[Any], spec: Any) -> Any:
    try:
        return list(weigher.weigh_objects(weighed, spec))
    except Exception:
        # Such as nova's ImagePropertiesWeigher, which reads the database.
        LOG.debug('%s is neutral', type(weigher).__name__, exc_info=True)
        return [0] * len(weighed)


def _weighs_each_alone(weigher: Any) -> bool:
    inherited = nova_weights.BaseWeigher.weigh_objects
    return type(weigher).weigh_objects is inherited
