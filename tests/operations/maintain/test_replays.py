"""Every batch of a maintenance, played through the real scheduler.

NSE_MAINTAIN_CLOUDS=100 makes it the long run. With -s it prints the moves per
guest.
"""

import dataclasses
import os
import random

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import expansion
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.operations.maintain.batches import HostQueue
from nova_sched_ext.planner import plans
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.play import conductor
from tests.planner import clouds
from tests.planner import playing

CLOUDS = int(os.environ.get('NSE_MAINTAIN_CLOUDS', 1))
FLAVORS = (
    *(
        document.Flavor(f'floating{gib}', gib // 2, memory_mb=gib * 1024)
        for gib in (4, 8, 16)
    ),
    *(
        document.Flavor(
            f'pinned{n}', n, memory_mb=n * 2048, extra_specs=clouds.PINNED
        )
        for n in (2, 4)
    ),
)


def seeded(seed):
    """10 to 16 hosts of two sizes, with 50 to 85% of their memory in use."""
    rng = random.Random(seed)
    hosts = tuple(
        document.Hosts(
            f'h{number}',
            cores=16,
            numa_nodes=2,
            cpu_shared_set=frozenset((0, 1, 2, 3, 8, 9, 10, 11)),
            cpu_dedicated_set=frozenset((4, 5, 6, 7, 12, 13, 14, 15)),
            memory_mb=rng.choice([32, 32, 40]) * 1024,
            reserved_host_memory_mb=0,
            rack=f'r{number % 4}',
        )
        for number in range(rng.randint(10, 16))
    )
    groups = tuple(document.Group(name, 'anti-affinity') for name in 'abc')
    cloud = expansion.expand(
        document.Document(
            document.VERSION, hosts=hosts, flavors=FLAVORS, groups=groups
        )
    ).cloud
    share = rng.choice([0.5, 0.6, 0.7, 0.8, 0.85])
    left_mb = share * sum(host.memory_mb for host in hosts)
    with evaluator.opened(cloud) as asking:
        for number in range(len(hosts) * 8):
            flavor = rng.choice(cloud.flavors)
            if flavor.memory_mb > left_mb:
                continue
            guest = model.Guest(
                names.uuid_of('guest', f'vm{number}'), f'vm{number}', flavor
            )
            if number < 12:
                group = cloud.groups[number % 3].uuid
                guest = dataclasses.replace(guest, group=group)
            clouds.place_anywhere(rng, asking.ask(guest))
            if guest.uuid in asking.state.guests:
                left_mb -= flavor.memory_mb
        return asking.state.current(), rng.randint(1, 3)


def rehearsed(cloud, size):
    queue = HostQueue([host.name for host in cloud.hosts], size)
    with plans.drafting(cloud) as draft:
        batches = [b for _, b in queue.rehearse(draft, lambda *_: None)]
    return batches, queue.skipped


def test_every_batch_replays_and_empties_its_hosts():
    moves = guests = skipped = worst = 0
    for seed in range(CLOUDS):
        cloud, size = seeded(seed)
        batches, skips = rehearsed(cloud, size)
        with services.running(cloud) as nova:
            player = conductor.Conductor(nova)
            for batch in batches:
                after = playing.play(player, batch)
                assert len(batch.disable) <= size
                assert {g.host for g in after.guests}.isdisjoint(batch.disable)
        turns = [*skips, *(h for batch in batches for h in batch.disable)]
        assert sorted(turns) == sorted(host.name for host in cloud.hosts)
        made = [move.server for batch in batches for move in batch.moves]
        moves, guests = moves + len(made), guests + len(set(made))
        print(f'Cloud {seed}: {len(made)} moves, {len(set(made))} guests')
        skipped += len(skips)
        worst = max(worst, len(made) / len(set(made)))
    print(
        f'{moves} moves for {guests} guests: {moves / guests:.3f} each, at '
        f'worst {worst:.2f}; {skipped} hosts skipped'
    )
    assert moves / guests <= 1.2
