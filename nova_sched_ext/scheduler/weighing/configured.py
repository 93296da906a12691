"""The multipliers in a loaded nova.conf."""

from oslo_config import cfg

from nova_sched_ext import conf
from nova_sched_ext.policy import multipliers


def read(config: cfg.ConfigOpts) -> multipliers.Configured:
    section = config.filter_scheduler
    values = {
        name: section[name]
        for name in multipliers.NOVA_DEFAULTS
        if name in section
    }
    values[multipliers.METRICS] = config.metrics.weight_multiplier
    is_set = conf.is_set(config, multipliers.LOAD)
    return multipliers.Configured(
        load=conf.value(config, multipliers.LOAD) if is_set else None,
        nova={name: v for name, v in values.items() if v is not None},
        weight_classes=section.weight_classes,
        has_metrics=bool(config.metrics.weight_setting),
    )
