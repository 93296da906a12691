"""What refusals and filters declare is true on random clouds."""

import dataclasses
import random

from hypothesis import given
from hypothesis import settings
from hypothesis import strategies
from nova.scheduler import filters as nova_filters

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.evaluator.verdicts import SHAPE
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.model import Depends
from nova_sched_ext.scheduler import filter_facts
from tests import clouds as by_hand
from tests.planner import clouds

SEEDS = strategies.integers(0, 10**6)
QUICK = settings(max_examples=6, deadline=None, derandomize=True)


def stops(asking, guest):
    verdicts = asking.ask(guest).judge(list(asking.state.nodes))
    return {host: v for host, v in verdicts.items() if isinstance(v, Stop)}


@QUICK
@given(SEEDS)
def test_a_lasting_refusal_outlasts_every_guest(seed):
    rng = random.Random(seed)
    with evaluator.opened(clouds.filled(rng, 25)) as asking:
        state = asking.state
        guests = [clouds.new_guest(rng, state) for _ in range(15)]
        lasting = [
            {host for host, stop in stops(asking, g).items() if stop.lasting}
            for g in guests
        ]
        for uuid in list(state.guests):
            state.remove(uuid)
        assert any(lasting)
        for guest, hosts in zip(guests, lasting, strict=True):
            assert hosts <= stops(asking, guest).keys()


@QUICK
@given(SEEDS)
def test_a_stop_that_holds_for_a_shape_holds_outside_the_group(seed):
    rng = random.Random(seed)
    with evaluator.opened(clouds.filled(rng, 25)) as asking:
        held = 0
        for _ in range(15):
            guest = clouds.new_guest(rng, asking.state)
            other = clouds.new_guest(rng, asking.state)
            twin = dataclasses.replace(guest, uuid=other.uuid, group=None)
            found = stops(asking, guest)
            hosts = {h for h, s in found.items() if not s.depends_on & ~SHAPE}
            assert hosts <= stops(asking, twin).keys()
            held += len(hosts)
        assert held


def test_a_host_with_no_cpus_to_pin_refuses_a_pinned_guest_for_good():
    plan = by_hand.Plan(workarounds={})
    plan.host('shared-only', shared='0-7')
    flavor = model.Flavor('pinned', 2, 512, 0, extra_specs=by_hand.PINNED)
    with evaluator.opened(plan.cloud()) as asking:
        (stop,) = stops(asking, hypothetical_guest.guest(flavor)).values()
    assert (stop.code, stop.lasting) == ('pinned-holds-vcpu', True)


def test_each_of_novas_filters_is_declared():
    assert [
        cls.__name__
        for cls in nova_filters.all_filters()
        if filter_facts.depends_on(cls) == Depends.ANYTHING
    ] == []


def test_another_package_s_filter_of_the_same_name_is_not():
    class ComputeFilter(nova_filters.BaseHostFilter):
        pass

    assert filter_facts.depends_on(ComputeFilter) == Depends.ANYTHING
