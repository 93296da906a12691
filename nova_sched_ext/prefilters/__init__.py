"""Prefilters amend each query that the scheduler sends to Placement."""

from nova_sched_ext import plugins
from nova_sched_ext.prefilters import base

NAMESPACE = 'nova_sched_ext.prefilters'


def all_prefilters() -> list[base.Prefilter]:
    """One of each that any package's entry points name."""
    classes = plugins.load_classes(NAMESPACE, base.Prefilter)  # type: ignore[type-abstract]
    return [prefilter() for prefilter in classes]
