"""Another chance for a host that failed a build.

Nova's BuildFailureWeigher avoids a host until a build succeeds there, and so
sends it none. Each worker notes since when a host's count has stood still.
After ``build_failure_memory`` it hides the count from that weigher, until the
host has been sent one build.
"""

from collections.abc import Iterable
import time

from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request

# {compute node: (failed builds, since when it has waited for a chance)}
_WAITING: dict[str, tuple[int, float]] = {}


def forgive(request: Request, hosts: Iterable[Host]) -> None:
    """Call it in each pass before nova weighs; repeats are harmless."""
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
        # Only a build resets the count, so a move would run the risk in vain.
        due = known == failed and now - since >= memory
        hidden = due and not request.once(_is_move)
        host.forgiven_builds = failed if hidden else 0
        host.state.failed_builds = 0 if hidden else failed


def note_pick(host: Host) -> None:
    """The host has had its chance, and waits again from the next pass on."""
    if failed := host.forgiven_builds:
        _WAITING[host.uuid] = failed, time.monotonic()


def _is_move(request: Request) -> bool:
    try:
        return request.facts.is_move()
    except Exception:
        # The host can wait; the request must not fail over it.
        return True
