"""The nova releases whose behaviour the fast paths are known to match."""

import functools
import re

from nova import version

#: Add a release only after the whole suite, and the long form of the NUMA
#: differential test, have passed on it.
TESTED = range(31, 35)

# The modules are listed by name, because vendors add files of their own to
# nova's folders.
_FILTERS = (
    'affinity_filter',
    'aggregate_image_properties_isolation',
    'aggregate_instance_extra_specs',
    'aggregate_multitenancy_isolation',
    'all_hosts_filter',
    'compute_capabilities_filter',
    'compute_filter',
    'image_props_filter',
    'io_ops_filter',
    'isolated_hosts_filter',
    'json_filter',
    'metrics_filter',
    'num_instances_filter',
    'numa_topology_filter',
    'pci_passthrough_filter',
    'type_filter',
)
_WEIGHERS = (
    'affinity',
    'compute',
    'cpu',
    'cross_cell',
    'disk',
    'hypervisor_version',
    'image_props',
    'io_ops',
    'metrics',
    'num_instances',
    'pci',
    'ram',
)
_MODULES = frozenset(
    [f'nova.scheduler.filters.{name}' for name in _FILTERS]
    + [f'nova.scheduler.weights.{name}' for name in _WEIGHERS]
)


def installed() -> str:
    release: str = version.version_info.release_string()
    return release


@functools.cache
def is_tested(release: str) -> bool:
    major = re.match(r'\d+', release)
    # pbr numbers nova's master branch N.1.0.devM until N+1 is released.
    ahead = release.startswith(f'{TESTED[-1]}.1.0.dev')
    return major is not None and int(major[0]) in TESTED and not ahead


def is_upstream(defined: object) -> bool:
    """Whether a filter, a weigher or its method is nova's own, unpatched."""
    if not isinstance(defined, type):
        # A wrapper may copy ``__module__``, but keeps its own globals.
        return getattr(defined, '__globals__', {}).get('__name__') in _MODULES
    return defined.__module__ in _MODULES and all(
        is_upstream(member)
        for cls in defined.__mro__
        if cls.__module__ in _MODULES
        for member in vars(cls).values()
        if callable(member)
    )
