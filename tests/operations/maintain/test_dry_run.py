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
        sealed = {'hw:tpm_version': '2.0'}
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
TPM = [
    f'COMPUTE_SECURITY_TPM_{name}'
    for name in ('2_0', 'TIS', 'SECRET_SECURITY_USER')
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
