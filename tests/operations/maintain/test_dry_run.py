"""Which hosts share a batch, which are skipped, and that the advice works."""

import json
import pathlib

import pytest

from nova_sched_ext.cloud import file
from tests import clouds
from tests.planner import playing

EXAMPLE = pathlib.Path(__file__).parents[3] / 'examples/maintenance/fleet.yaml'


def hosts(count, **fields):
    return [
        {'name': name, 'cpu_shared_set': '0-7', 'memory_mb': 17000, **fields}
        for name in 'abcdef'[:count]
    ]


def guest(name, host, **fields):
    return {'name': name, 'host': host, 'flavor': 'm', **fields}


@pytest.fixture
def dry_run(tmp_path):
    def dry_run(hosts, guests, *options, status=0):
        """Two guests fill a host."""
        flavor = {'vcpus': 1, 'memory_mb': 8192}
        sealed = {
            'hw:tpm_version': '2.0',
            'hw:tpm_secret_security': 'deployment',
        }
        cloud = {
            'version': 1,
            'hosts': hosts,
            'flavors': [
                {'name': 'm', **flavor},
                {'name': 'tpm', **flavor, 'extra_specs': sealed},
            ],
            'groups': [
                {'name': policy, 'policy': policy}
                for policy in ('affinity', 'anti-affinity')
            ],
            'guests': [
                {k: v for k, v in each.items() if k != 'vm_state'}
                for each in guests
            ],
        }
        path = tmp_path / 'cloud.json'
        path.write_text(json.dumps(cloud))
        # Only a snapshot gives a guest's state.
        for each in guests:
            if state := each.get('vm_state'):
                loaded = playing.load(path)
                file.save(
                    playing.changed(loaded, each['name'], vm_state=state), path
                )
        outcome = clouds.command(
            'maintain',
            '--dry-run',
            '--format=json',
            '--snapshot',
            path,
            *options,
        )
        assert outcome.status == status, outcome.out + outcome.err
        if status == 1:
            return outcome.err
        assert outcome.json['complete'] == (status == 0)
        return outcome.json

    return dry_run


def batches(result):
    return [''.join(batch['hosts']) for batch in result['batches']]


def test_hosts_share_a_batch_only_if_both_can_be_empty(dry_run):
    guests = [guest(f'vm{n}', host) for n, host in enumerate('aabbcd')]
    result = dry_run(hosts(4), guests, '--all', '--batch=4')
    assert sorted(batches(result)) == ['a', 'b', 'c', 'd']
    result = dry_run(hosts(4), guests[2:], '--all', '--batch=4')
    assert list(map(len, batches(result))) == [2, 2]


def test_a_guest_goes_to_a_host_that_is_done(dry_run):
    guests = [guest(f'vm{host}', host) for host in 'bcdef']
    result = dry_run(hosts(6), guests, '--all')
    assert sum(len(batch['moves']) for batch in result['batches']) == 5


def test_choosing_hosts(dry_run):
    fleet = hosts(4)
    for host, zone, rack in zip(fleet, 'xxxy', 'rrss', strict=True):
        host.update(zone=zone, rack=rack)

    def chosen(*options):
        return ''.join(sorted(batches(dry_run(fleet, [], *options))))

    assert chosen('--zone=x', '--exclude-host=b') == 'ac'
    assert chosen('--rack=r') == 'ab'
    assert chosen('--aggregate=zone:y') == 'd'
    assert chosen('d', 'a', 'd') == 'ad'
    for options, cause in (
        ([], 'Name the hosts'),
        (['a', '--all'], 'Name the hosts'),
        (['z'], "'z'"),
        (['a', '--exclude-host=a'], 'no host to maintain'),
    ):
        assert cause in dry_run(fleet, [], *options, status=1)


PAIR = [guest(name, 'a', group='affinity') for name in ('one', 'two')]
RIVALS = [guest(host, host, group='anti-affinity') for host in 'ab']
FULL = [guest('vm', 'a'), guest('x', 'b'), guest('y', 'b')]
PLAIN = [guest('vm', 'a')]
LOST = [*hosts(1, disabled=True, disabled_reason='AUTO: lost'), hosts(2)[1]]
TPM = [
    f'COMPUTE_SECURITY_TPM_{name}'
    for name in ('2_0', 'TIS', 'SECRET_SECURITY_DEPLOYMENT')
]
SEALED = [guest('vm', 'a', flavor='tpm')]


@pytest.mark.parametrize(
    ('advice', 'before', 'after'),
    [
        ('Shelve all of them', (hosts(2), PAIR), (hosts(2), [])),
        ('anti-affinity', (hosts(2), RIVALS), (hosts(3), RIVALS)),
        ('add a host', (hosts(2), FULL), (hosts(3), FULL)),
        ('Add or enable one', (hosts(1), PLAIN), (hosts(2), PLAIN)),
        (
            'Resume',
            (hosts(2), [guest('vm', 'a', vm_state='suspended')]),
            (hosts(2), PLAIN),
        ),
        (
            'force-delete',
            (hosts(2), [guest('vm', 'a', vm_state='soft-delete')]),
            (hosts(2), []),
        ),
        ('Start its libvirtd', (LOST, PLAIN), (hosts(2), PLAIN)),
        ('Bring it back', (hosts(2, up=False), []), (hosts(2), [])),
        (
            '--allow-cold',
            (hosts(2, traits=TPM), SEALED),
            (hosts(2, traits=TPM), SEALED, '--allow-cold'),
        ),
        (
            'leave out --exclude-server',
            (hosts(2), PLAIN, '--exclude-server=vm'),
            (hosts(2), PLAIN),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_the_advice_for_a_skipped_host_works(dry_run, advice, before, after):
    result = dry_run(*before, 'a', status=3)
    (skip,) = result['skipped']
    assert (skip['host'], result['batches']) == ('a', [])
    assert advice in ' '.join(skip['advice'])
    assert [left['name'] for left in skip['unplaced']] == [
        each['name'] for each in before[1] if each['host'] == 'a'
    ]
    assert batches(dry_run(*after, 'a')) == ['a']


def test_a_cold_move_is_not_advised_where_no_host_would_do(dry_run):
    fleet = [*hosts(1, traits=TPM), hosts(2)[1]]
    (skip,) = dry_run(fleet, SEALED, 'a', status=3)['skipped']
    assert skip['advice']
    assert '--allow-cold' not in ' '.join(skip['advice'])


@pytest.mark.parametrize('size', [1, 2, 4])
def test_a_larger_batch_costs_no_host(dry_run, size):
    """Guests move live to the newer CPUs, and cannot move back."""
    fleet = hosts(6)
    for host in fleet:
        newer = ['avx512f'] * (host['name'] in 'def')
        model = 'Skylake' if newer else 'Broadwell'
        host['cpu'] = {
            'vendor': 'Intel',
            'model': model,
            'features': ['avx2', *newer],
        }
    guests = [guest(f'vm{n}', host) for n, host in enumerate('abcddee')]
    result = dry_run(fleet, guests, '--all', f'--batch={size}')
    assert sorted(''.join(batches(result))) == list('abcdef')


def test_windows(dry_run):
    guests = [guest('vm', 'a', project='web'), guest('other', 'b')]

    def windows(minutes, *options, **how):
        given = f'--window-minutes={minutes}', '--host-minutes=20'
        return dry_run(hosts(3), guests, '--all', *given, *options, **how)

    def sizes(*arguments):
        return [len(w['hosts']) for w in windows(*arguments)['windows']]

    # Each move takes 41 s, and a real run keeps three minutes in hand.
    assert (sizes(65), sizes(63), sizes(21)) == ([3], [2, 1], [1, 1, 1])
    assert sizes(65, '--copy-rate=5') == [1, 1, 1]
    projects = [list(w['projects']) for w in windows(21)['windows']]
    assert projects.count(['web']) == 1
    (skip, *_) = windows(19, status=3)['skipped']
    minutes = skip['advice'][0].split('--window-minutes ')[1].split()[0]
    assert skip['host'] in batches(windows(minutes))


def test_an_ironic_service_is_no_hypervisor(dry_run):
    fleet = [*hosts(2), {'name': 'ironic', 'bare_metal': 'CUSTOM_GOLD'}]
    assert batches(dry_run(fleet, [], '--all')) == ['a', 'b']
    assert 'is no hypervisor' in dry_run(fleet, [], 'ironic', status=1)


def test_a_stopped_guest_moves_without_allow_cold(dry_run):
    result = dry_run(hosts(2), [guest('vm', 'a', vm_state='stopped')], 'a')
    ((move,),) = (batch['moves'] for batch in result['batches'])
    assert (move['kind'], move['stops']) == ('cold', False)


def test_the_example():
    outcome = clouds.command(
        'maintain', '--all', '--batch=2', '--dry-run', '--snapshot', EXAMPLE
    )
    assert outcome.status == 3
    assert 'Skipped: node-6' in outcome.out
    assert 'Hosts: 5 of 6 in 3 batch(es) and 1 window(s)' in outcome.out
