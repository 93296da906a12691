"""The manual's way to a new mdev class, played through the scheduler."""

from nova_sched_ext.checks import runner
from tests.planner import playing
from tests.simulator import running

CLOUD = """
hosts:
- name: done
  gpus: [{owner: nova, resource_class: CUSTOM_NOVA_VGPU}, {owner: cyborg}]
- {name: todo, gpus: [{owner: nova}]}
guests: [{name: cad, flavor: old, host: todo}]
flavors:
- {name: old, vcpus: 2, extra_specs: {"resources:VGPU": 1}}
"""
NEW_FLAVOR = """\
- {name: new, vcpus: 2, extra_specs: {"resources:CUSTOM_NOVA_VGPU": 1}}
"""
REQUESTS = """\
requests:
- {action: migrate, guest: cad}
- {action: resize, guest: cad, flavor: new}
"""


def findings(path):
    (result,) = runner.run(playing.load(path), ['owners'])
    return [(f.code, f.name or f.subject) for f in result.findings]


def test_stranded_guest_moves_once_it_is_resized(write):
    stranded = 'mdev-class-stranded', 'cad'
    assert findings(write(CLOUD)) == [stranded, ('mdev-class-unused', 'done')]
    assert findings(write(CLOUD + NEW_FLAVOR)) == [stranded]

    migrated, resized = running.simulate(
        write(CLOUD + NEW_FLAVOR + REQUESTS)
    ).outcomes
    assert migrated.error
    assert (resized.error, resized.host) == (None, 'done')
    after = CLOUD.replace('flavor: old, host: todo', 'flavor: new, host: done')
    assert findings(write(after + NEW_FLAVOR)) == []
