"""LoadSpreadWeigher's multiplier, and the weighers that it outvotes."""

from collections.abc import Iterable, Mapping, Sequence
import dataclasses
from typing import NamedTuple

from oslo_config import cfg

from nova_sched_ext import conf
from nova_sched_ext.policy import overcommit

LOAD = 'load_spread_weight_multiplier'
METRICS = 'metrics_weight_multiplier'
DEFAULT_LOAD = 1000.0

#: An operator tells nova to spread or to pack with these multipliers.
RESOURCES = (
    'ram_weight_multiplier',
    'cpu_weight_multiplier',
    'disk_weight_multiplier',
)
#: Nova's defaults, by the aggregate key that overrides each. All but METRICS
#: are also the names of options in ``[filter_scheduler]``.
NOVA_DEFAULTS = {
    **dict.fromkeys(RESOURCES, 1.0),
    'hypervisor_version_weight_multiplier': 1.0,
    'image_props_weight_multiplier': 0.0,
    'io_ops_weight_multiplier': -1.0,
    'num_instances_weight_multiplier': 0.0,
    METRICS: 1.0,
}

_NOVA_WEIGHERS = {
    'hypervisor_version_weight_multiplier': 'HypervisorVersionWeigher',
    'image_props_weight_multiplier': 'ImagePropertiesWeigher',
    'io_ops_weight_multiplier': 'IoOpsWeigher',
    'num_instances_weight_multiplier': 'NumInstancesWeigher',
    METRICS: 'MetricsWeigher',
}
_NOVA, _OURS = 'nova.scheduler.weights.', 'nova_sched_ext.weights.'
_TURN_OFF = (
    f'Set [nova_sched_ext] {LOAD} = 0 to leave the choice to the other '
    'weighers'
)


@dataclasses.dataclass(frozen=True)
class Configured:
    """What nova.conf says about weighing."""

    #: Our option; None if the operator has not set it.
    load: float | None = None
    #: By the keys of ``NOVA_DEFAULTS``. One that is left out has its default.
    nova: Mapping[str, float] = dataclasses.field(default_factory=dict)
    weight_classes: Sequence[str] = ()
    #: Whether ``[metrics] weight_setting`` names a metric.
    has_metrics: bool = False

    def of(self, name: str) -> float:
        return self.nova.get(name, NOVA_DEFAULTS[name])


class Outvoted(NamedTuple):
    #: A class of nova's, or another package's entry in ``weight_classes``.
    weigher: str
    #: The key of its multiplier; None for another package's.
    key: str | None
    message: str
    remedy: str


def read(config: cfg.ConfigOpts) -> Configured:
    """The multipliers in a loaded nova.conf."""
    section = config.filter_scheduler
    values = {name: section[name] for name in NOVA_DEFAULTS if name in section}
    values[METRICS] = config.metrics.weight_multiplier
    is_set = conf.is_set(config, LOAD)
    return Configured(
        load=conf.value(config, LOAD) if is_set else None,
        nova={name: v for name, v in values.items() if v is not None},
        weight_classes=section.weight_classes,
        has_metrics=bool(config.metrics.weight_setting),
    )


def override(
    aggregates: Iterable[Mapping[str, str]], key: str
) -> float | None:
    """The lowest number under a key in a host's aggregates, as in nova.

    Nova's helper lets nan through, which would scramble the host order.
    """
    numbers = (overcommit.parse_number(each.get(key)) for each in aggregates)
    return min((n for n in numbers if n is not None), default=None)


def says_pack(multipliers: Sequence[float]) -> bool:
    """Whether nova's RAM, CPU and disk multipliers ask for packing.

    Operators often negate just one and leave the others at 1. So a negative
    one decides, unless another was raised beyond it.
    """
    lowest = min(multipliers)
    return lowest < 0 and max(multipliers) <= max(1.0, -lowest)


def load_in_force(
    configured: Configured, aggregates: Sequence[Mapping[str, str]] = ()
) -> float:
    """The load multiplier of a host whose aggregates have this metadata."""
    for ours in (override(aggregates, LOAD), configured.load):
        if ours is not None:
            return ours
    novas = []
    for name in RESOURCES:
        overridden = override(aggregates, name)
        novas.append(configured.of(name) if overridden is None else overridden)
    return -DEFAULT_LOAD if says_pack(novas) else DEFAULT_LOAD


def outvoted(configured: Configured) -> list[Outvoted]:
    """The weighers that the operator set up, and that load outweighs."""
    load = abs(load_in_force(configured))
    if not _is_loaded(configured, _OURS, 'LoadSpreadWeigher'):
        return []
    found = [
        _outvoted_of_nova(key, configured.of(key), load)
        for key, weigher in _NOVA_WEIGHERS.items()
        if _is_set_up(configured, key)
        and _is_loaded(configured, _NOVA, weigher)
        and 0 < abs(configured.of(key)) < load
    ]
    # Another package's multiplier is unknown, so assume nova's default of 1.
    if load > 1:
        found += [
            Outvoted(
                path,
                None,
                f'LoadSpreadWeigher outvotes {path}, unless that has a '
                f'multiplier above {load:g}.',
                f'{_TURN_OFF}, or raise its multiplier to {2 * load:g}.',
            )
            for path in configured.weight_classes
            if path and not path.startswith((_NOVA, _OURS))
        ]
    return found


def _is_set_up(configured: Configured, key: str) -> bool:
    if key == METRICS:
        return configured.has_metrics
    return configured.of(key) != NOVA_DEFAULTS[key]


def _is_loaded(configured: Configured, package: str, weigher: str) -> bool:
    return any(
        path.startswith(package)
        and path.rpartition('.')[2] in ('all_weighers', weigher)
        for path in configured.weight_classes
    )


def _outvoted_of_nova(key: str, value: float, load: float) -> Outvoted:
    option = (
        '[metrics] weight_multiplier'
        if key == METRICS
        else f'[filter_scheduler] {key}'
    )
    enough = 2 * load if value > 0 else -2 * load
    return Outvoted(
        _NOVA_WEIGHERS[key],
        key,
        f'LoadSpreadWeigher outvotes {_NOVA_WEIGHERS[key]}, with a '
        f'multiplier of {load:g} against {abs(value):g}.',
        f'{_TURN_OFF}, or {option} = {enough:g} to put it before load.',
    )
