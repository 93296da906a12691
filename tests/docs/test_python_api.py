"""What was released keeps its name and takes the calls that it took."""

import pathlib

from tests.docs import released

LISTED = pathlib.Path(__file__).with_name('released.txt')


def takes_the_old_calls(old, new):
    old_positional, new_positional = (
        [p.rstrip('=') for p in each if not p.startswith('*')]
        for each in (old, new)
    )
    optional = {p.strip('*=') for p in new if p.endswith('=')}
    required = {p.strip('*=') for p in new} - optional
    return (
        new_positional[: len(old_positional)] == old_positional
        and required <= {p.strip('*') for p in old}
        and {p.strip('*=') for p in old} <= required | optional
    )


def test_nothing_released_is_gone_or_changed():
    now = released.listing(released.parts())
    lines = [line.split() for line in LISTED.read_text().splitlines()]
    assert [
        name
        for name, *old in lines
        if name not in now or not takes_the_old_calls(old, now[name] or [])
    ] == []
    # New names join the list: python -m tests.docs.released
    assert sorted(now.keys() - {name for name, *_ in lines}) == []


def test_a_break_is_noticed():
    assert takes_the_old_calls(['a', 'b='], ['a', 'b=', 'c=', '*d='])
    for new in (['a'], ['b=', 'a'], ['a', 'b'], ['a', 'b=', '*c']):
        assert not takes_the_old_calls(['a', 'b='], new)
