"""Wrappers that give nova's own results sooner.

The hook does without any of them that does not fit the installed nova. None
bypasses what another package has patched.
"""

from typing import Any

from nova import filters
from nova import weights
from nova.scheduler import host_manager

from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler import idle
from nova_sched_ext.scheduler import releases
from nova_sched_ext.scheduler import weighing_loop
from nova_sched_ext.scheduler.hook import patching
from nova_sched_ext.scheduler.hook.patching import Given
from nova_sched_ext.scheduler.hook.patching import Proceed
from nova_sched_ext.scheduler.hook.patching import Target
from nova_sched_ext.scheduler.hook.rehearsal import Rehearsal

_NESTED = dict, list
# The cache stands in for these, or relies on what they make and edit.
_CACHED = (
    ('HostManager', '_get_computes_for_cells'),
    ('HostManager', '_get_host_states'),
    ('HostManager', 'host_state_cls'),
    ('HostState', '__init__'),
    ('HostState', 'update'),
    ('HostState', '_update_from_compute_node'),
    ('HostState', '_locked_consume_from_request'),
)


def why_no_cache() -> str | None:
    release = releases.installed()
    if not releases.is_tested(release):
        return (
            f'it was tested with nova {releases.TESTED[0]} to '
            f'{releases.TESTED[-1]}, and this is nova {release}'
        )
    for owner, name in _CACHED:
        method = getattr(getattr(host_manager, owner, None), name, None)
        if not patching.is_original(method, host_manager):
            return f'another package has replaced {owner}.{name}'
    return _LOADING.mismatch()


def quick_to_copy(reply: Any) -> Any:
    """Placement's reply. Nova will deep-copy its candidates for each host."""
    if reply and reply[0]:
        reply[0][:] = map(_Candidate, reply[0])
    return reply


class _Candidate(dict[str, Any]):
    __slots__ = ()

    def __deepcopy__(self, memo: object) -> Any:
        return _copy_json(self)


def _copy_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_copy_json(v) if type(v) in _NESTED else v for v in value]
    return {
        k: _copy_json(v) if type(v) in _NESTED else v for k, v in value.items()
    }


def _get_host_states_by_uuids(proceed: Proceed, given: Given) -> Any:
    request = current.request()
    if not (request and request.settings.cache_hosts) or why_no_cache():
        return proceed()
    # Not sooner: it reads nova's tables, which another release may have moved.
    from nova_sched_ext.scheduler.hook.cache import hosts

    return proceed(self=hosts.CachingHostManager.of(given['self']))


def _get_filtered_objects(proceed: Proceed, given: Given) -> Any:
    if not (current.request() and weighing_loop.can_replace_novas()):
        return proceed()
    return proceed(filters=idle.shorten(given['filters'], given['spec_obj']))


def _get_weighed_objects(proceed: Proceed, given: Given) -> Any:
    request = current.request()
    if request is None:
        return proceed()
    if weighing_loop.can_replace_novas() and patching.is_original(
        weights.BaseWeightHandler.get_weighed_objects, weights
    ):
        weighed = weighing_loop.weigh(
            given['weighers'], given['obj_list'], given['weighing_properties']
        )
    else:
        weighed = proceed()
    if not request.settings.enforcing:
        request.once(Rehearsal).note_ranking(weighed)
    return weighed


_LOADING = Target(
    host_manager.HostManager,
    'get_host_states_by_uuids',
    uses='self',
    usual='self',
    handler=_get_host_states_by_uuids,
)
TARGETS = (
    _LOADING,
    Target(
        filters.BaseFilterHandler,
        'get_filtered_objects',
        uses='filters spec_obj',
        usual='self filters objs spec_obj',
        handler=_get_filtered_objects,
    ),
    Target(
        weights.BaseWeightHandler,
        'get_weighed_objects',
        uses='weighers obj_list weighing_properties',
        usual='self weighers obj_list weighing_properties',
        handler=_get_weighed_objects,
    ),
)
