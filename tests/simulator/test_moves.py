"""Moves, with what nova's API and conductor do around the scheduler."""

import dataclasses

from nova_sched_ext.cloud import file
from nova_sched_ext.evaluator import declared_guests
from nova_sched_ext.simulator.play import simulation
from tests.simulator import running

FLAVORS = """
flavors:
- {name: small, vcpus: 1}
- {name: huge, vcpus: 1, extra_specs: {"hw:mem_page_size": 2MB}}
"""


def ends(run):
    return [(o.host, bool(o.error)) for o in run.outcomes]


def test_the_scheduler_judges_a_named_destination_alone(write):
    path = write(
        FLAVORS
        + """
hosts:
- {name: paged, count: 3, huge_pages_2m: 1024}
- {name: plain}
- {name: far, huge_pages_2m: 1024, cell: other}
guests: [{name: vm, flavor: huge, host: paged-1}]
requests:
- {action: live-migrate, guest: vm, to: plain}
- {action: migrate, guest: vm, to: far}
- {action: migrate, guest: vm, to: paged-1}
- {action: live-migrate, guest: vm, to: paged-3}
- {action: migrate, guest: vm, to: paged-2}
- {action: evacuate, guest: vm, to: plain}
- {action: migrate, guest: vm}
- {action: evacuate, guest: vm, to: paged-1}
"""
    )
    run = running.simulate(path)
    assert [(o.host, (o.error or '')[:13]) for o in run.outcomes] == [
        ('paged-1', 'No valid host'),
        ('paged-1', 'The host far '),
        ('paged-1', 'It is on page'),
        ('paged-3', ''),
        ('paged-2', ''),
        ('paged-2', 'No valid host'),
        ('paged-2', 'Its host page'),
        ('paged-1', ''),
    ]
    assert sum(running.used(run, 'VCPU').values()) == 1


def test_a_live_move_passes_over_an_older_hypervisor(write):
    path = write(
        FLAVORS
        + """
options:
  filter_scheduler: {weight_classes: nova.scheduler.weights.ram.RAMWeigher}
hosts:
- {name: new, count: 2, hypervisor_version: 9000000}
- {name: old, memory_mb: 262144}
guests: [{name: vm, flavor: small, host: new-1}]
requests:
- {action: live-migrate, guest: vm, to: old}
- {action: live-migrate, guest: vm}
- {action: migrate, guest: vm}
"""
    )
    run = running.simulate(path)
    assert ends(run) == [('new-1', True), ('new-2', False), ('old', False)]
    assert list(run.outcomes[1].failed_claims) == ['old']
    assert running.used(run, 'VCPU') == {'new-1': 0, 'new-2': 0, 'old': 1}


def test_a_stopped_guest_moves_cold_and_stays_stopped(write):
    path = write(
        FLAVORS
        + """
hosts: [{name: h, count: 2}]
guests: [{name: vm, flavor: small, host: h-1}]
requests:
- {action: migrate, guest: vm}
- {action: live-migrate, guest: vm}
"""
    )
    with file.opened(path) as given:
        given = declared_guests.settle(given, running.quietly)
    stopped = dataclasses.replace(given.cloud.guests[0], vm_state='stopped')
    cloud = dataclasses.replace(given.cloud, guests=(stopped,))
    given = dataclasses.replace(given, cloud=cloud)
    (run,) = simulation.simulate(given, False, 0, running.quietly)
    assert ends(run) == [('h-2', False), ('h-2', True)]
    assert 'stopped' in run.outcomes[1].error


def test_a_disabled_cell_takes_moves_but_no_boots(write):
    path = write(
        FLAVORS
        + """
hosts: [{name: h, count: 2, cell: closed, zone: z}, {name: open}]
disabled_cells: [closed]
guests: [{name: vm, flavor: small, host: h-1}]
requests:
- {flavor: small, zone: z}
- {flavor: small}
- {action: migrate, guest: vm}
"""
    )
    run = running.simulate(path)
    assert ends(run) == [(None, True), ('open', False), ('h-2', False)]


def test_computes_report_how_many_guests_they_have(write):
    path = write(
        FLAVORS
        + """
options:
  filter_scheduler:
    enabled_filters: NumInstancesFilter
    max_instances_per_host: 2
hosts: [{name: a}]
guests: [{name: vm, flavor: small, host: a}]
requests:
- {flavor: small, count: 2}
- {action: delete, guest: vm}
- {flavor: small}
"""
    )
    run = running.simulate(path)
    assert ends(run) == [
        ('a', False),
        (None, True),
        (None, False),
        ('a', False),
    ]


def test_a_live_move_keeps_its_page_size(write):
    path = write("""
        flavors:
        - {name: f, vcpus: 1, extra_specs: {"hw:mem_page_size": large}}
        hosts:
        - {name: a, huge_pages_2m: 1024}
        - {name: both, huge_pages_2m: 1024, huge_pages_1g: 2}
        guests: [{name: vm, flavor: f, host: a}]
        requests:
        - {action: live-migrate, guest: vm}
        - {action: migrate, guest: vm}
        """)
    run = running.simulate(path)
    assert ends(run) == [('a', True), ('both', False)]
    assert 'another size' in run.outcomes[0].failed_claims['both']
