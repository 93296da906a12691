"""Prefilters amend each query that the scheduler sends to Placement."""

from nova_sched_ext import plugins
from nova_sched_ext.prefilters import base

NAMESPACE = 'nova_sched_ext.prefilters'


def all_prefilters() -> list[base.Prefilter]:
    """An instance of each prefilter in any package's entry points."""
    classes = plugins.load_classes(NAMESPACE, base.Prefilter)  # type: ignore[type-abstract]
    return [prefilter() for prefilter in classes]
