"""Properties of the pure rules."""

import collections
import fractions
import types

from hypothesis import given
from hypothesis import strategies as st
from nova import objects
from nova.virt import hardware
import pytest

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import ownership
from nova_sched_ext.policy import ranking
from nova_sched_ext.policy import smt
from nova_sched_ext.policy import spread
from nova_sched_ext.scheduler import demand

pytestmark = pytest.mark.core


@given(
    threads=st.sampled_from([1, 2, 4]),
    vcpus=st.integers(1, 6),
    policy=st.sampled_from(['isolate', 'prefer']),
    emulator=st.sampled_from(['isolate', 'share']),
)
def test_charge_is_what_nova_pins(threads, vcpus, policy, emulator):
    cpus = range(8 * threads)
    cell = objects.NUMACell(
        id=0,
        cpuset=set(cpus),
        pcpuset=set(cpus),
        siblings=[set(cpus[i : i + threads]) for i in cpus[::threads]],
        memory=1024,
        memory_usage=0,
        cpu_usage=0,
        pinned_cpus=set(),
        mempages=[
            objects.NUMAPagesTopology(
                size_kb=4, total=2**18, used=0, reserved=0
            )
        ],
        socket=0,
    )
    host = objects.NUMATopology(cells=[cell])
    specs = {
        'hw:cpu_policy': 'dedicated',
        'hw:cpu_thread_policy': policy,
        'hw:emulator_threads_policy': emulator,
    }
    wanted = hardware.numa_get_constraints(
        objects.Flavor(vcpus=vcpus, memory_mb=64, extra_specs=specs),
        objects.ImageMeta.from_dict({}),
    )
    charge = cpu.cpus_taken(demand.of_topology(wanted), host.cells)
    fitted = hardware.numa_fit_instance_to_host(host, wanted, None)
    used = hardware.numa_usage_from_instance_numa(host, fitted)
    assert charge == len(used.cells[0].pinned_cpus)


@pytest.mark.parametrize(
    ('cells', 'legacy'),
    [
        ([], False),
        ([((), ())], False),
        ([((), ()), ((1, 2), (1, 2))], True),
        ([((1,), (2,))], False),
        ([((1,), ())], False),
    ],
)
def test_legacy(cells, legacy):
    cells = [
        types.SimpleNamespace(cpuset=set(shared), pcpuset=set(dedicated))
        for shared, dedicated in cells
    ]
    assert cpu.is_legacy(cells) is legacy


@given(st.lists(st.booleans(), min_size=1))
def test_a_legacy_host_takes_exactly_the_first_kind(arrivals):
    taken = []
    for pinned in arrivals:
        if not cpu.judge_sharing(
            pinned, has_pinned=True in taken, has_floating=False in taken
        ):
            taken.append(pinned)
    assert taken == [kind for kind in arrivals if kind == arrivals[0]]


@given(st.booleans(), st.sampled_from([True, False, None]))
def test_no_host_honours_both_thread_policies(has_trait, has_threads):
    passed = {
        policy
        for policy in ('isolate', 'require', 'prefer', None)
        if not smt.judge(policy, has_trait=has_trait, has_threads=has_threads)
    }
    assert {'prefer', None} <= passed
    assert ('isolate' in passed) == (not has_trait and not has_threads)
    assert ('require' in passed) == (has_trait and has_threads is not False)


@given(
    traits=st.sets(st.sampled_from(['OWNER_NOVA', 'OWNER_CYBORG', 'OTHER'])),
    strict=st.booleans(),
)
def test_a_device_serves_its_one_owner(traits, strict):
    device = model.ProviderFacts(False, traits, ['VGPU'])
    served = {
        owner.value
        for owner in model.Owner
        if not ownership.judge(owner, device, refuse_unowned=strict)
    }
    tags = traits - {'OTHER'}
    if tags:
        assert served == (tags if len(tags) == 1 else set())
    else:
        assert len(served) == (0 if strict else 2)
    for exempt in (
        model.ProviderFacts(False, traits, ['NET_BW_EGR_KILOBIT_PER_SEC']),
        model.ProviderFacts(True, {*traits, 'MISC_SHARES_VIA_AGGREGATE'}, []),
    ):
        for owner in model.Owner:
            assert not ownership.judge(owner, exempt, refuse_unowned=strict)


@given(usable=st.integers(0, 4_000_000), percent=st.integers(1, 1600))
def test_ratio_limit_is_exact_despite_floats(usable, percent):
    limit = int(usable * fractions.Fraction(percent, 100))
    ask = {'wanted': 1, 'usable': usable, 'ratio': percent / 100}
    assert not overcommit.judge_ratio('VCPU', used=limit - 1, **ask)
    refusal = overcommit.judge_ratio('VCPU', used=limit, **ask)
    assert refusal.facts['limit'] == limit


@given(st.text() | st.floats().map(str))
def test_any_ratio_is_usable_or_junk(text):
    ratios, junk = overcommit.read_ratios({'cpu_allocation_ratio': text})
    assert len(ratios) + len(junk) == 1
    assert all(0 < ratio < float('inf') for ratio in ratios.values())


@given(
    st.dictionaries(
        st.sampled_from([spread.CAP_HINT, spread.DIFFERENT_HINT]),
        st.lists(st.text() | st.integers().map(str), max_size=2),
    )
)
def test_any_hint_is_a_cap_or_invalid(hints):
    cap = spread.read_cap(hints, {})
    assert cap.limit is None or cap.limit >= 1
    if spread.CAP_HINT in hints:
        assert cap.limit or spread.CAP_HINT in cap.invalid


@given(
    racks=st.lists(st.sets(st.sampled_from('abcd')), min_size=1, max_size=8),
    limit=st.integers(1, 3),
    tries=st.lists(st.integers(0, 7), max_size=30),
)
def test_cap_holds_with_overlapping_domains(racks, limit, tries):
    domains = {
        str(host): frozenset(model.FailureDomain(None, n) for n in names)
        for host, names in enumerate(racks)
    }
    tally, counts = spread.Tally(domains.get), collections.Counter()
    for host in (str(number % len(racks)) for number in tries):
        refusal = spread.judge_cap(
            domains[host], tally.per_domain, limit=limit
        )
        if not domains[host]:
            assert refusal.code == reasons.FAILURE_DOMAIN_MISSING
            continue
        assert bool(refusal) == any(counts[d] == limit for d in domains[host])
        if not refusal:
            tally.add([host])
            counts.update(domains[host])


@given(st.integers(1, 3000))
def test_ranks_keep_their_order_and_both_ends_their_steps(count):
    scores = ranking.scores(range(count))
    gaps = [a - b for a, b in zip(scores, scores[1:], strict=False)]
    assert all(0 <= score <= 1 for score in scores)
    assert all(gap > 0 for gap in gaps)
    assert all(gap * ranking.STEPS > 0.999 for gap in gaps[:49] + gaps[-49:])


def test_equal_keys_score_the_same():
    assert ranking.scores([(1, 2), (0, 5), (1, 2)]) == [0, 1, 0]
