"""A drop-in replacement for nova's NUMATopologyFilter."""

from nova.scheduler.filters import numa_topology_filter


class FastNUMATopologyFilter(numa_topology_filter.NUMATopologyFilter):
    """Pass the hosts that the guest's NUMA topology fits on."""
