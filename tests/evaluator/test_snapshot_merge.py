"""What ``--hardware`` fills in, and the hosts that it leaves unjudged."""

import dataclasses

import hypothesis
from hypothesis import strategies as st
import pytest

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import snapshot_merge
from nova_sched_ext.evaluator import state
from nova_sched_ext.evaluator import unjudged
from tests import clouds
from tests.cloud import api_view

replace = dataclasses.replace
EMULATOR = {**clouds.PINNED, 'hw:emulator_threads_policy': 'isolate'}


def hosts():
    plan = clouds.Plan()
    plan.host('a', '0-7', smt=True)
    plan.host('b', '0-7')
    plan.host('legacy', smt=True)
    return plan


def filled(plan):
    """With each host's cells used as its compute would report."""
    cloud = plan.cloud()
    now = state.State(replace(cloud, guests=()))
    for guest in cloud.guests:
        now.place(guest)
    return now.current()


def merge(plan, earlier=None):
    shown = api_view.of(filled(plan))
    return snapshot_merge.merged(shown, earlier or hosts().cloud())


def left_out(cloud):
    return [host.name for host in cloud.hosts if not host.numa_cells]


def free_cores(host):
    (cell,) = host.numa_cells
    return sum(not core & cell.pinned_cpus for core in cell.siblings)


@hypothesis.given(
    st.permutations(range(8)), st.lists(st.booleans(), max_size=4)
)
def test_unseen_emulator_threads_never_add_room(cpus, with_emulator):
    plan = hosts()
    for number, emulator in enumerate(with_emulator):
        plan.guest(
            f'vm{number}',
            'a',
            vcpus=1,
            pins=[cpus.pop()],
            emulator=[cpus.pop()] if emulator else [],
            specs=EMULATOR if emulator else clouds.PINNED,
        )
    real, merged = filled(plan).hosts[0], merge(plan).hosts[0]
    if not any(with_emulator):
        assert merged.numa_cells == real.numa_cells
    if merged.numa_cells:
        assert free_cores(merged) <= free_cores(real)
        assert len(merged.numa_cells[0].pinned_cpus) == len(
            real.numa_cells[0].pinned_cpus
        )


def change_inventory(plan, name, total):
    inventories = plan.providers['b'].inventories
    plan.change_provider(
        'b', inventories={**inventories, name: model.Inventory(total)}
    )


def start_moving(plan):
    held = {plan.hosts['a'].uuid: {'PCPU': 2}}
    move = model.Migration('m', 'migration', 'finished', 'a', 'b', held)
    plan.guest('vm', 'b', pins=[0, 1], vm_state='resized', migration=move)


@pytest.mark.parametrize(
    ('change', 'names', 'cause'),
    [
        (lambda plan: plan.modern('c'), ['c'], 'c (new)'),
        (lambda plan: change_inventory(plan, 'PCPU', 6), ['b'], 'inventory'),
        (lambda plan: change_inventory(plan, 'DISK_GB', 7), [], ''),
        (start_moving, ['a', 'b'], 'on its way'),
        (lambda plan: plan.guest('vm', 'b', pins=[8, 9]), ['b'], 'uses CPUs'),
        (
            lambda plan: plan.guest(
                'vm', 'legacy', pins=[0, 1], emulator=[2], specs=EMULATOR
            ),
            ['legacy'],
            'emulator',
        ),
        (
            lambda plan: plan.guest(
                'vm', 'legacy', pins=[0, 2], volume_backed=True
            ),
            ['legacy'],
            'thread policy',
        ),
    ],
)
def test_hosts_that_are_not_judged(change, names, cause):
    plan = hosts()
    change(plan)
    merged = merge(plan)
    assert left_out(merged) == names
    cloud = index.Index(merged)
    assert cause in ' '.join(unjudged.notes(cloud))
    flavor = model.Flavor('p', 2, 512, extra_specs=clouds.PINNED)
    found = unjudged.hosts(
        cloud, model.Guest(clouds.uuid_of('n'), 'n', flavor)
    )
    assert sorted(cloud.host_names[uuid] for uuid in found) == names


def test_guests_whose_request_is_unknown():
    plan = hosts()
    plan.guest('known', 'b', pins=[0, 1], volume_backed=True)
    plan.guest(
        'by-image', 'b', pins=[2, 3], specs={'x': 'y'}, volume_backed=True
    )
    plan.guest('pci', 'b', specs={'pci_passthrough:alias': 'nic:1'})

    def unknown(cloud):
        indexed = index.Index(cloud)
        return sorted(g.name for g in unjudged.guests_on(indexed, cloud.hosts))

    assert unknown(merge(plan)) == ['by-image', 'pci']
    properties = {'hw_cpu_policy': 'dedicated'}
    plan.guests[1] = replace(plan.guests[1], image_properties=properties)
    assert unknown(merge(plan, earlier=filled(plan))) == ['pci']


def test_a_new_host_joins_the_cell_of_its_neighbours():
    earlier = clouds.Plan()
    earlier.modern('a', cell='east')
    plan = clouds.Plan()
    for name, cell in ('a', 'cell2'), ('b', 'cell2'), ('c', 'east'):
        plan.modern(name, cell=cell)
    cells = [host.cell for host in merge(plan, earlier.cloud()).hosts]
    assert cells[:2] == ['east', 'east'] != cells[1:]


def test_a_snapshot_of_another_cloud_is_refused():
    other = clouds.Plan()
    other.modern('elsewhere')
    with pytest.raises(errors.Error, match='another cloud'):
        merge(hosts(), other.cloud())


@pytest.mark.parametrize(('day', 'is_used'), [(8, True), (9, False)])
def test_options_come_only_from_a_snapshot_of_the_last_week(day, is_used):
    earlier = replace(hosts().cloud(), read_at='2026-05-01T12:00:00Z')
    now = replace(api_view.of(earlier), read_at=f'2026-05-0{day}T12:00:00Z')
    cloud = snapshot_merge.merged(now, earlier)
    assert cloud.options == (earlier.options if is_used else {})
    assert index.Index(cloud).lacks('options') != is_used
    assert left_out(cloud) == []
