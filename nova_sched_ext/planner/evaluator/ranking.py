"""Orders the hosts that fit, with the cloud's weighers."""

from collections.abc import Mapping, Sequence
from typing import Any

from nova import weights as nova_weights
from oslo_log import log as logging

from nova_sched_ext.cloud import model
from nova_sched_ext.planner.evaluator.shape import Shape
from nova_sched_ext.planner.evaluator.verdicts import Fit
from nova_sched_ext.planner.evaluator.verdicts import Stop
from nova_sched_ext.planner.evaluator.verdicts import Verdict
from nova_sched_ext.scheduler import current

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
    """Like the passes of a multi-create, it weighs again what has changed."""

    def __init__(self, shape: Shape, guest: model.Guest, group: Any) -> None:
        self.request = shape.request(guest, group)
        self._weighers = shape.loaded.manager.weighers
        self._weighed = shape.loaded.manager.weight_handler.object_class
        self._rows: dict[Fit, tuple[Any, ...]] = {}

    def rank(self, fits: Sequence[Fit]) -> list[Fit]:
        totals = [0.0] * len(fits)
        with current.serving(self.request):
            self._add_rows([fit for fit in fits if fit not in self._rows])
            weighed, *columns = zip(
                *map(self._rows.__getitem__, fits), strict=True
            )
            for weigher, multipliers, raw in zip(
                self._weighers, columns[::2], columns[1::2], strict=True
            ):
                if not any(multipliers):
                    continue
                if not _weighs_each_alone(weigher):
                    raw = self._weigh(weigher, weighed)
                if weigher.minval in (None, 0) and not any(raw):
                    continue
                scaled = nova_weights.normalize(
                    raw, weigher.minval, weigher.maxval
                )
                totals = [
                    total + multiplier * weight
                    for total, multiplier, weight in zip(
                        totals, multipliers, scaled, strict=True
                    )
                ]
        order = sorted(range(len(fits)), key=totals.__getitem__, reverse=True)
        return [fits[position] for position in order]

    def _add_rows(self, fits: Sequence[Fit]) -> None:
        """A row: nova's WeighedHost, then a multiplier and a weight each."""
        weighed = [self._weighed(fit.host_state, 0.0) for fit in fits]
        columns: list[Sequence[Any]] = [weighed]
        for weigher in self._weighers:
            columns.append([weigher.weight_multiplier(w.obj) for w in weighed])
            alone = _weighs_each_alone(weigher)
            columns.append(
                self._weigh(weigher, weighed) if alone else [0] * len(fits)
            )
        self._rows.update(zip(fits, zip(*columns, strict=True), strict=True))

    def _weigh(self, weigher: Any, weighed: Sequence[Any]) -> tuple[Any, ...]:
        try:
            return tuple(weigher.weigh_objects(weighed, self.request.spec))
        except Exception:
            # Such as nova's ImagePropertiesWeigher, which reads the database.
            LOG.debug('%s is neutral', type(weigher).__name__, exc_info=True)
            return (0,) * len(weighed)


def _weighs_each_alone(weigher: Any) -> bool:
    inherited = nova_weights.BaseWeigher.weigh_objects
    return type(weigher).weigh_objects is inherited
