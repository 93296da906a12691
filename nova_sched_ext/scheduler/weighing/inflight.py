"""Hosts that this worker's other requests picked after Placement answered.

Without them, requests that were answered at the same moment would all choose
the same emptiest host. They affect only the ranking, and never a refusal.
"""

import collections
import dataclasses
import itertools
import threading
import time

from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.weighing import build_failures

# A request older than this weighs hosts without the picks that it missed.
_KEEP_SECONDS = 120.0
# Without the hook no one sees a claim end, so it is taken to last this long.
_UNWATCHED_SECONDS = 5.0

#: (provider, resource class)
Pool = tuple[str, str]

#: A request holds it while it reads the picks and adds its own, with no I/O.
LOCK = threading.RLock()


@dataclasses.dataclass(frozen=True)
class _Announcement:
    owner: object
    guest: str | None
    group: str | None
    host: str
    provider: str
    #: By resource class.
    amounts: dict[str, int]
    #: Each class's usage with this pick, as its request saw it.
    levels: dict[str, int]
    ended_at: float = float('inf')


_pending: dict[object, _Announcement] = {}
_ended = collections.deque[_Announcement]()


def _identity(request: Request) -> object:
    # Storing the request itself would keep all its hosts in memory.
    return object()


def _unseen(request: Request, since: float) -> list[_Announcement]:
    if not request.facts.parallel:
        return []
    own = request.once(_identity)
    with LOCK:
        recent = itertools.takewhile(
            lambda pick: pick.ended_at >= since, reversed(_ended)
        )
        return [p for p in (*_pending.values(), *recent) if p.owner is not own]


class Load:
    """Corrects the usage that one request read."""

    def __init__(self, request: Request) -> None:
        usage = request.usage
        self._missing = collections.Counter[Pool]()
        self._level: dict[Pool, int] = {}
        for pick in _unseen(request, usage.asked_at):
            # A claim that ended during the query may be in the answer already,
            # so its amount is not added. The usage that it saw is a minimum.
            for name, level in pick.levels.items():
                pool = pick.provider, name
                self._level[pool] = max(level, self._level.get(pool, 0))
                if pick.ended_at > usage.answered_at:
                    self._missing[pool] += pick.amounts.get(name, 0)

    @property
    def providers(self) -> set[str]:
        """The providers whose usage needs correcting."""
        return {provider for provider, _ in self._level}

    def used(self, pool: Pool, reported: int) -> int:
        if pool not in self._level:
            return reported
        return max(reported + self._missing[pool], self._level[pool])


def members(request: Request, since: float) -> list[tuple[str, str]]:
    """Each (guest, host) picked since then for a member of the same group."""
    group = field(request.spec, 'instance_group', 'uuid')
    return [
        (pick.guest, pick.host)
        for pick in _unseen(request, since)
        if group and pick.group == group and pick.guest
    ]


def begin(
    request: Request, host: Host, candidate: candidates.Candidate
) -> None:
    """Announce a pick, in place of the request's last unfinished one."""
    amounts = dict(candidates.held_on(candidate, host.uuid))
    with LOCK:
        build_failures.note_pick(host)
        load, levels = Load(request), {}
        for name, amount in amounts.items():
            used, _ = request.usage.of(host.uuid, name) or (0, 0)
            levels[name] = load.used((host.uuid, name), used) + amount
        pick = _Announcement(
            owner=request.once(_identity),
            guest=request.guest,
            group=field(request.spec, 'instance_group', 'uuid'),
            host=host.name,
            provider=host.uuid,
            amounts=amounts,
            levels=levels,
        )
        if request.facts.supervised:
            _pending[pick.owner] = pick
        else:
            _keep(dataclasses.replace(pick, amounts={}), _UNWATCHED_SECONDS)


def end(request: Request, claimed: bool) -> None:
    with LOCK:
        pick = _pending.pop(request.once(_identity), None)
        if pick and claimed:
            _keep(pick, 0)


def forget() -> None:
    """A new scheduler in this process may serve another cloud."""
    with LOCK:
        _ended.clear()


def _keep(pick: _Announcement, ends_in: float) -> None:
    now = time.monotonic()
    _ended.append(dataclasses.replace(pick, ended_at=now + ends_in))
    while _ended[0].ended_at < now - _KEEP_SECONDS:
        _ended.popleft()
