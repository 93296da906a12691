"""The filters and weighers that a cloud's scheduler runs."""

from nova_sched_ext.checks.config import classes
from nova_sched_ext.cloud import index

_SECTION = 'filter_scheduler'


def filters(cloud: index.Index) -> list[str]:
    if _chooses_nothing(cloud):
        return [*classes.DEFAULT_FILTERS, *sorted(classes.filters().ours)]
    listed = cloud.listed(_SECTION, 'enabled_filters')
    return listed or list(classes.DEFAULT_FILTERS)


def weight_classes(cloud: index.Index) -> list[str]:
    if _chooses_nothing(cloud):
        return [classes.NOVA_ALL_WEIGHERS, classes.OUR_ALL_WEIGHERS]
    listed = cloud.listed(_SECTION, 'weight_classes')
    return listed or [classes.NOVA_ALL_WEIGHERS]


def weighers(cloud: index.Index) -> set[str]:
    """Class names. Another package's function counts as one class."""
    known = classes.weighers().paths
    return {
        name
        for path in weight_classes(cloud)
        for name in known.get(path, [classes.class_name(path)])
    }


def _chooses_nothing(cloud: index.Index) -> bool:
    """Such a file was written by hand, and is simulated with the plugin."""
    return not any(
        cloud.listed(_SECTION, name)
        for name in ('enabled_filters', 'weight_classes')
    )
