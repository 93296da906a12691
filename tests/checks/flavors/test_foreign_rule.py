"""Audit heeds another package's rule as far as the rule declares."""

import pytest

from nova_sched_ext import model
from nova_sched_ext.filters import base as filters
from nova_sched_ext.scheduler.rules import base as rules
from tests import clouds
from tests.checks.flavors.test_fit import add
from tests.checks.flavors.test_fit import judged


class Undeclared(rules.Rule):
    """A licensed flavor needs an aggregate that lists its product."""

    def judge(self, host):
        product = self.request.spec.flavor.extra_specs.get('licence:product')
        listed = [a.metadata.get('licensed') for a in host.state.aggregates]
        if product and product not in listed:
            return model.Refusal('host-unlicensed')
        return None


class Declared(Undeclared):
    depends_on = model.Depends.FLAVOR


class UndeclaredFilter(filters.RuleFilter):
    rule = Undeclared


class DeclaredFilter(filters.RuleFilter):
    rule = Declared


@pytest.mark.parametrize(
    'name, expected',
    [
        ('DeclaredFilter', {'unlicensed': ['host-unlicensed']}),
        ('UndeclaredFilter', {}),
    ],
)
def test_flavors_that_the_rule_refuses_everywhere(name, expected):
    plan = clouds.Plan(
        filter_scheduler={
            'available_filters': [
                f'{__name__}.{name}',
                'not_installed.Filter',
            ],
            'enabled_filters': [name],
        }
    )
    for host in 'abc':
        plan.modern(host)
    plan.aggregate('licensed', 'c', licensed='one')
    add(plan, 'licensed', {'licence:product': 'one'})
    add(plan, 'unlicensed', {'licence:product': 'two'})
    found = {k: v.facts['refusals'] for k, v in judged(plan).items()}
    assert found == expected
