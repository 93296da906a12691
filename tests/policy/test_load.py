"""The order of hosts by load."""

import hypothesis
from hypothesis import strategies as st

from nova_sched_ext.policy import load
from nova_sched_ext.policy import ranking

SHARES = st.lists(st.integers(1, 100).map(lambda n: n / 100), min_size=1)


@hypothesis.given(SHARES, SHARES)
def test_a_scarce_host_waits_until_the_others_are_nearly_full(plain, scarce):
    if max(plain) <= load.NEARLY_FULL:
        assert load.key(plain) < load.key(scarce, scarce=1)
    assert load.key(plain, pack=True) < load.key(scarce, scarce=1, pack=True)


@hypothesis.given(SHARES, SHARES, st.booleans())
def test_a_last_resort_is_last(good, bad, pack):
    assert load.key(good, scarce=2, pack=pack) < load.key(
        bad, last_resort=True, pack=pack
    )


@hypothesis.given(
    st.lists(
        st.tuples(st.floats(0, 1), st.sampled_from([-1000, 0, 5, 1000])),
        min_size=1,
    )
)
def test_no_host_outweighs_one_with_a_multiplier_of_zero(hosts):
    scores, multipliers = zip(*hosts, (0.5, 0), strict=True)
    aligned = ranking.aligned(scores, multipliers)
    weights = [s * m for s, m in zip(aligned, multipliers, strict=True) if m]
    assert max(weights, default=0) == 0
