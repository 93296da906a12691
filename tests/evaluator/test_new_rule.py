"""A new rule of this project is obeyed like another package's."""

import pytest

from nova_sched_ext import filters
from nova_sched_ext import model
from nova_sched_ext import prefilters
from nova_sched_ext.evaluator.to_nova import loading
from nova_sched_ext.filters import base
from nova_sched_ext.scheduler.rules.base import Rule
from tests.planner import playing

CLOUD = """
options:
  filter_scheduler:
    available_filters:
      - nova.scheduler.filters.all_filters
      - nova_sched_ext.filters.all_filters
    enabled_filters: ComputeFilter,NamedGuestFilter
hosts: [{name: old}, {name: new}]
flavors: [{name: f, vcpus: 1}]
guests:
  - {name: a, flavor: f, host: old}
  - {name: b, flavor: f, host: old}
  - {name: c, flavor: f, host: old}
"""


class NamedGuestRule(Rule):
    filter_name = 'NamedGuestFilter'
    depends_on = model.Depends.GUEST
    spans_hosts = True
    unwelcome = None

    def judge(self, host):
        if self.request.spec.instance_uuid == self.unwelcome:
            return model.Refusal('unwelcome')
        return None


class NamedGuestFilter(base.RuleFilter):
    __module__ = 'nova_sched_ext.filters.named_guest'
    rule = NamedGuestRule


@pytest.mark.parametrize('name', 'abc')
def test_its_declarations_count(name, write, monkeypatch):
    classes = [*filters.all_filters(), NamedGuestFilter]
    monkeypatch.setattr(filters, 'all_filters', lambda: classes)
    cloud = playing.load(write(CLOUD))
    (uuid,) = (guest.uuid for guest in cloud.guests if guest.name == name)
    monkeypatch.setattr(NamedGuestRule, 'unwelcome', uuid)
    plan = playing.drain(cloud, 'old')
    assert playing.left(plan) == {name: 'unwelcome'}
    assert sorted(move.step for move in plan.moves) == [1, 2]


def test_todays_rules_keep_their_fast_paths():
    ours = *filters.all_filters(), *map(type, prefilters.all_prefilters())
    assert ours and not any(map(loading.is_foreign, ours))
