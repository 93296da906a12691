"""A request's own copy of a cached HostState."""

from typing import Any, TypeVar

from nova.objects import base

T = TypeVar('T')


def for_known_code(pristine: Any) -> Any:
    """A copy for nova's and our own filters. It shares what they only read.

    Nova replaces the NUMA topology when it places a guest, so that is shared.
    It edits the limits, the candidates and the PCI pools in place.
    """
    state = _shallow(pristine)
    state.limits = {}
    state.allocation_candidates = []
    if state.pci_stats is not None:
        state.stats = state.stats.copy()
        pci = state.pci_stats = _shallow(state.pci_stats)
        pci.pools = [pool.copy() for pool in pci.pools]
    return state


def for_any_code(pristine: Any) -> Any:
    """A full copy, for other packages' filters, which may edit anything."""
    state = for_known_code(pristine)
    state.metrics = _deep(state.metrics)
    state.supported_instances = _deep(state.supported_instances)
    state.numa_topology = _deep(state.numa_topology)
    if state.pci_stats is not None:
        state.pci_stats.numa_topology = state.numa_topology
    return state


def _shallow(original: T) -> T:
    # Several times faster than copy.copy.
    copied = object.__new__(type(original))
    copied.__dict__ = original.__dict__.copy()
    return copied


def _deep(value: Any) -> Any:
    """A deep copy. Nova's ``obj_clone`` is as slow as parsing anew."""
    if isinstance(value, set):
        return set(value)
    if isinstance(value, list):
        return list(map(_deep, value))
    if isinstance(value, base.NovaObject):
        copied = object.__new__(type(value))
        copied.__dict__ = {k: _deep(v) for k, v in value.__dict__.items()}
        return copied
    return value
