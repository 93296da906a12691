"""``cache_hosts``: reuse what nova parsed from unchanged database rows.

Every request still reads every row that nova would, and reuses a parsed object
only if its whole row is unchanged. ``updated_at`` cannot show that: MySQL
keeps whole seconds, so two writes in one second look like one.
"""

from nova.scheduler import host_manager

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


def why_unusable() -> str | None:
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
