"""The screen of all hosts, against the filters' verdicts on each.

NSE_SCREEN_CLOUDS=200 makes it the long run.
"""

import collections
import dataclasses
import os
import random

from nova.scheduler import filters as nova_filters
import pytest

from nova_sched_ext import filters
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator import screen
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.scheduler import filter_facts
from tests.planner import clouds
from tests.planner import playing

CLOUDS = int(os.environ.get('NSE_SCREEN_CLOUDS', 6))


def takes(question, verdict):
    with question.shape.loaded.state.trial():
        return isinstance(verdict, Fit) and isinstance(
            question.place(verdict), model.Guest
        )


@pytest.mark.parametrize('seed', range(CLOUDS))
def test_it_agrees_with_the_filters_as_guests_come_and_go(seed):
    rng, seen = random.Random(seed), collections.Counter()
    scheduler = ('plugin', 'stock', 'report')[seed % 3]
    kinds = ['plain', *rng.sample(sorted(clouds.SPECS), 6)]
    cloud = clouds.empty(rng, scheduler=scheduler, kinds=dict.fromkeys(kinds))
    with evaluator.opened(cloud) as asking:
        state = asking.state
        for _ in range(70):
            question = asking.ask(clouds.new_guest(rng, state))
            if state.guests and rng.random() < 0.3:
                guest = rng.choice(list(state.guests.values()))
                question = asking.ask(guest, 'evacuate')
            hopeful, certain = question.hopeful(), question.certain()
            for number, verdict in enumerate(question.verdicts().values()):
                if not hopeful[number] or certain[number]:
                    assert takes(question, verdict) == hopeful[number], verdict
                    seen[bool(hopeful[number])] += 1
            clouds.place_anywhere(rng, question)
    assert seen[False] and seen[True]


def test_only_a_project_with_an_aggregate_gets_its_own_verdicts(write):
    cloud = playing.load(
        write("""
        options:
          filter_scheduler: {enabled_filters: AggregateMultiTenancyIsolation}
        aggregates: [{name: own, metadata: {filter_tenant_id: "x, owner"}}]
        hosts: [{name: kept, aggregates: [own]}, {name: open}]
        flavors: [{name: f, vcpus: 1, memory_mb: 1024}]
        """)
    )
    guest = model.Guest('0' * 32, 'new', cloud.flavors[0])
    with evaluator.opened(cloud) as asking:
        one, owner, other = (
            asking.ask(dataclasses.replace(guest, project_id=project))
            for project in ('one', 'owner', 'other')
        )
        assert one.shape is other.shape
        assert list(other.hopeful()) == [False, True]
        assert list(owner.hopeful()) == [True, True]


def test_each_filter_is_screened_or_passes_plain_guests():
    """A filter that may judge anything would only make the tools slow."""
    for cls in (*nova_filters.all_filters(), *filters.all_filters()):
        judges = screen._judges(object.__new__(cls))
        assert judges is not filter_facts.Judges.ANYTHING, cls


def test_flavors_that_differ_only_in_name_are_screened_apart(write):
    cloud = playing.load(
        write("""
        options:
          filter_scheduler: {enabled_filters: AggregateTypeAffinityFilter}
        aggregates: [{name: own, metadata: {instance_type: a}}]
        hosts: [{name: kept, aggregates: [own]}]
        flavors: [{name: a, vcpus: 1}, {name: b, vcpus: 1}]
        """)
    )
    with evaluator.opened(cloud) as asking:
        assert [
            asking.ask(model.Guest('0' * 32, 'new', flavor)).hopeful().any()
            for flavor in cloud.flavors
        ] == [True, False]
