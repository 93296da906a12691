"""Gives a host that failed a build another chance.

Nova's BuildFailureWeigher avoids a host until a build succeeds there, so none
ever does. Each worker notes when a host's count of failures last changed.
After ``build_failure_memory`` it hides the count from that weigher, until the
host has been sent one build.
"""

from collections.abc import Iterable
import time

from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request

# By compute node, its count of failed builds and when it began to wait.
_WAITING: dict[str, tuple[int, float]] = {}


def forgive(request: Request, hosts: Iterable[Host]) -> None:
    """Hides old failures. Call it before nova weighs; it may be repeated."""
    memory = request.settings.build_failure_memory
    if not (memory and request.settings.enforcing and request.facts.parallel):
        return
    now = time.monotonic()
    for host in hosts:
        failed = host.state.failed_builds or host.forgiven_builds
        if not failed:
            _WAITING.pop(host.uuid, None)
            continue
        known, since = _WAITING.get(host.uuid, (0, now))
        if known != failed:
            _WAITING[host.uuid] = failed, now
        # Only a build resets the count, so a move is never sent as the test.
        due = known == failed and now - since >= memory
        hidden = due and not request.once(_is_move)
        host.forgiven_builds = failed if hidden else 0
        host.state.failed_builds = 0 if hidden else failed


def note_pick(host: Host) -> None:
    """A forgiven host that gets its one build must then wait again."""
    if failed := host.forgiven_builds:
        _WAITING[host.uuid] = failed, time.monotonic()


def _is_move(request: Request) -> bool:
    try:
        return request.facts.is_move()
    except Exception:
        # Forgiving a host can wait, and must not fail the request.
        return True
