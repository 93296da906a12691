"""Run the plugin's phases in bash, in the order that stack.sh does.

With DEVSTACK_DIR set, the functions are those of that DevStack checkout.
Installing, pip and the two commands are always replaced by recorders. As on a
default DevStack, nova is in the global venv.
"""

import os
import pathlib
import subprocess

from oslo_config import cfg

REPOSITORY = pathlib.Path(__file__).resolve().parents[2]
CHECKOUT = os.environ.get('DEVSTACK_DIR')
CONTROLLER = 'key,n-api,n-cond,n-sch,n-cpu,placement-api'
COMPUTE = 'n-cpu,placement-client'
NOVA_FILTERS = ['ComputeFilter', 'SameHostFilter']

PRELUDE = """
source "$FUNCTIONS"
set -o errexit
function echo_summary { :; }
function setup_develop {
    echo "install $* ${PIP_VIRTUAL_ENV:-}" >> "$CALLS"
}
function sudo {
    case $1 in
        ln | rm) "$@" ;;
        *) echo "system ${*: -4}" >> "$CALLS" ;;
    esac
}
"""
# As configure_nova does, before the post-config phase.
CONFIGURE_NOVA = """
iniset "$NOVA_CONF" filter_scheduler enabled_filters "$NOVA_FILTERS"
"""
# stack.sh does this between the phases extra and test-config.
WAIT_FOR_COMPUTES = 'echo "computes are ready" >> "$CALLS"'
RECORDER = """#!/bin/sh
echo "{name} $*" >> "$CALLS"
exit "${{{variable}:-0}}"
"""


class Node:
    def __init__(self, root):
        self.root = root
        self.conf = root / 'nova.conf'
        self.conf.write_text('[DEFAULT]\ndebug = True\n')
        self.plugins = ['nova-sched-ext']
        (root / 'nova-sched-ext').symlink_to(REPOSITORY)
        (root / 'calls').touch()
        #: Stands for /usr/local/bin.
        self.links = root / 'links'
        self.links.mkdir()
        (root / 'venv' / 'bin').mkdir(parents=True)
        for name, variable in (
            ('pip', 'PIP_STATUS'),
            ('nova-sched-ext', 'TAG_STATUS'),
            ('nova-sched-ext-status', 'CHECK_STATUS'),
        ):
            program = root / 'venv' / 'bin' / name
            program.write_text(RECORDER.format(name=name, variable=variable))
            program.chmod(0o755)

    def add_plugin(self, position, settings, post_config):
        folder = self.root / 'other' / 'devstack'
        folder.mkdir(parents=True)
        (folder / 'settings').write_text(settings)
        (folder / 'plugin.sh').write_text(
            f'if [[ $2 == post-config ]]; then\n{post_config}\nfi\n'
        )
        self.plugins.insert(position, 'other')

    def run(self, *steps, **variables):
        functions = (
            pathlib.Path(CHECKOUT).resolve() / 'functions'
            if CHECKOUT
            else pathlib.Path(__file__).with_name('stand-ins.sh')
        )
        script = [
            PRELUDE,
            *(f'enable_plugin {name} unused' for name in self.plugins),
            'run_phase source',
            *steps,
        ]
        return subprocess.run(
            ['bash', '-c', '\n'.join(script)],
            cwd=self.root,
            env={
                'PATH': os.environ['PATH'],
                'FUNCTIONS': str(functions),
                'CALLS': str(self.root / 'calls'),
                'TOP_DIR': str(self.root),
                'DEST': str(self.root),
                'ENABLED_SERVICES': CONTROLLER,
                'GLOBAL_VENV': 'True',
                'NOVA_BIN_DIR': str(self.root / 'venv' / 'bin'),
                'NOVA_SCHED_EXT_LINK_DIR': str(self.links),
                'NOVA_CONF': str(self.conf),
                'NOVA_FILTERS': ','.join(NOVA_FILTERS),
                **variables,
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def must_run(self, *steps, **variables):
        result = self.run(*steps, **variables)
        assert result.returncode == 0, result.stdout
        return result.stdout

    def stack(self, **variables):
        return self.must_run(
            'run_phase stack pre-install',
            CONFIGURE_NOVA,
            'run_phase stack install',
            'run_phase stack post-config',
            'run_phase stack extra',
            WAIT_FOR_COMPUTES,
            'run_phase stack test-config',
            **variables,
        )

    def calls(self):
        text = (self.root / 'calls').read_text()
        return [
            line.replace(f'{self.root}/', '').strip()
            for line in text.splitlines()
        ]

    def config(self):
        """nova.conf as oslo.config reads it."""
        config = cfg.ConfigOpts()
        config.register_opts(
            [
                cfg.MultiStrOpt('available_filters'),
                cfg.ListOpt('enabled_filters'),
                cfg.ListOpt('weight_classes'),
            ],
            group='filter_scheduler',
        )
        config(['--config-file', str(self.conf)], default_config_dirs=[])
        return config
