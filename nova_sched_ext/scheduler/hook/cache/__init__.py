"""``cache_hosts``: reuse what nova parsed from unchanged database rows.

Every request still reads every row that nova would, and reuses a parsed object
only if its whole row is unchanged. ``updated_at`` cannot show that: MySQL
keeps whole seconds, so two writes in one second look like one.
"""

from typing import Any

from nova.scheduler import host_manager

from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler import fallback
from nova_sched_ext.scheduler import releases
from nova_sched_ext.scheduler.hook import patching

# The cache replaces these methods of nova, or depends on what they do.
_CACHED = (
    ('HostManager', '_get_computes_for_cells'),
    ('HostManager', '_get_host_states'),
    ('HostManager', 'host_state_cls'),
    ('HostState', '__init__'),
    ('HostState', 'update'),
    ('HostState', '_update_from_compute_node'),
    ('HostState', '_locked_consume_from_request'),
)


def install() -> str | None:
    """Has nova load its hosts through the cache, or returns why it cannot."""
    target = patching.Target(
        host_manager.HostManager,
        'get_host_states_by_uuids',
        uses='self',
        usual='self',
        handler=_get_host_states_by_uuids,
    )
    if why := _why_unusable() or target.mismatch():
        return why
    target.wrap()
    return None


def _get_host_states_by_uuids(
    proceed: patching.Proceed, given: patching.Given
) -> Any:
    request = current.request()
    if not (request and request.settings.cache_hosts) or _why_unusable():
        return proceed()

    def from_the_cache() -> Any:
        # It is imported late because it reads nova's tables, which an
        # untested release may have moved.
        from nova_sched_ext.scheduler.hook.cache import manager

        return proceed(self=manager.CachingHostManager.of(given['self']))

    return fallback.quick_or_novas('The host cache', from_the_cache, proceed)


def _why_unusable() -> str | None:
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
    return None
