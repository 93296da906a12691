"""Skips nova's filters and weighers when a request gives them no work.

The affinity filter, for example, passes every host if the guest has no group.
It finds that out again for each host, from fields that are slow to read. Use
this module only on a release that ``releases`` lists as tested.
"""

from collections.abc import Callable, Iterable
import copy
from typing import Any

import nova.conf

from nova_sched_ext.scheduler import numa
from nova_sched_ext.scheduler import releases


def _has_no_group(step: Any, spec: Any) -> bool:
    return not spec.instance_group


def _asks_no_capability(step: Any, spec: Any) -> bool:
    # Nova also reads a key without a scope as the name of a capability.
    return 'extra_specs' in spec.flavor and not any(
        ':' not in key
        or key.startswith('capabilities:')
        or key == 'hw:maxphysaddr_bits'
        for key in spec.flavor.extra_specs
    )


def _asks_no_platform(step: Any, spec: Any) -> bool:
    options = nova.conf.CONF.filter_scheduler
    asked = spec.image.properties if spec.image else {}
    return not (
        options.image_properties_default_architecture
        or any(
            map(asked.get, ('hw_architecture', 'img_hv_type', 'hw_vm_mode'))
        )
    )


def _asks_no_numa(step: Any, spec: Any) -> bool:
    try:
        return numa.Request(spec).fits_anywhere
    except (AttributeError, NotImplementedError):
        # An old spec lacks a field. Whether that matters is up to nova.
        return False


def _names_no_destination(step: Any, spec: Any) -> bool:
    return not ('requested_destination' in spec and spec.requested_destination)


def _has_no_metric(step: Any, spec: Any) -> bool:
    return not step.setting


def _ignores_images(step: Any, spec: Any) -> bool:
    return not nova.conf.CONF.filter_scheduler.image_props_weight_multiplier


_IDLE_IF: dict[str, Callable[[Any, Any], bool]] = {
    'ComputeCapabilitiesFilter': _asks_no_capability,
    'ImagePropertiesFilter': _asks_no_platform,
    'NUMATopologyFilter': _asks_no_numa,
    'ServerGroupAffinityFilter': _has_no_group,
    'ServerGroupAntiAffinityFilter': _has_no_group,
    'CrossCellWeigher': _names_no_destination,
    'ImagePropertiesWeigher': _ignores_images,
    'MetricsWeigher': _has_no_metric,
    'ServerGroupSoftAffinityWeigher': _has_no_group,
    'ServerGroupSoftAntiAffinityWeigher': _has_no_group,
}


def is_idle(step: Any, spec: Any) -> bool:
    """Whether a filter would pass every host, or a weigher give each 0."""
    cls = type(step)
    idle_if = _IDLE_IF.get(cls.__name__)
    if idle_if is None or not releases.is_upstream(cls):
        return False
    return idle_if(step, spec)


def shorten(filters: Iterable[Any], spec: Any) -> list[Any]:
    """The filters, with a stand-in for each idle one."""
    return [
        stand_in(each, lambda states, spec: states)
        if is_idle(each, spec)
        else each
        for each in filters
    ]


def stand_in(original: Any, filter_all: Callable[[Any, Any], Any]) -> Any:
    """A filter that runs this function, under the name that nova logs."""
    # Threads share the original, so it must not be changed.
    changed = copy.copy(original)
    changed.filter_all = filter_all
    return changed
