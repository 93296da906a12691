"""``--os-cloud``: the APIs alone, against what the databases give."""

import collections
import json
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


QUESTIONS = [
    'capacity',
    'capacity --survive host',
    'capacity --flavor pinned --count 40',
    'explain --flavor small',
    'explain --flavor isolated --zone legacy',
    'explain --flavor siblings --count 5',
    'explain --flavor pinned --zone plain --count 22',
    'plan drain plain1',
    'plan drain plain2',
    'plan make-room --flavor pinned --count 2',
    'plan rebalance',
    'plan consolidate',
    'plan mend',
    'maintain --zone plain --dry-run',
]


WITH_A_HOST_DOWN = ['plan evacuate', 'capacity --survive host']


def parts_of(command, answer):
    """By name, the parts of an answer that must agree if they were judged."""
    if command == 'explain':
        return {
            'fits': answer['fits'] if answer['judged'] else 'not-judged',
            **{h['host']: h['stop'] for h in answer['hosts']},
        }
    if 'flavors' in answer and 'fits' not in answer:
        return {room['flavor']: room for room in answer['flavors']}
    if 'losses' in answer and 'fits' not in answer:
        return {loss['lost']: loss for loss in answer['losses']}
    unstable = ('read_at', 'notes', 'warnings')
    return {'all': {k: v for k, v in answer.items() if k not in unstable}}


def admits_ignorance(part):
    if isinstance(part, dict) and (
        part.get('hosts_not_judged') or part.get('not_judged')
    ):
        return True
    return 'not-judged' in json.dumps(part)


def compare(cloud, questions, earlier, tally):
    """Returns the answers that differ from the databases' without a word."""
    stored, shown = (earlier.with_stem(stem) for stem in ('stored', 'shown'))
    cloud.command('snapshot', stored)
    cloud.command('snapshot', WORKSTATION, shown)

    def ask(question, *source):
        done = cloud.run(*question.split(), *source, '--format=json')
        assert done.returncode in (0, 3), done.stderr
        parts = parts_of(question.split()[0], json.loads(done.stdout))
        return done.returncode, parts

    wrong = []
    for question in questions:
        real_status, real = ask(question, '--snapshot', stored)
        for name, source in {
            'APIs alone': ('--snapshot', shown),
            'with --hardware': (WORKSTATION, '--hardware', earlier),
        }.items():
            status, parts = ask(question, *source)
            if status < real_status or parts.keys() != real.keys():
                wrong.append((name, question, status, parts, real))
            for key, part in parts.items():
                same = part == real.get(key)
                tally[name, same] += 1
                if not same and (
                    '--hardware' in source or not admits_ignorance(part)
                ):
                    wrong.append((name, question, key, part, real.get(key)))
    return wrong


def test_answers_agree_or_are_not_judged(cloud, tagged, tmp_path, report):
    earlier = tmp_path / 'earlier.yaml'
    gone, *_ = cloud.boot_on('plain1', 'pinned', 'emulator', 'small')
    cloud.boot_on('legacy1', 'pinned')
    cloud.command('snapshot', earlier)
    cloud.admin.compute.delete_server(gone)
    cloud.boot_on('plain1', 'emulator', 'pinned', 'large')
    cloud.boot_on('plain2', 'small', 'large')
    cloud.boot_on('smt1', 'siblings', 'emulator', 'vgpu')
    hints = {'group': cloud.group('anti-affinity')}
    for _ in range(2):
        cloud.must_boot('small', zone='plain', hints=hints)

    tally = collections.Counter()
    wrong = compare(cloud, QUESTIONS, earlier, tally)
    findings = cloud.findings(WORKSTATION, '--hardware', earlier)
    stored_findings = cloud.findings()
    compute = cloud.admin.compute
    (service,) = compute.services(binary='nova-compute', host='plain1')
    compute.update_service(service, is_forced_down=True)
    try:
        wrong += compare(cloud, WITH_A_HOST_DOWN, earlier, tally)
    finally:
        compute.update_service(service.id, is_forced_down=False)

    assert not wrong, '\n'.join(map(str, wrong))
    assert findings == stored_findings
    assert tally['APIs alone', False]
    asked = len(QUESTIONS) + len(WITH_A_HOST_DOWN)
    for name in ('APIs alone', 'with --hardware'):
        report(
            f'{name}: {tally[name, True]} parts of {asked} answers were the '
            f"databases', and {tally[name, False]} were not judged"
        )
