"""The table of nova's filters, request filters and weighers is whole."""

import inspect
import re

from nova.scheduler import filters
from nova.scheduler import request_filter
from nova.scheduler import weights
import pytest

from nova_sched_ext.model import Depends
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler import releases
from nova_sched_ext.scheduler.filter_facts import Fact

pytestmark = pytest.mark.core

INSTALLED = {
    step.__name__: step
    for step in (
        *filters.all_filters(),
        *request_filter.ALL_REQUEST_FILTERS,
        *weights.all_weighers(),
    )
}
# How nova's source reaches each thing that a row has to declare.
FACTS = {
    Fact.IMAGE_ID: r'image\.id\b',
    Fact.IMAGE_FORMAT: r'\.disk_format',
    Fact.PORTS: r'\.(requested_networks|network_metadata)',
    Fact.HOST_ADDRESS: r'\.host_ip',
    Fact.METRICS: r'host_state\.metrics',
}
SPEC = r'(spec_obj|request_spec|weight_properties)\.'
PARTS = {
    Depends.FLAVOR: SPEC + r'(flavor|pci_requests|numa_topology)',
    Depends.IMAGE: SPEC + r'image',
    Depends.PROJECT: SPEC + r'(project|user)_id',
    Depends.HINTS: SPEC + r'(get_scheduler_hint|availability_zone)',
    Depends.GROUP: SPEC + r'instance_group',
}


def test_the_rows_are_those_of_the_installed_nova():
    release = int(releases.installed().partition('.')[0])
    rows = {
        name
        for name, step in filter_facts.STEPS.items()
        if step.since <= release
    }
    assert rows - {'FastNUMATopologyFilter'} == set(INSTALLED)


@pytest.mark.parametrize('name', INSTALLED)
def test_a_row_declares_what_the_source_reads(name):
    step = INSTALLED[name]
    parts = step.__mro__ if isinstance(step, type) else [step]
    source = ''.join(
        inspect.getsource(part)
        for part in parts
        if part.__module__ == step.__module__
    )
    row = filter_facts.STEPS[name]
    for fact, pattern in FACTS.items():
        assert fact in row.reads or not re.search(pattern, source), fact
    for part, pattern in PARTS.items():
        assert part in row.depends_on or not re.search(pattern, source), part
