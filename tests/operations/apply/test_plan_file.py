"""Plan files as people save them, and as they get damaged."""

import pathlib

import pytest

from nova_sched_ext import errors
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.operations.apply import plan_file

RELEASED = pathlib.Path(__file__).parent / 'data' / 'version-1.json'
TEXT = RELEASED.read_text(encoding='utf-8')
FIRST, SECOND = (f'0b0e5a52-6a2c-4d51-9f0e-3f1c7a1d000{n}' for n in (1, 2))


@pytest.fixture
def load(tmp_path):
    def load(text, encoding='utf-8'):
        path = tmp_path / 'plan.json'
        path.write_bytes(text.encode(encoding))
        return plan_file.load(str(path))

    return load


def test_version_1_still_opens(load):
    plan = load(TEXT)
    assert plan.moves == (
        plans.Move(FIRST, 'café-1', 'b', 'c', 'live', 1, 2048),
        plans.Move(SECOND, 'db', 'a', 'b', 'cold', 2, 4096),
    )
    assert (plan.complete, plan.disable) == (False, ('a',))


def test_an_evacuation_opens(load):
    text = TEXT.replace('"version": 1', '"version": 2').replace(
        '"cold"', '"evacuate", "stops": false, "disk_gb": 40'
    )
    assert load(text).moves[1] == plans.Move(
        SECOND, 'db', 'a', 'b', 'evacuate', 2, 4096, False, 40
    )


@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16', 'utf-16-le'])
def test_saved_on_windows(load, encoding):
    assert load(TEXT.replace('\n', '\r\n'), encoding) == load(TEXT)


def test_a_goal_as_typed(load):
    assert load(TEXT.replace('"drain"', '" Drain"')).goal == 'drain'


def test_cut_anywhere(load):
    for length in range(0, len(TEXT.rstrip()), 7):
        with pytest.raises(errors.Error, match='cut short|is empty'):
            load(TEXT[:length])


@pytest.mark.parametrize(
    ('old', 'new', 'cause'),
    [
        ('"version": 1', '"version": 3, "new": 1', "1 or 2, not '3'"),
        ('"cold"', '"evacuate"', 'an evacuation needs version 2'),
        ('"version": 1,', '', 'has no version'),
        ('{', '+---+', 'no plan; save one with'),
        ('"disable"', '"disabel"', "did you mean 'disable'"),
        ('"goal"', '"moves": [], "goal"', "'moves' is given twice"),
        ('"cold"', '"warm"', r'moves\[1\].kind: expected one of live, cold'),
        ('"step": 1', '"step": 3', r'moves\[1\]: step 2 is out of order'),
        ('"destination": "c"', '"destination": "b"', 'is the destination'),
        ('"destination": "c"', '"destination": null', 'expected text'),
        (SECOND, FIRST, 'not where its previous move left it'),
        (SECOND, '../os-services', r'moves\[1\].server: .* is no UUID'),
        ('9d2f6e4b000a', '', 'nodes.a: .* is no UUID'),
        ('2026-05-04T10', '04.05.2026 10', 'read_at: .* is no ISO 8601 time'),
        ('["a"]', '[' * 10**5, 'nested too deeply'),
    ],
    ids=lambda value: value[:20],
)
def test_damaged(load, old, new, cause):
    with pytest.raises(errors.Error, match=f'plan.json: .*{cause}'):
        load(TEXT.replace(old, new, 1))


def test_missing(tmp_path):
    with pytest.raises(errors.Error, match='No such file'):
        plan_file.load(str(tmp_path / 'plan.json'))
