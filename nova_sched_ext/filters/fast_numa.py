"""A drop-in replacement for nova's NUMATopologyFilter."""

from collections.abc import Iterable
import functools
from typing import Any

from nova.scheduler import utils
from nova.scheduler.filters import numa_topology_filter
from oslo_log import log as logging

from nova_sched_ext.scheduler import fallback
from nova_sched_ext.scheduler import numa
from nova_sched_ext.scheduler import releases

LOG = logging.getLogger(__name__)

TESTED_RELEASES = releases.TESTED


class FastNUMATopologyFilter(numa_topology_filter.NUMATopologyFilter):
    """Pass the hosts that the guest's NUMA topology fits on.

    It leaves the same hosts, allocation candidates and limits as nova's
    filter. It is no rule of ours, so ``mode`` does not affect it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._tested = _is_tested(releases.installed())

    def filter_all(self, filter_obj_list: Iterable[Any], spec_obj: Any) -> Any:
        if not self._tested:
            return super().filter_all(filter_obj_list, spec_obj)
        hosts = list(filter_obj_list)
        # Nova's own guard is in _filter_one, which this method bypasses.
        if utils.request_is_rebuild(spec_obj):
            return hosts
        novas = super().host_passes
        return fallback.quick_or_novas(
            type(self).__name__,
            lambda: _passing(hosts, numa.Request(spec_obj)),
            lambda: [host for host in hosts if novas(host, spec_obj)],
        )

    def host_passes(self, host_state: Any, spec_obj: Any) -> bool:
        if not self._tested:
            return bool(super().host_passes(host_state, spec_obj))
        return _passes(host_state, numa.Request(spec_obj), remember=False)


def _passing(hosts: list[Any], request: numa.Request) -> list[Any]:
    if request.fits_anywhere:
        return hosts
    return [host for host in hosts if _passes(host, request, remember=True)]


def _passes(host: Any, request: numa.Request, *, remember: bool) -> bool:
    topology = host.numa_topology
    if request.needs_threads and topology and not topology.has_threads:
        return _refuse(host, "it has no threads for the 'require' policy")
    if request.topology is None:
        return True
    if not topology:
        return _refuse(host, 'it reports no NUMA topology')
    limits = request.limits(host)
    host.allocation_candidates = request.fitting_candidates(
        host, remember=remember
    )
    if not host.allocation_candidates:
        return _refuse(host, 'the instance does not fit')
    host.limits['numa_topology'] = limits
    return True


def _refuse(host: Any, why: str) -> bool:
    LOG.debug(
        '%s, %s fails NUMA topology requirements: %s.',
        host.host,
        host.nodename,
        why,
    )
    return False


@functools.cache
def _is_tested(release: str) -> bool:
    """Cached, so that the warning is logged once."""
    if releases.is_tested(release):
        return True
    LOG.warning(
        'FastNUMATopologyFilter was tested with nova %d to %d, and this is '
        "nova %s. It hands every host to nova's own NUMATopologyFilter, so "
        'scheduling is correct but no faster.',
        TESTED_RELEASES[0],
        TESTED_RELEASES[-1],
        release,
    )
    return False
