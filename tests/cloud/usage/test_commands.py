"""What the commands do with measured use."""

import pytest

from nova_sched_ext.cmd import main
from tests import clouds

HOT = {'a-1': 4, 'a-2': 3, 'a-3': 2}


def moves(result):
    return [(m['name'], m['destination']) for m in result.json['moves']]


def test_rebalance_moves_a_busy_guest_to_where_its_peak_fits(site):
    day, night = [4] * 20 + [0] * 20, [0] * 20 + [4] * 20
    site.save({'a-1': day, 'a-2': day, 'b-1': day, 'c-1': night})
    result = site.run('plan', 'rebalance', '--within=50', '--verify')
    assert moves(result) == [('a-1', 'h-3')]
    assert any('from 106% to 59%' in note for note in result.json['notes'])


def test_cool_hosts_need_no_move(site):
    site.save({'a-1': 4, 'a-2': 2})
    assert moves(site.run('plan', 'rebalance')) == []
    assert site.run('audit', '--check=usage').status == 0


def test_an_unmeasured_host_is_no_cool_destination(site):
    site.save({**HOT, 'b-1': None, 'b-2': None, 'c-1': 1})
    result = site.run('plan', 'rebalance', '--within=50')
    assert {host for _, host in moves(result)} == {'h-3'}


def test_following_the_audit_clears_its_finding(site):
    site.save(HOT)
    audit = site.run('audit', '--check=usage')
    assert audit.status == 3 and 'host-busy' in audit.out
    named = {name for name, uuid in site.uuids.items() if uuid in audit.out}
    assert named == {'a-1', 'a-2'}
    notes = site.run('plan', 'rebalance').json['notes']
    assert any('above 90% goes from 1 to 0' in note for note in notes)


def test_an_audit_without_measurements_claims_nothing(site):
    argv = 'audit', '--snapshot', site.path
    assert 'CPU use' not in clouds.command(*argv).out
    assert clouds.command(*argv, '--check=usage').status == 3


@pytest.mark.parametrize(('hot', 'cool'), [('b', 'h-3'), ('c', 'h-2')])
@pytest.mark.parametrize('command', ['plan drain', 'maintain --dry-run'])
def test_a_drain_prefers_the_host_that_stays_cool(site, command, hot, cool):
    site.save({f'{hot}-1': 4, f'{hot}-2': 2})
    answer = site.run(*command.split(), 'h-1').json
    (batch,) = answer.get('batches', [answer])
    assert {move['destination'] for move in batch['moves']} == {cool}


def test_consolidate_makes_no_host_too_busy(site):
    site.save()
    assert site.run('plan', 'consolidate', '--survive=none').json['disable']
    site.save(dict.fromkeys(site.uuids, 1.5))
    assert moves(site.run('plan', 'consolidate', '--survive=none')) == []


@pytest.mark.parametrize('words', ['capacity --usage %s', '--usage %s audit'])
def test_a_misplaced_url_keeps_its_password(words, capsys):
    with pytest.raises(SystemExit):
        main.main((words % 'http://ops:sesame@127.0.0.1').split())
    said = capsys.readouterr().err
    assert '<removed>' in said and 'sesame' not in said
