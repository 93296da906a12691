"""The evaluator against nova's real scheduler and real Placement.

NSE_EVALUATOR_REQUESTS=5000 makes it the long run.
"""

import collections
import dataclasses
import json
import os
import random

from nova import objects
import pytest

from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.evaluator.to_nova import specs
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.simulator.embedded import scheduler
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.play import conductor
from tests.planner import clouds

REQUESTS = int(os.environ.get('NSE_EVALUATOR_REQUESTS', 250))
PER_CLOUD = 50
SCHEDULERS = ['plugin', 'hook-off', 'plugin', 'stock', 'report', 'plugin']
ACTIONS = ['live-migrate', 'migrate', 'evacuate']
#: The evaluator has no clock and no candidates in these.
NOT_COMPARED = {'updated', 'service', 'allocation_candidates', 'limits'}


class Filtered(Exception):
    """Ends a real request before it claims anything."""


def questions(rng, state):
    """(guest, action, the named host or None)"""
    for _ in range(PER_CLOUD):
        guest, action = clouds.new_guest(rng, state), 'boot'
        mover = rng.choice(list(state.guests.values()))
        move = rng.choice(ACTIONS)
        if rng.random() < 0.5 and not mobility.why_not_movable(
            state, mover, move
        ):
            guest, action = mover, move
        to = rng.choice(state.hosts)
        named = (
            action != 'boot'
            and rng.random() < 0.3
            and not mobility.why_not_to(
                state, guest, state.host_of(guest), to, action
            )
        )
        yield guest, action, to if named else None


def stir(rng, asking, steps):
    """Boots, moves, deletes and undos, each judged first."""
    state, marks = asking.state, []
    for _ in range(steps):
        guests, choice = list(state.guests.values()), rng.random()
        if choice < 0.1 and marks:
            state.undo(marks.pop())
            continue
        marks.append(state.mark())
        if choice < 0.2 and guests:
            state.remove(rng.choice(guests).uuid)
        elif choice < 0.4 and guests:
            question = asking.ask(rng.choice(guests), 'evacuate')
            clouds.place_anywhere(rng, question)
        else:
            question = asking.ask(clouds.new_guest(rng, state))
            clouds.place_anywhere(rng, question)


def answer(asking, guest, action, to):
    question = asking.ask(guest, action, named=bool(to))
    return question.verdicts([to.uuid] if to else None)


def really_filtered(player, nova, guest, action, to):
    """The HostStates that pass the real scheduler's filters, by UUID."""
    manager, passed = player.scheduler.host_manager, {}

    def watch(*args):
        kept = type(manager).get_filtered_hosts(manager, *args)
        passed.update((state.uuid, state) for state in kept or ())
        raise Filtered

    manager.get_filtered_hosts = watch
    spec = specs.build(guest, nova.cloud.device_profiles)
    # As the conductor asks. Its records and claims would treble the time.
    if action != 'boot':
        cell = nova.databases.cell_uuid(
            player.computes.state.host_of(guest).cell
        )
        spec.ignore_hosts = [guest.host]
        spec.requested_destination = objects.Destination(
            cell=objects.CellMapping.get_by_uuid(spec.obj_context, cell),
            **({'host': to.name, 'node': to.node} if to else {}),
        )
    with pytest.raises(scheduler.Failed):
        scheduler.select(player.scheduler, spec, [guest], alternates=False)
    return passed


def offered(host_state):
    return sorted(
        json.dumps(candidate['allocations'], sort_keys=True)
        for candidate in host_state.allocation_candidates
    )


def plain(primitive):
    """Without what depends on the order of a set."""
    if isinstance(primitive, dict):
        return plain(primitive.get('nova_object.data')) or {
            name: plain(value) for name, value in primitive.items()
        }
    if isinstance(primitive, list | tuple):
        return sorted(map(plain, primitive), key=str)
    return primitive


def described(host_state):
    fields = {
        name: value
        for name, value in vars(host_state).items()
        if name not in NOT_COMPARED and not name.startswith('_')
    }
    topology = fields['numa_topology']
    return {
        **fields,
        'aggregates': sorted(a.uuid for a in fields['aggregates']),
        'instances': sorted(fields['instances']),
        'metrics': list(fields['metrics']),
        'numa_topology': topology and plain(topology.obj_to_primitive()),
        'pci_stats': fields['pci_stats'].pools,
    }


@pytest.mark.parametrize('seed', range(REQUESTS // PER_CLOUD))
def test_the_same_hosts_fit(seed):
    rng = random.Random(seed)
    cloud = clouds.empty(rng, 10, SCHEDULERS[seed % len(SCHEDULERS)])
    with evaluator.opened(cloud) as asking:
        state = asking.state
        stir(rng, asking, rng.choice([20, 40, 80]))
        asked = list(questions(rng, state))
        # Fill the evaluator's memory with verdicts on other states.
        with state.trial():
            stir(rng, asking, 10)
            for question in asked:
                if question[1] == 'boot':
                    answer(asking, *question)
        answers = [answer(asking, *question) for question in asked]
        cloud = state.current()

    counts = collections.Counter()
    with services.running(cloud) as nova:
        player = conductor.Conductor(nova)
        for question, verdicts in zip(asked, answers, strict=True):
            real = really_filtered(player, nova, *question)
            fits = {u: v for u, v in verdicts.items() if isinstance(v, Fit)}
            # Placement, not a filter, refuses a charge that was raised.
            overcharged = {
                uuid
                for uuid in verdicts.keys() - fits.keys()
                if verdicts[uuid].stage == 'claim'
            }
            assert fits.keys() | overcharged == real.keys(), (
                question,
                [verdicts[uuid] for uuid in real.keys() ^ fits.keys()],
            )
            for uuid, fit in fits.items():
                assert offered(fit.host_state) == offered(real[uuid])
                assert described(fit.host_state) == described(real[uuid])
            counts.update(fit=len(fits), refused=len(verdicts) - len(fits))
    assert counts['fit'] and counts['refused']
    print(f'\nverdicts: {counts["fit"]} fit, {counts["refused"]} refused')


def test_a_hint_follows_a_guest_that_swapped_with_its_like():
    cloud = clouds.by_memory([(8, 1), (8, 1)])
    filters = {'filter_scheduler': {'enabled_filters': ['SameHostFilter']}}
    with evaluator.opened(
        dataclasses.replace(cloud, options=filters)
    ) as asking:
        first, second = asking.state.guests.values()
        one, other = asking.state.nodes
        hints = {'same_host': (first.uuid,)}
        new = dataclasses.replace(
            hypothetical_guest.guest(first.flavor), hints=hints
        )
        assert [fit.host for fit in asking.ask(new).fitting()] == [one]
        for guest, to in (first, other), (second, one):
            question = asking.ask(guest, 'migrate')
            question.place(question.verdicts()[to])
        assert [fit.host for fit in asking.ask(new).fitting()] == [other]
