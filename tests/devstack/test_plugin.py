import dataclasses
from importlib import metadata
import os

import pytest

from nova_sched_ext import conf
from tests.devstack import harness

OUR_FILTERS = {
    entry.name
    for entry in metadata.distribution('nova-sched-ext').entry_points
    if entry.group == 'nova_sched_ext.filters'
}
NOVA_AVAILABLE = 'nova.scheduler.filters.all_filters'
OUR_AVAILABLE = 'nova_sched_ext.filters.all_filters'
NOVA_WEIGHERS = 'nova.scheduler.weights.all_weighers'
OUR_WEIGHERS = 'nova_sched_ext.weights.all_weighers'
UNINSTALL = 'pip uninstall -y nova-sched-ext'


@pytest.fixture
def node(tmp_path):
    return harness.Node(tmp_path)


def test_stack_tags_and_checks_once_the_computes_are_ready(node):
    node.stack()
    assert node.calls() == [
        'install nova-sched-ext venv',
        'computes are ready',
        'nova-sched-ext --config-file nova.conf tag --apply',
        'nova-sched-ext-status --config-file nova.conf upgrade check',
    ]


def test_installs_into_novas_own_environment(node):
    node.stack(USE_VENV='True', GLOBAL_VENV='False', PIP_VIRTUAL_ENV='other')
    assert node.calls()[0] == 'install nova-sched-ext venv'


def test_the_commands_are_on_the_path_until_clean(node):
    node.stack()
    path = f'{node.links}:{os.environ["PATH"]}'
    node.must_run('nova-sched-ext a', 'nova-sched-ext-status b', PATH=path)
    assert node.calls()[-2:] == ['nova-sched-ext a', 'nova-sched-ext-status b']
    node.must_run('run_phase clean')
    assert not list(node.links.iterdir())


def test_without_a_venv_the_systems_pip_is_used(node):
    node.stack(GLOBAL_VENV='False')
    assert node.calls()[0] == 'install nova-sched-ext'
    assert not list(node.links.iterdir())
    node.must_run('run_phase clean', GLOBAL_VENV='False')
    assert node.calls()[-1] == f'system {UNINSTALL}'


def test_adds_to_novas_filters_and_weighers(node):
    node.stack()
    options = node.config().filter_scheduler
    assert options.available_filters == [NOVA_AVAILABLE, OUR_AVAILABLE]
    assert options.enabled_filters[:2] == harness.NOVA_FILTERS
    assert sorted(options.enabled_filters[2:]) == sorted(OUR_FILTERS)
    assert options.weight_classes == [NOVA_WEIGHERS, OUR_WEIGHERS]
    assert '[nova_sched_ext]' not in node.conf.read_text()


def test_tempest_sees_the_filters(node):
    output = node.must_run('run_phase source', 'echo "$NOVA_FILTERS"')
    names = output.splitlines()[-1].split(',')
    assert sorted(names) == sorted([*harness.NOVA_FILTERS, *OUR_FILTERS])


@pytest.mark.parametrize('position', [0, 1], ids=['before', 'after'])
def test_keeps_what_another_plugin_adds(node, position):
    node.add_plugin(
        position,
        settings='NOVA_FILTERS+=,EarlyFilter',
        post_config=f"""
        function current {{
            iniget_multiline $NOVA_CONF filter_scheduler $1
        }}
        iniset_multiline $NOVA_CONF filter_scheduler available_filters \
            $(current available_filters) other.One other.Two
        iniset $NOVA_CONF filter_scheduler enabled_filters \
            "$NOVA_FILTERS, LateFilter,"
        weighers=$(current weight_classes)
        iniset $NOVA_CONF filter_scheduler weight_classes \
            ${{weighers:-{NOVA_WEIGHERS}}},other.Weigher
        """,
    )
    node.stack()
    options = node.config().filter_scheduler
    assert sorted(options.available_filters) == sorted(
        [NOVA_AVAILABLE, OUR_AVAILABLE, 'other.One', 'other.Two']
    )
    assert sorted(options.enabled_filters) == sorted(
        [*harness.NOVA_FILTERS, *OUR_FILTERS, 'EarlyFilter', 'LateFilter']
    )
    assert sorted(options.weight_classes) == sorted(
        [NOVA_WEIGHERS, OUR_WEIGHERS, 'other.Weigher']
    )


def test_a_second_run_changes_nothing(node):
    node.stack(NOVA_SCHED_EXT_MODE='report')
    first = sorted(node.conf.read_text().splitlines())
    node.must_run('run_phase stack post-config', NOVA_SCHED_EXT_MODE='report')
    assert sorted(node.conf.read_text().splitlines()) == first
    node.stack(NOVA_SCHED_EXT_MODE='report')
    assert sorted(node.conf.read_text().splitlines()) == first


def test_every_option_has_a_variable(node):
    wanted = conf.Settings(
        mode='report',
        placement_hook=False,
        smt_trait='CUSTOM_SMT',
        unowned_providers='refuse',
        failure_domain_key='rack',
        reason_in_fault=False,
        load_spread_weight_multiplier=-2.5,
        group_spread_weight_multiplier=0,
        keep_room=False,
        protect_device_hosts=False,
        build_failure_memory=60,
        busy_host_percent=75,
        cache_hosts=True,
        metrics_dir='/var/lib/metrics',
    )
    node.stack(
        **{
            f'NOVA_SCHED_EXT_{name.upper()}': str(value)
            for name, value in dataclasses.asdict(wanted).items()
        }
    )
    assert conf.read(node.config()) == wanted


def test_filters_and_weighers_can_be_chosen(node):
    node.stack(
        NOVA_SCHED_EXT_FILTERS='SMTPolicyFilter', NOVA_SCHED_EXT_WEIGHERS=''
    )
    options = node.config().filter_scheduler
    assert options.enabled_filters[2:] == ['SMTPolicyFilter']
    assert options.weight_classes == [NOVA_WEIGHERS]


def test_a_warning_does_not_fail_the_stack(node):
    assert 'upgrade check has warnings' in node.stack(CHECK_STATUS='1')


@pytest.mark.parametrize(
    'variables, message',
    [
        ({'CHECK_STATUS': '2'}, 'upgrade check failed (2)'),
        ({'CHECK_STATUS': '255'}, 'upgrade check failed (255)'),
        ({'TAG_STATUS': '1'}, 'could not tag'),
    ],
)
def test_a_failure_fails_the_stack(node, variables, message):
    result = node.run(
        'run_phase stack test-config', 'echo went on', **variables
    )
    assert result.returncode != 0
    assert message in result.stdout
    assert 'went on' not in result.stdout


def test_a_compute_node_keeps_its_scheduler_settings(node):
    node.stack(ENABLED_SERVICES=harness.COMPUTE, NOVA_SCHED_EXT_MODE='report')
    options = node.config().filter_scheduler
    assert options.enabled_filters == harness.NOVA_FILTERS
    assert options.available_filters is None
    assert options.weight_classes is None
    assert 'nova_sched_ext' not in node.conf.read_text()
    assert node.calls() == [
        'install nova-sched-ext venv',
        'computes are ready',
    ]


def test_unstack_changes_nothing(node):
    node.stack()
    before = node.conf.read_text(), node.calls()
    node.must_run('run_phase unstack')
    assert (node.conf.read_text(), node.calls()) == before


def test_clean_removes_only_the_plugin(node):
    node.stack(NOVA_SCHED_EXT_MODE='report', NOVA_FILTERS='A,OtherFilter')
    node.must_run('run_phase clean', 'run_phase clean')
    options = node.config().filter_scheduler
    assert options.available_filters == [NOVA_AVAILABLE]
    assert options.enabled_filters == ['A', 'OtherFilter']
    assert options.weight_classes == [NOVA_WEIGHERS]
    assert 'report' not in node.conf.read_text()
    assert node.calls()[-1] == UNINSTALL


def test_clean_needs_no_nova_conf(node):
    node.conf.unlink()
    node.must_run('run_phase clean')
    assert not node.conf.exists()
    assert node.calls() == [UNINSTALL]
