"""The State's books, and what the evaluator remembers of it."""

import dataclasses
import random

import hypothesis
from hypothesis import strategies
from nova.virt import hardware

from nova_sched_ext.cloud import index
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.evaluator.to_nova import convert
from tests.planner import clouds
from tests.planner import playing


def usage_of(topology):
    return [
        (
            c.pinned_cpus,
            c.cpu_usage,
            c.memory_usage,
            [p.used for p in c.mempages],
        )
        for c in (topology.cells if topology else ())
    ]


@hypothesis.settings(max_examples=8)
@hypothesis.given(strategies.integers(0, 10**6))
def test_counts_as_nova_does_and_undoes_all(seed):
    rng = random.Random(seed)
    with evaluator.opened(clouds.empty(rng, 4, 'stock')) as asking:
        state = asking.state
        empty = state.current()
        for _ in range(25):
            clouds.place_anywhere(
                rng, asking.ask(clouds.new_guest(rng, state))
            )
        for uuid in rng.sample(sorted(state.guests), len(state.guests) // 3):
            state.remove(uuid)
        for host, before in zip(
            state.current().hosts, empty.hosts, strict=True
        ):
            expected = convert.host_topology(before.numa_cells)
            for guest in state.guests_on(host):
                expected = hardware.numa_usage_from_instance_numa(
                    expected, convert.guest_topology(guest)
                )
            found = convert.host_topology(host.numa_cells)
            assert usage_of(found) == usage_of(expected)
        assert +state.usage == index.Index(state.current()).usage
        state.undo(0)
        assert state.current() == empty
        assert not any((*state.versions.values(), *state.usage.values()))


def test_judges_again_only_what_changed_and_ranks_as_the_scheduler(write):
    cloud = write("""
    hosts:
      - {name: a, count: 2, rack: a, cpu_shared_set: 0-7}
      - {name: b, rack: b, cpu_shared_set: 0-7}
      - {name: gpu, rack: c, cpu_shared_set: 0-7, gpus: [{owner: nova}]}
    flavors: [{name: f, vcpus: 2}]
    groups: [{name: g, policy: anti-affinity}]
    guests: [{flavor: f, host: b}]
    """)
    with evaluator.opened(playing.load(cloud)) as asking:
        state, (flavor,) = asking.state, asking.state.cloud.flavors

        def changed_by_a_boot(**fields):
            def ask(number):
                guest = hypothetical_guest.guest(flavor, number=number)
                return asking.ask(dataclasses.replace(guest, **fields))

            with state.trial():
                before = ask(1).verdicts()
                ask(1).place(ask(1).fitting()[0])
                after = ask(2).verdicts()
            return [
                host.name
                for host in state.hosts
                if before[host.uuid] is not after[host.uuid]
            ]

        assert changed_by_a_boot() == ['a-1']
        assert changed_by_a_boot(group=next(iter(state.groups))) == [
            'a-1',
            'a-2',
        ]
        ranked = asking.ask(hypothetical_guest.guest(flavor)).ranked()
        names = [state.nodes[fit.host].name for fit in ranked]
        assert names == ['a-1', 'a-2', 'b', 'gpu']
