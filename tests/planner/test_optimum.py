"""Plans on small clouds, against a search that tries every sequence.

NSE_OPTIMUM_CLOUDS=300 makes it the long run.
"""

import dataclasses
import heapq
import itertools
import os
import random

import pytest

from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import expansion
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.planner.draft import Option
from tests.planner import clouds
from tests.planner import playing

CLOUDS = int(os.environ.get('NSE_OPTIMUM_CLOUDS', 2))
FIRST = int(os.environ.get('NSE_FIRST_SEED', 3))
#: Where a plan is incomplete, how many moves of bystanders are tried.
MOST_EXTRA = 3


def tight(rng):
    """Up to 5 hosts and 12 guests, with little room to spare.

    Some flavors need a disk, a vGPU or huge pages, which not all hosts have.
    """
    pinning, paging, gpus = (rng.random() < 0.4 for _ in range(3))
    cpus = 'cpu_dedicated_set' if pinning else 'cpu_shared_set'
    hosts = tuple(
        document.Hosts(
            f'h{number}',
            cores=(cores := rng.choice([8, 8, 12])),
            numa_nodes=rng.choice([1, 2]) if pinning else 1,
            memory_mb=rng.choice([10, 12, 16]) * 1024,
            reserved_host_memory_mb=0,
            cpu_allocation_ratio=1,
            rack=rng.choice('abc'),
            disk_gb=rng.choice([40, 60, 200]),
            huge_pages_2m=paging * rng.choice([0, 1024, 2048]),
            gpus=(document.GPUs('nova', 1, 2),)
            * (gpus and rng.random() < 0.7),
            **{cpus: frozenset(range(cores))},
        )
        for number in range(rng.choice([3, 4, 4, 5]))
    )
    flavors = tuple(
        document.Flavor(
            f'f{number}',
            rng.randint(1, 4) + number // 2,
            memory_mb=rng.randint(1 + number, 4 + number) * 1024,
            root_gb=rng.choice([0, 10, 20]),
            extra_specs=(clouds.PINNED if pinning else {})
            | (clouds.SPECS['huge'] if paging and number == 0 else {})
            | (clouds.SPECS['vgpu'] if gpus and number == 1 else {}),
        )
        for number in range(4)
    )
    given = document.Document(
        document.VERSION,
        hosts=hosts,
        flavors=flavors,
        groups=(document.Group('apart', 'anti-affinity'),),
    )
    with evaluator.opened(expansion.expand(given).cloud) as asking:
        state = asking.state
        room = sum(host.memory_mb for host in state.hosts[1:])
        for _ in range(30):
            guest = clouds.new_guest(rng, state)
            used = sum(g.flavor.memory_mb for g in state.guests.values())
            if len(state.guests) < 12 and (
                used + guest.flavor.memory_mb < 0.92 * room
            ):
                hints = {
                    key: value
                    for key, value in guest.hints.items()
                    if key != 'different_host'
                }
                guest = dataclasses.replace(guest, hints=hints)
                clouds.place_anywhere(rng, asking.ask(guest))
        return state.current()


def cheapest(draft, least_left, most):
    """(moves, MB copied) of the cheapest way in ``most`` moves, or None.

    :param least_left: a count of moves that no way from here can undercut.
    """
    state, seen, found = draft.state, {}, []

    def explore(moves, copied):
        if seen.get(state.version, (most + 1, 0)) <= (moves, copied):
            return
        seen[state.version] = moves, copied
        needed = least_left()
        if not needed:
            found.append((moves, copied))
        if not needed or moves + needed > most:
            return
        for guest in list(state.guests.values()):
            for option in draft.judge(guest, state.nodes).values():
                with state.trial():
                    if isinstance(option, Option) and draft.take(option):
                        explore(moves + 1, copied + draft.size_mb(guest))

    explore(0, 0)
    return min(found, default=None)


def cost(plan):
    copied = sum(move.memory_mb + 1024 * move.disk_gb for move in plan.moves)
    return (len(plan.moves), copied) if plan.complete else None


@pytest.mark.parametrize('seed', range(FIRST, FIRST + CLOUDS))
def test_drain(seed):
    rng = random.Random(seed)
    cloud = tight(rng)
    name = rng.choice(cloud.guests).host
    plan = playing.drain(cloud, name)
    with playing.drafting(cloud) as draft:
        state = draft.state
        (host,) = (host for host in state.hosts if host.name == name)
        draft = draft.without([host.uuid])
        leaving = len(state.guests_on(host))
        most = len(plan.moves) if plan.complete else leaving + MOST_EXTRA
        best = cheapest(draft, lambda: len(state.guests_on(host)), most)
    print(f'drain: {leaving} guests, {cost(plan)} {plan.notes}')
    assert cost(plan) == best


@pytest.mark.parametrize('seed', range(FIRST, FIRST + CLOUDS))
def test_make_room(seed):
    cloud = tight(random.Random(seed))
    flavor, rooms = cloud.flavors[-1 - seed % 4], {}
    with playing.drafting(cloud) as draft:
        asking, state = draft.evaluator, draft.state

        def room_on(uuid):
            with state.trial():
                for number in range(100):
                    question = asking.ask(
                        hypothetical_guest.guest(flavor, number=number)
                    )
                    fit = question.verdicts([uuid])[uuid]
                    if not isinstance(fit, Fit):
                        return number
                    question.place(fit)

        def room():
            keys = [(uuid, state.versions[uuid]) for uuid in state.nodes]
            rooms.update((k, room_on(k[0])) for k in keys if k not in rooms)
            return sum(map(rooms.get, keys))

        count = room() + 1
        plan, _ = playing.make_room(cloud, flavor.name, count)
        most = len(plan.moves) if plan.complete else MOST_EXTRA
        best = cheapest(draft, lambda: int(room() < count), most)
    print(f'make-room: {count} guests, {cost(plan)} {plan.notes}')
    assert cost(plan) == best


@pytest.mark.parametrize('seed', range(FIRST, FIRST + CLOUDS))
def test_consolidate(seed):
    cloud = tight(random.Random(seed))
    count = 1 + len(cloud.hosts) - len({guest.host for guest in cloud.guests})
    plan = playing.consolidate(cloud, count=count, survive='none')
    with playing.drafting(cloud) as draft:
        state = draft.state

        def least_left():
            sizes = sorted(len(state.guests_on(host)) for host in state.hosts)
            return sum(sizes[:count])

        most = len(plan.moves) if plan.complete else least_left() + 2
        assert cost(plan) == cheapest(draft, least_left, most)


# Where only memory counts, a search needs no scheduler and can be complete.


def crammed(rng):
    """For each host, its GiB and then those of its guests."""
    hosts = [
        [rng.choice([12, 16, 16, 20, 24])] for _ in range(rng.randint(3, 5))
    ]
    for _ in range(rng.randint(8, 12)):
        size = rng.randint(2, 9)
        if roomy := [h for h in hosts if sum(h[1:]) + size <= h[0]]:
            rng.choice(roomy).append(size)
    return [tuple(host) for host in hosts]


def cheapest_by_sums(hosts, is_reached, closed=None):
    """(moves, MB) by Dijkstra's search, or None."""
    sizes = [host[0] for host in hosts]
    waiting = [(0, 0, tuple(tuple(sorted(host[1:])) for host in hosts))]
    seen = set()
    while waiting:
        moves, gib, guests = heapq.heappop(waiting)
        if guests in seen:
            continue
        seen.add(guests)
        free = [size - sum(on) for size, on in zip(sizes, guests, strict=True)]
        if is_reached(free):
            return moves, gib * 1024
        for source, to in itertools.permutations(range(len(hosts)), 2):
            for at, size in enumerate(guests[source]):
                if to != closed and size <= free[to]:
                    after = list(guests)
                    after[source] = (
                        guests[source][:at] + guests[source][at + 1 :]
                    )
                    after[to] = tuple(sorted((*guests[to], size)))
                    heapq.heappush(
                        waiting, (moves + 1, gib + size, tuple(after))
                    )
    return None


@pytest.mark.parametrize('seed', range(FIRST, FIRST + 4 * CLOUDS))
def test_drain_by_memory(seed):
    hosts = crammed(random.Random(seed))
    plan = playing.drain(clouds.by_memory(hosts), 'h0')
    assert cost(plan) == cheapest_by_sums(
        hosts, lambda free: free[0] == hosts[0][0], closed=0
    ), hosts


@pytest.mark.parametrize('seed', range(FIRST, FIRST + 4 * CLOUDS))
def test_make_room_by_memory(seed):
    rng = random.Random(seed)
    hosts, gib = crammed(rng), rng.randint(7, 14)
    # As many as the free memory would hold in one piece, or one fewer.
    spare = sum(host[0] - sum(host[1:]) for host in hosts)
    count = max(1, spare // gib - rng.randint(0, 1))
    plan, _ = playing.make_room(clouds.by_memory(hosts, gib), f'f{gib}', count)
    assert cost(plan) == cheapest_by_sums(
        hosts, lambda free: sum(n // gib for n in free) >= count
    ), (hosts, gib, count)


@pytest.mark.parametrize('seed', range(FIRST, FIRST + 2 * CLOUDS))
def test_no_rebalance_follows_a_rebalance(seed):
    cloud = clouds.by_memory(crammed(random.Random(seed)))
    after = playing.evaluated(cloud, playing.rebalance(cloud))
    assert playing.rebalance(after).moves == ()
