"""Each goal on clouds whose right answer is plain to see."""

import dataclasses

import pytest

from nova_sched_ext.cloud import model
from tests.planner import clouds
from tests.planner import playing
from tests.planner.playing import left
from tests.planner.playing import moves
from tests.simulator import running

TWO_OLD = """
hosts:
  - {name: old, count: 2, cpu_shared_set: 0-7}
  - {name: stay, cpu_shared_set: 0-7}
flavors: [{name: f, vcpus: 2}]
guests: [{name: w, flavor: f, host: old, count: 2}]
"""


def example(name):
    return playing.load(running.EXAMPLES / 'plans' / f'{name}.yaml')


def test_drained_hosts_take_none_of_each_others_guests(write):
    plan = playing.drain(playing.load(write(TWO_OLD)), 'old-1', 'old-2')
    assert plan.complete and plan.disable == ('old-1', 'old-2')
    assert [(m.destination, m.step) for m in plan.moves] == [('stay', 1)] * 4


def test_drain_moves_a_bystander_and_waits_for_it():
    cloud = example('drain')
    plan = playing.drain(cloud, 'old')
    steps = {move.name: move.step for move in plan.moves}
    (bystander,) = steps.keys() - {'db', 'dns'}
    assert plan.complete and steps[bystander] < steps['db']
    after = playing.played(cloud, plan)
    assert 'old' not in {guest.host for guest in after.guests}


def test_drain_places_the_hard_guest_first(write):
    cloud = write("""
    hosts:
      - {name: old, cores: 12, cpu_dedicated_set: 0-11}
      - {name: roomy, cores: 8, cpu_dedicated_set: 0-7}
      - {name: tight, cores: 4, cpu_dedicated_set: 0-3}
    flavors:
      - {name: p2, vcpus: 2, extra_specs: {"hw:cpu_policy": dedicated}}
      - {name: p8, vcpus: 8, extra_specs: {"hw:cpu_policy": dedicated}}
    guests:
      - {name: app, flavor: p2, host: old}
      - {name: db, flavor: p8, host: old}
    """)
    plan = playing.drain(playing.load(cloud), 'old')
    assert moves(plan) == [('db', 'roomy'), ('app', 'tight')]


def test_drain_past_bystanders_in_a_cloud_too_large_to_search(write):
    cloud = write("""
    hosts:
      - {name: old, memory_mb: 16896, cpu_shared_set: 0-7}
      - {name: h, count: 20, memory_mb: 8704, cpu_shared_set: 0-7}
    flavors:
      - {name: s, vcpus: 1, memory_mb: 2048}
      - {name: l, vcpus: 1, memory_mb: 8192}
    guests:
      - {name: big, flavor: l, host: old, count: 2}
      - {flavor: s, host: h}
    """)
    plan = playing.drain(playing.load(cloud), 'old')
    assert (plan.complete, len(plan.moves)) == (True, 4)


def test_live_where_nova_allows_it_and_named_where_nothing_does(write):
    cloud = playing.load(
        write("""
        hosts:
          - {name: old, gpus: [{owner: cyborg}], hypervisor_version: 9000000}
          - {name: same, hypervisor_version: 9000000, memory_mb: 1536}
          - {name: older, gpus: [{owner: cyborg}]}
          - {name: far, zone: other, hypervisor_version: 9000000}
        device_profiles: {one: [{"resources:VGPU": 1}]}
        flavors:
          - {name: f, vcpus: 1}
          - {name: large, vcpus: 1, memory_mb: 2048}
          - {name: fpga, vcpus: 1, extra_specs: {"accel:device_profile": one}}
        guests:
          - {name: running, flavor: f, host: old}
          - {name: large, flavor: large, host: old}
          - {name: stopped, flavor: large, host: old}
          - {name: paused, flavor: large, host: old}
          - {name: fpga, flavor: fpga, host: old}
        """)
    )
    for state in ('stopped', 'paused'):
        cloud = playing.changed(cloud, state, vm_state=state)
    plan = playing.drain(cloud, 'old')
    assert {m.name: (m.kind, m.destination) for m in plan.moves} == {
        'running': ('live', 'same'),
        'large': ('cold', 'older'),
        'stopped': ('cold', 'older'),
    }
    assert left(plan) == {'fpga': 'device-profile', 'paused': 'provider-full'}
    assert not plan.complete


def test_the_wishes_of_guests_that_stay_are_kept(write):
    cloud = write("""
    hosts:
      - {name: old, rack: a}
      - {name: capped, rack: b}
      - {name: shunned, rack: c}
    flavors: [{name: f, vcpus: 1}]
    groups: [{name: g, policy: soft-anti-affinity}]
    guests:
      - {name: mover, flavor: f, host: old, group: g}
      - name: stuck
        flavor: f
        host: capped
        group: g
        hints: {max_per_failure_domain: 1}
      - {name: stuck, flavor: f, host: shunned,
         hints: {different_host: mover}}
    """)
    cloud = playing.changed(playing.load(cloud), 'stuck', vm_state='suspended')
    (stays,) = playing.drain(cloud, 'old').unplaced
    assert stays.refusals == {'failure-domain-full': 1, 'hint-unmet': 1}


def test_our_rules_hold_where_the_cloud_does_not_enforce_them(write):
    cloud = write("""
    options: {filter_scheduler: {enabled_filters: ComputeFilter}}
    hosts: [{name: old}, {name: legacy}]
    flavors:
      - {name: f, vcpus: 1}
      - {name: p, vcpus: 1, extra_specs: {"hw:cpu_policy": dedicated}}
    guests: [{name: w, flavor: f, host: old}, {flavor: p, host: legacy}]
    """)
    plan = playing.drain(playing.load(cloud), 'old')
    assert left(plan) == {'w': 'pinned-floating-conflict'}


def test_no_plan_exhausts_small_pages(write):
    cloud = write("""
    hosts: [{name: old}, {name: huge, memory_mb: 9216, huge_pages_1g: 8}]
    flavors: [{name: f, vcpus: 1}]
    guests: [{name: w, flavor: f, host: old}]
    """)
    plan = playing.drain(playing.load(cloud), 'old')
    assert left(plan) == {'w': 'small-pages-exhausted'}


def test_no_plan_exhausts_the_small_pages_of_one_cell(write):
    cloud = write("""
    hosts:
      - {name: old}
      - {name: huge, numa_nodes: 2, memory_mb: 16384, huge_pages_1g: 4}
    flavors:
      - {name: f, vcpus: 1, memory_mb: 2560, extra_specs: {"hw:numa_nodes": 1}}
    guests:
      - {name: w, flavor: f, host: old}
      - {flavor: f, host: huge, count: 2}
    """)
    plan = playing.drain(playing.load(cloud), 'old')
    assert left(plan) == {'w': 'small-pages-exhausted'}


def test_a_limit_on_moves_makes_a_plan_incomplete(write):
    plan = playing.drain(playing.load(write(TWO_OLD)), 'old-1', most=1)
    assert len(plan.moves) == 1
    assert list(left(plan).values()) == ['max-moves']
    for plan in (
        playing.rebalance(example('rebalance'), most=1),
        playing.mend(example('mend'), most=1),
    ):
        assert (len(plan.moves), plan.complete) == (1, False)


def test_rebalance_moves_few_and_then_none():
    cloud = example('rebalance')
    plan = playing.rebalance(cloud)
    assert [(m.name[:3], m.destination) for m in plan.moves] == [
        ('app', 'added')
    ] * 2
    assert {load.after for load in plan.loads} == {50}
    assert playing.rebalance(playing.played(cloud, plan)).moves == ()
    assert playing.rebalance(cloud, within=75).moves == ()


def test_rebalance_keeps_device_hosts_free_and_groups_apart(write):
    cloud = write("""
    hosts:
      - {name: busy, cpu_shared_set: 0-7}
      - {name: other, cpu_shared_set: 0-7}
      - {name: gpu, cpu_shared_set: 0-7, gpus: [{owner: nova}]}
    flavors: [{name: s, vcpus: 1}, {name: l, vcpus: 8}]
    groups:
      - {name: g, policy: soft-anti-affinity}
      - {name: a, policy: affinity}
    guests:
      - {flavor: l, host: busy, group: g}
      - {flavor: l, host: busy, group: a}
      - {flavor: s, host: other, group: g}
      - {flavor: s, host: gpu, group: g}
      - {name: free, flavor: s, host: busy}
    """)
    plan = playing.rebalance(playing.load(cloud))
    assert moves(plan) == [('free', 'other')]
    assert plan.complete and 'no move helps' in plan.notes[0]


def test_mend_clears_three_faults_in_two_moves():
    cloud = example('mend')
    codes = {code for code, _ in playing.findings(cloud)}
    assert codes == {
        'group-over-cap',
        'legacy-host',
        'overcommit-limit',
        'pinned-floating-conflict',
    }
    plan = playing.mend(cloud)
    assert sorted(moves(plan)) == [('etcd-b', 'spare'), ('router', 'spare')]
    after = playing.played(cloud, plan)
    assert playing.findings(after) == {('legacy-host', 'legacy')}
    assert playing.mend(after).moves == ()


def test_mend_names_what_it_cannot_clear(write):
    cloud = write("""
    hosts:
      - {name: smt, threads_per_core: 2, vcpu_pin_set: 0-15}
      - {name: also, threads_per_core: 2, cpu_dedicated_set: 0-15}
    flavors:
      - name: f
        vcpus: 2
        extra_specs:
          {"hw:cpu_policy": dedicated, "hw:cpu_thread_policy": isolate}
    guests: [{name: vm, flavor: f, host: smt}]
    """)
    plan = playing.mend(playing.load(cloud))
    assert (plan.complete, left(plan)) == (False, {'vm': 'smt-forbidden'})


def test_make_room_moves_the_least_memory():
    cloud = example('make-room')
    plan, wanted = playing.make_room(cloud, 'huge')
    assert [move.memory_mb for move in plan.moves] == [4096]
    assert playing.make_room(playing.played(cloud, plan, wanted), 'huge')[
        0
    ].complete
    assert playing.make_room(cloud, 'small', 3)[0].moves == ()
    plan, wanted = playing.make_room(cloud, 'huge', 3)
    assert (len(wanted), left(plan)) == (2, {'huge-3': 'provider-full'})


def test_guests_that_the_apis_do_not_show_enough_of_are_named():
    cloud = example('drain')
    hosts = [dataclasses.replace(h, numa_cells=()) for h in cloud.hosts]
    cloud = dataclasses.replace(
        cloud, hosts=tuple(hosts), gaps=(model.Gap('host-topology', 'api'),)
    )
    plan = playing.drain(cloud, 'old')
    assert left(plan) == {'db': 'not-judged', 'dns': 'not-judged'}
    assert playing.make_room(cloud, 'p2')[0].unplaced[0].code == 'not-judged'


def test_make_room_finds_a_way_that_takes_four_moves():
    hosts = (16, 6, 5), (16, 3, 2, 9), (16, 8, 2), (24, 7, 8, 2), (20, 8, 2)
    plan, _ = playing.make_room(clouds.by_memory(hosts, 14), 'f14', 2)
    assert (plan.complete, len(plan.moves), plan.notes) == (True, 4, ())


def test_rebalance_leaves_nothing_for_a_second_plan():
    cloud = clouds.by_memory([(12, 7, 4), (16, 7, 2, 2), (20, 5), (12,)])
    plan = playing.rebalance(cloud)
    assert max(load.after for load in plan.loads) <= 60
    assert playing.rebalance(playing.evaluated(cloud, plan)).moves == ()


def test_mend_sends_no_guest_to_block_another_conversion(write):
    cloud = playing.load(
        write("""
        hosts: [{name: old, count: 2, cores: 4, vcpu_pin_set: 0-3}]
        flavors: [{name: f, vcpus: 4}]
        guests: [{name: w, flavor: f, host: old-1}]
        """)
    )
    reserving = [
        dataclasses.replace(
            provider,
            inventories={
                **provider.inventories,
                'VCPU': model.Inventory(4, 1, max_unit=4, allocation_ratio=4),
            },
        )
        for provider in cloud.providers
    ]
    plan = playing.mend(dataclasses.replace(cloud, providers=tuple(reserving)))
    assert (plan.moves, left(plan)) == ((), {'w': 'no-better-host'})


def arriving(cloud, name, **fields):
    """That guest has its allocation, and is not on its host yet."""
    return playing.changed(cloud, name, host=None, node=None, **fields)


def test_a_drain_waits_for_a_guest_that_is_being_unshelved(write):
    cloud = write("""
    hosts: [{name: old}, {name: stay}]
    flavors: [{name: f, vcpus: 1}]
    guests: [{name: w, flavor: f, host: old}]
    """)
    cloud = arriving(
        playing.load(cloud),
        'w',
        vm_state='shelved_offloaded',
        task_state='spawning',
    )
    assert left(playing.drain(cloud, 'old')) == {'w': 'guest-busy'}


def test_a_member_that_is_still_building_keeps_its_host_and_rack(write):
    cloud = write("""
    hosts: [{name: old, rack: a}, {name: new, count: 2, rack: b}]
    flavors: [{name: f, vcpus: 1}]
    groups: [{name: g, policy: anti-affinity}]
    guests:
      - {name: w, flavor: f, host: old, group: g}
      - {name: late, flavor: f, host: new-1, group: g,
         hints: {max_per_failure_domain: 1}}
    """)
    cloud = arriving(playing.load(cloud), 'late', vm_state='building')
    (stays,) = playing.drain(cloud, 'old').unplaced
    assert stays.refusals == {
        'anti-affinity-full': 1,
        'failure-domain-full': 1,
    }


def test_a_guest_of_a_renamed_node_cannot_move(write):
    cloud = playing.changed(playing.load(write(TWO_OLD)), 'w-1', node='gone')
    plan = playing.drain(cloud, 'old-1', 'old-2')
    assert left(plan) == {'w-1': 'node-renamed'}


FOLLOWER = """
options:
  filter_scheduler: {enabled_filters: "ComputeFilter,SameHostFilter"}
hosts:
  - {name: old, memory_mb: 8704, cpu_shared_set: 0-7}
  - {name: small, memory_mb: 6656, cpu_shared_set: 0-7}
  - {name: large, memory_mb: 33280, cpu_shared_set: 0-7}
flavors:
  - {name: f, vcpus: 1, memory_mb: 4096}
  - {name: xl, vcpus: 1, memory_mb: 24576}
guests:
  - {name: db, flavor: f, host: old}
  - {name: app, flavor: f, host: old, hints: {same_host: db}}
  - {name: other, flavor: xl, host: large}
"""


def test_a_drain_takes_a_follower_along(write):
    plan = playing.drain(playing.load(write(FOLLOWER)), 'old')
    assert moves(plan) == [('db', 'large'), ('app', 'large')]
    assert [move.step for move in plan.moves] == [1, 2]


def test_a_rebalance_leaves_no_follower_behind(write):
    assert playing.rebalance(playing.load(write(FOLLOWER))).moves == ()


def test_a_leak_takes_no_cpus_to_pin(write):
    cloud = playing.load(
        write("""
        hosts: [{name: old, cores: 4}, {name: leaky, cores: 4}]
        flavors:
          - {name: p, vcpus: 4, extra_specs: {"hw:cpu_policy": dedicated}}
        guests: [{name: w, flavor: p, host: old}]
        """)
    )
    (leaky,) = (host.uuid for host in cloud.hosts if host.name == 'leaky')
    leak = {'00000000-0000-4000-8000-000000000001': {leaky: {'VCPU': 2}}}
    cloud = dataclasses.replace(cloud, other_allocations=leak)
    plan = playing.drain(cloud, 'old')
    assert moves(plan) == [('w', 'leaky')]
    playing.played(cloud, plan)


def one_full_rack(write, hosts):
    """Rack b is full, and its guests have nowhere to go but rack a."""
    cloud = write(f"""
    hosts:
      - {{name: a, count: {hosts}, rack: a, memory_mb: 8704,
         cpu_shared_set: 0-7}}
      - {{name: b, count: 2, rack: b, memory_mb: 4608, cpu_shared_set: 0-7}}
    flavors: [{{name: f, vcpus: 1, memory_mb: 4096}}]
    groups: [{{name: db, policy: anti-affinity}}]
    guests:
      - {{flavor: f, host: a-1, group: db}}
      - {{flavor: f, host: a-2, group: db}}
      - {{flavor: f, host: b}}
    """)
    return playing.load(cloud)


@pytest.mark.parametrize('hosts', [2, 20])
def test_mend_makes_room_for_a_group_in_another_rack(write, hosts):
    cloud = one_full_rack(write, hosts)
    ((code, _),) = playing.findings(cloud, ['spread'])
    assert code == 'group-in-one-rack'
    plan = playing.mend(cloud)
    assert [move.destination[0] for move in plan.moves] == ['a', 'b']
    after = playing.played(cloud, plan)
    assert plan.complete and not playing.findings(after, ['spread'])
    assert playing.mend(after).moves == ()
    assert not playing.mend(cloud, most=1).complete


def test_mend_names_a_group_that_must_stay_in_its_rack(write):
    cloud = one_full_rack(write, 2)
    for guest in cloud.guests:
        if not guest.group:
            cloud = playing.changed(cloud, guest.name, vm_state='suspended')
    plan = playing.mend(cloud)
    assert (plan.moves, plan.complete) == ((), True)
    assert plan.notes == ('Group db stays in a: no move helps.',)


def test_mend_gathers_no_group_in_one_rack(write):
    cloud = write("""
    hosts:
      - {name: rackless, cpu_shared_set: 0-7}
      - {name: a, rack: a, cpu_shared_set: 0-7}
      - {name: small, rack: b, memory_mb: 1024, cpu_shared_set: 0-7}
    flavors:
      - {name: f, vcpus: 1, memory_mb: 2048,
         extra_specs: {"spread:max_per_failure_domain": 2}}
    groups: [{name: g, policy: soft-anti-affinity}]
    guests: [{count: 2, flavor: f, host: rackless, group: g}]
    """)
    cloud = playing.load(cloud)
    plan = playing.mend(cloud)
    assert [move.destination for move in plan.moves] == ['a']
    assert list(left(plan).values()) == ['no-better-host']
    after = playing.played(cloud, plan)
    assert playing.findings(after) <= playing.findings(cloud)
    assert playing.mend(after).moves == ()


def test_no_goal_is_complete_on_guests_that_it_cannot_judge():
    cloud = playing.with_hosts(example('drain'), numa_cells=lambda host: ())
    gaps = (model.Gap('host-topology', 'api'),)
    cloud = dataclasses.replace(cloud, gaps=gaps)
    for goal in playing.rebalance, playing.mend, playing.consolidate:
        plan = goal(cloud)
        assert left(plan)['db'] == 'not-judged'
        assert not (plan.complete or plan.fewest_possible)


def test_a_guest_that_no_host_could_hold_gets_a_note():
    cloud = clouds.by_memory([(16, 12), (8,), (8,)], 12)
    (note,) = playing.drain(cloud, 'h0').notes
    assert note.startswith('No host would take vm0 even if it were empty')
    assert 'wanted=12288, capacity=8192' in note
