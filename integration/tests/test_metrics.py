"""The scheduler's workers count into one file, which outlives them."""

import collections

from prometheus_client import parser

from integration import layout
from integration.tests.cloud import active
from integration.tests.cloud import at_once

BOOTS, REFUSALS = 6, 4
LOG = layout.LOGS / 'nova-scheduler.log'


def counters():
    found = collections.Counter()
    for path in layout.METRICS.glob('*.prom'):
        for family in parser.text_string_to_metric_families(path.read_text()):
            for sample in family.samples:
                name = sample.name.removeprefix('nova_sched_ext_')
                found[(name, *sample.labels.values())] += sample.value
    return found


def burst(cloud):
    with cloud.scheduler_paused():
        at_once(
            lambda flavor: cloud.submit(flavor, zone='plain'),
            ['small'] * BOOTS + ['vgpu'] * REFUSALS,
        )
    cloud.settle()


def test_counters_add_up_across_a_restart(cloud, report):
    before, logged = counters(), len(LOG.read_text())
    burst(cloud)
    cloud.restart_scheduler()
    burst(cloud)
    counted = counters() - before

    assert len(active(cloud.servers())) == 2 * BOOTS
    assert counted['requests_total', 'placed'] == 2 * BOOTS
    assert counted['guests_placed_total',] == 2 * BOOTS
    assert counted['requests_total', 'refused'] == 2 * REFUSALS
    assert counted['refusals_total', 'zone-unsuitable'] == 2 * REFUSALS
    assert counted['request_duration_seconds_count',] == 2 * (BOOTS + REFUSALS)
    # A refusal's line has its worker's process ID, after the date and time.
    lines = LOG.read_text()[logged:].splitlines()
    workers = {line.split()[2] for line in lines if 'hosts fit' in line}
    report(
        f'{len(workers)} workers counted {2 * BOOTS} boots and '
        f'{2 * REFUSALS} refusals, across a restart'
    )
