"""Each run gives a list of tests its own hosts and flavors."""

import dataclasses
import pathlib
import re
import shutil
import subprocess

from integration import config
from integration import contents
from integration import layout
from integration.hypervisors import guests
from integration.hypervisors import hosts

WORK = layout.DATA / 'tempest'
_OTHER_IMAGE = 'other'


@dataclasses.dataclass(frozen=True)
class Run:
    #: Matches the names of its tests.
    pattern: str
    hosts: tuple[str, str]
    #: The usual flavor, and the one to resize to.
    flavors: tuple[str, str]


def _listed(name: str) -> str:
    lines = pathlib.Path(__file__).with_name(name).read_text().splitlines()
    tests = [re.escape(line) for line in lines if not line.startswith('#')]
    return rf'^({"|".join(tests)})\['


_PINNED = _listed('pinned.txt')
RUNS = {
    'rules': Run(
        '^nova_sched_ext_tempest', ('legacy1', 'plain1'), ('small', 'medium')
    ),
    'legacy': Run(_PINNED, ('legacy1', 'legacy2'), ('pinned', 'emulator')),
    'pinned': Run(_PINNED, ('smt1', 'smt2'), ('pinned', 'siblings')),
    'floating': Run(
        _listed('scheduling.txt'), ('smt1', 'smt2'), ('small', 'medium')
    ),
}


def passes(run: Run) -> bool:
    hosts.use(*run.hosts)
    _configure(run)
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir()
    commands = (
        ['stestr', 'init'],
        [
            *('tempest', 'run', '--serial', f'--regex={run.pattern}'),
            f'--config-file={config.path("tempest")}',
        ],
    )
    return all(
        subprocess.call(command, cwd=WORK, env=layout.environment()) == 0
        for command in commands
    )


def _configure(run: Run) -> None:
    admin = contents.connect('admin')
    if not admin.image.find_image(_OTHER_IMAGE):
        contents.add_image(admin, _OTHER_IMAGE, guests.disk())
    sections = {
        'DEFAULT': {'log_file': layout.LOGS / 'tempest.log'},
        'auth': {
            'admin_username': 'admin',
            'admin_project_name': 'admin',
            'admin_password': layout.password(),
            # Neutron's stand-in can only be read.
            'create_isolated_networks': False,
        },
        'identity': {'uri_v3': layout.url('keystone') + '/v3'},
        'service_available': dict.fromkeys(
            ('cinder', 'swift', 'horizon'), False
        ),
        'validation': {'run_validation': False},
        'compute': {
            'image_ref': admin.image.find_image(contents.IMAGE).id,
            'image_ref_alt': admin.image.find_image(_OTHER_IMAGE).id,
            'flavor_ref': run.flavors[0],
            'flavor_ref_alt': run.flavors[1],
            'min_compute_nodes': len(run.hosts),
            'max_microversion': 'latest',
        },
        'compute-feature-enabled': {
            'resize': True,
            'block_migration_for_live_migration': True,
            'scheduler_enabled_filters': ','.join(
                config.NOVA_FILTERS + config.PLUGIN_FILTERS
            ),
        },
        'placement': {'max_microversion': 'latest'},
        'oslo_concurrency': {'lock_path': WORK / 'locks'},
    }
    config.write_file('tempest', sections)
