"""``snapshot``: the same findings, and nothing that should stay private."""

import collections
import types

import pytest

from nova_sched_ext.cloud import file
from tests import clouds
from tests.clouds import command

PRIVATE = ('acme', 'Zürich', 'legacy-mixed', 'rack-a', 'took-', 'cell2')


def audit(*options):
    outcome = command('audit', '--format', 'json', *options)
    assert outcome.status == 3, outcome.err
    return {part: outcome.json[part] for part in ('checks', 'findings')}


@pytest.fixture(scope='module')
def saved(tmp_path_factory):
    plan = clouds.faulty()
    plan.aggregate(
        'Zürich',
        'starved',
        wiki='see https://admin:hunter2@wiki.example/racks',
        ipmi_password='hunter2',
        filter_tenant_id='acme',
        customer='acme-corp',
        failure_domain='acme hall 2',
    )
    plan.flavor(
        'acme-large',
        {'aggregate_instance_extra_specs:customer': '<or> acme-corp <or> x'},
    )
    plan.guest(
        'acme-db',
        'starved',
        project_id='acme',
        user_id='acme-admin',
        hints={'api_token': ('hunter2',), 'note': ('acme',)},
        image_properties={
            'os_command_line': 'key=hunter2',
            'source': 'hunter2',
            'hw_machine_type': 'q35',
        },
    )
    folder = tmp_path_factory.mktemp('snapshots')
    plain, anonymous = folder / 'plain.yaml', folder / 'anonymous.yaml'
    with plan.running():
        assert command('snapshot', plain).status == 0
        assert command('snapshot', '--anonymize', anonymous).status == 0
        return types.SimpleNamespace(
            live=audit(), plain=plain, anonymous=anonymous
        )


def test_same_findings_live_and_saved(saved):
    assert audit('--snapshot', saved.plain) == saved.live


def test_file_saved_by_a_windows_editor(saved, tmp_path):
    text = saved.plain.read_text(encoding='utf-8').replace('\n', '  \r\n')
    path = tmp_path / 'cloud.yaml'
    path.write_bytes(text.encode('utf-8-sig'))
    assert audit('--snapshot', path) == saved.live


def test_no_secret_and_no_url(saved):
    for path in (saved.plain, saved.anonymous):
        text = path.read_text(encoding='utf-8')
        assert 'hunter2' not in text
        assert '://' not in text
        assert 'q35' in text


def test_anonymous_file_has_no_names(saved):
    plain = saved.plain.read_text(encoding='utf-8')
    anonymous = saved.anonymous.read_text(encoding='utf-8')
    for name in PRIVATE:
        assert name in plain
        assert name not in anonymous


def test_anonymous_file_has_the_same_faults(saved):
    def counted(report):
        return collections.Counter(
            (f['code'], len(f['facts'].get('migrations', ())))
            for f in report['findings']
        )

    assert counted(audit('--snapshot', saved.anonymous)) == counted(saved.live)


def test_anonymous_names_still_match(saved):
    cloud = file.load(saved.anonymous)
    (metadata,) = (
        a.metadata
        for a in cloud.aggregates
        if 'filter_tenant_id' in a.metadata
    )
    assert metadata['filter_tenant_id'] in {g.project_id for g in cloud.guests}
    assert 'customer' not in metadata
    assert any(
        flavor.extra_specs.get(
            f'aggregate_instance_extra_specs:{key}', ''
        ).startswith(f'<or> {value} <or> ')
        for flavor in cloud.flavors
        for key, value in metadata.items()
    )


def test_unwritable_and_unreadable_files(tmp_path):
    path = tmp_path / 'missing' / 'cloud.yaml'
    with clouds.Plan().running():
        outcomes = [command('snapshot', path)]
    outcomes.append(command('audit', '--snapshot', path))
    for outcome in outcomes:
        assert (outcome.status, outcome.out) == (1, '')
        assert str(path) in outcome.err
