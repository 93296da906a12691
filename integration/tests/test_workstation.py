"""``--os-cloud``: the APIs alone, against what the databases give."""

import uuid

from integration import contents
from integration.tests.cloud import WORKSTATION


def plant_faults(cloud):
    hints = {'group': cloud.group('soft-anti-affinity')}
    for policy in ('affinity', 'anti-affinity'):
        cloud.group(policy)
    for _ in range(2):
        cloud.must_boot('small', zone='smt', hints=hints)
    cloud.must_boot('smt')
    cloud.must_boot('vgpu')
    cloud.boot_on('plain1', 'pinned', 'emulator', 'pinned', 'pinned')
    leak = f'/allocations/{uuid.uuid4()}'
    held = {cloud.providers['plain2']: {'resources': {'VCPU': 1}}}
    cloud.put_placement(
        leak,
        {
            'allocations': held,
            'consumer_generation': None,
            'project_id': 'gone',
            'user_id': 'gone',
        },
    )
    return leak


def gist(finding):
    """Only nova.conf tells how much harm a provider with no owner does."""
    if finding['code'] == 'owner-missing':
        return {**finding, 'severity': None, 'message': None}
    return finding


def test_audit_finds_what_the_databases_show(cloud, untagged, report):
    leak = plant_faults(cloud)
    try:
        stored = cloud.command('audit', status=3)
        shown = cloud.command('audit', WORKSTATION, status=3)
        with cloud.api_with('[api]\nmax_limit = 2'):
            paged = cloud.command('audit', WORKSTATION, status=3)
    finally:
        cloud.admin.placement.delete(leak)

    ran = {c for c, result in shown['checks'].items() if 'not' not in result}
    expected = [f for f in stored['findings'] if f['check'] in ran]
    assert len({finding['check'] for finding in expected}) >= 3
    assert 'cpus' not in ran
    assert shown['findings'] == paged['findings']
    assert [*map(gist, shown['findings'])] == [*map(gist, expected)]
    assert shown['checks'] == paged['checks']
    report(
        f'audit --os-cloud ran {len(ran)} of {len(stored["checks"])} checks, '
        f'with the same {len(expected)} findings: {", ".join(sorted(ran))}'
    )


def test_tag_and_snapshot(cloud, untagged, tmp_path):
    cloud.must_boot('pinned')
    (change,) = cloud.command('tag', WORKSTATION, '--apply')['changes']
    assert "Cyborg's API lists it" in change['evidence']
    assert 'OWNER_CYBORG' in cloud.traits(contents.CYBORG_PROVIDER)

    path = tmp_path / 'cloud.yaml'
    assert cloud.command('snapshot', WORKSTATION, path)['guests'] == 1
    assert cloud.findings('--snapshot', path) == cloud.findings(WORKSTATION)
