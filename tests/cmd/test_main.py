"""What every command shares with the ``openstack`` client."""

import subprocess

import pytest
import yaml

from nova_sched_ext.cmd import main
from tests import clouds
from tests.simulator import running

DRAIN = running.EXAMPLES / 'plans' / 'drain.yaml'


@pytest.mark.parametrize('command', ['audit', 'capacity', 'plan drain old'])
def test_yaml_has_the_fields_of_json(command):
    def printed(kind):
        return clouds.command(
            *command.split(), '--snapshot', DRAIN, '-f', kind
        )

    as_yaml, as_json = printed('yaml'), printed('json')
    assert not as_yaml.out.startswith('{')
    assert yaml.safe_load(as_yaml.out) == as_json.json
    assert as_yaml.status == as_json.status


@pytest.mark.parametrize('command', ['audit', 'plan mend', 'apply plan.json'])
def test_the_cloud_is_named_before_or_after_the_command(command):
    login = '--os-cloud prod --os-region-name east'
    for line in f'{login} {command}', f'{command} {login}':
        args = main.parse(line.split())
        assert (args.os_cloud, args.os_region_name) == ('prod', 'east')


@pytest.mark.parametrize(
    ('line', 'cause'),
    [
        ('--os-cloud a audit --os-cloud b', 'given twice'),
        ('--os-cloud a plan mend --os-cloud b', 'given twice'),
        ('--os-cloud a heal', 'heal does not take --os-cloud'),
    ],
)
def test_a_cloud_that_would_be_ignored_is_an_error(line, cause, capsys):
    with pytest.raises(SystemExit) as raised:
        main.parse(line.split())
    assert raised.value.code == 1 and cause in capsys.readouterr().err


@pytest.mark.parametrize('command', ['audit', 'capacity', 'plan mend'])
def test_a_config_file_beside_a_snapshot_is_an_error(command):
    done = clouds.command(
        *command.split(), '--snapshot', DRAIN, '--config-file', 'nova.conf'
    )
    assert done.status == 1 and 'has its own options' in done.err


@pytest.mark.parametrize('flag', ['--format', '--form', '-f'])
def test_an_error_is_unknown_to_nagios(flag):
    done = clouds.command('audit', flag, 'nagios', '--no-such-flag')
    assert done.status == 3 and done.out.startswith('AUDIT UNKNOWN')


@pytest.mark.parametrize(
    ('typed', 'completed'),
    [('cap', 'capacity'), ('plan reb', 'rebalance'), ('audit -f y', 'yaml')],
)
def test_bash_completes(typed, completed):
    script = f"""{clouds.command('complete').out}
        COMP_WORDS=(nova-sched-ext {typed})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        $(complete -p nova-sched-ext | sed 's/.*-F //; s/ .*//')
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run('bash', input=script, capture_output=True, text=True)
    assert done.stdout.strip() == completed


@pytest.mark.parametrize(
    'line',
    [
        'audit --snapshot',
        'capacity --snapshot',
        'explain --flavor f --snapshot',
        'maintain --all --dry-run --snapshot',
        'overview page.html --snapshot',
        'plan mend --snapshot',
        'simulate',
        'check-config nova.conf --host a --snapshot',
        'audit --os-cloud unused --hardware',
    ],
)
def test_no_command_imports_what_a_cloud_file_names(
    line, write, tmp_path, monkeypatch
):
    (tmp_path / 'planted.py').write_text(
        f'open({str(tmp_path / "ran")!r}, "w")'
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    path = write("""
        hosts: [{name: a}]
        flavors: [{name: f, vcpus: 1}]
        options: {filter_scheduler: {weight_classes: [planted.Weigher]}}
    """)
    done = clouds.command(*line.split(), path)
    assert done.status == 1
    assert 'planted.Weigher' in done.err and '--allow-class' in done.err
    assert not (tmp_path / 'ran').exists()


def test_a_repeated_flag_adds_up_around_a_goal():
    line = '--config-dir a plan --exclude-host x -f json drain h'
    args = main.parse(f'{line} --exclude-host y --config-dir b'.split())
    assert (args.config_dir, args.exclude_host) == (['a', 'b'], ['x', 'y'])
    assert args.format == 'json'
