"""The Kolla recipe of install.rst, followed as far as needs no container."""

import os
import pathlib
import re
import shlex
import subprocess
import sys
import textwrap

from oslo_config import cfg
import pytest
import yaml

REPOSITORY = pathlib.Path(__file__).parents[2]
SHARE = pathlib.Path(sys.prefix, 'share', 'kolla-ansible')
ANSIBLE = SHARE / 'ansible'
PAGE = (REPOSITORY / 'doc' / 'source' / 'install.rst').read_text()
RECIPE = PAGE[PAGE.index('With Kolla') : PAGE.index('With OpenStack-Ansible')]


def blocks(language):
    pattern = rf'( *)\.\. code-block:: {language}\n((?:\n|\1   .*\n)+)'
    return [textwrap.dedent(text) for _, text in re.findall(pattern, RECIPE)]


def command(start):
    text = ''.join(blocks('console')).replace('\\\n', '')
    (line,) = re.findall(rf'^\$ ({start} .*)', text, re.MULTILINE)
    return shlex.split(line)


def option(words, name):
    return words[words.index(name) + 1]


def run(words, cwd=REPOSITORY, **env):
    result = subprocess.run(
        list(map(str, words)),
        cwd=cwd,
        env={**os.environ, **env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope='module')
def dockerfiles(tmp_path_factory):
    work = tmp_path_factory.mktemp('build')
    run(
        [*command('kolla-build'), '--template-only', '--work-dir', work],
        # Kolla looks for an engine even when it only renders.
        DOCKER_HOST=f'unix://{work}/none',
    )
    return {p.parent.name: p.read_text() for p in work.rglob('Dockerfile')}


def test_two_images_are_built_on_the_running_nova(dockerfiles):
    assert set(dockerfiles) == {'nova-api', 'nova-scheduler'}
    base = command('docker tag')[-1]
    for text in dockerfiles.values():
        assert text.split()[:2] == ['FROM', base]


@pytest.mark.parametrize(
    'image, more',
    [('nova-api', []), ('nova-scheduler', ['openstack-placement==15.0.0'])],
)
def test_root_installs_pinned_versions(dockerfiles, image, more):
    as_root = dockerfiles[image].partition('\nUSER ')[0]
    (line,) = re.findall(r'^RUN (.*PLUGIN.*)', as_root, re.MULTILINE)
    given = option(command('kolla-build'), '--build-args').split(',')
    # A build passes on only the arguments that the Dockerfile declares.
    declared = {
        name: value
        for name, value in (pair.split(':', 1) for pair in given)
        if f'\nARG {name}\n' in as_root
    }
    words = run(['sh', '-c', f'echo {line}'], **declared).split()
    assert words[words.index('-c') + 1 :] == [
        '/requirements/upper-constraints.txt',
        'git+URL@COMMIT',
        *more,
    ]


def test_the_tag_reaches_only_the_api_and_the_scheduler():
    tag = option(command('kolla-ansible'), '--tags')
    plays = [
        play
        for name in ('site.yml', 'nova.yml')
        for play in yaml.safe_load((ANSIBLE / name).read_text())
        if tag in play.get('tags', ())
    ]
    assert [play['name'] for play in plays] == ['Apply role nova']
    assert 'compute' not in plays[0]['hosts']


class Deployment:
    """Runs the nova role's own task that merges nova.conf, into a folder."""

    def __init__(self, root):
        self.root = root
        self.custom = root / 'config' / 'nova'
        self.custom.mkdir(parents=True)
        self.globals = {}
        for service in ('nova-api', 'nova-scheduler'):
            (root / service).mkdir()
        (root / 'group_vars').symlink_to(ANSIBLE / 'group_vars')

    def conf(self, service):
        return self.root / service / 'nova.conf'

    def read(self, service):
        sections = {}
        cfg.ConfigParser(self.conf(service), sections).parse()
        return sections

    def reconfigure(self):
        """Returns the image of each of the role's services."""
        role = ANSIBLE / 'roles' / 'nova'
        tasks = yaml.safe_load((role / 'tasks' / 'config.yml').read_text())
        (merge,) = (t for t in tasks if t['name'] == 'Copying over nova.conf')
        merge['become'] = False
        merge['with_dict'] = dict.fromkeys(('nova-api', 'nova-scheduler'))
        images = {
            'content': '{{ dict(nova_services | zip(nova_services.values() '
            '| map(attribute="image"))) | to_json }}',
            'dest': str(self.root / 'images.json'),
        }
        passwords = SHARE / 'etc_examples' / 'kolla' / 'passwords.yml'
        variables = {
            **dict.fromkeys(yaml.safe_load(passwords.read_text()), 'unused'),
            'role_path': str(role),
            'node_custom_config': str(self.custom.parent),
            'node_config_directory': str(self.root),
            'ansible_python_interpreter': sys.executable,
            'ansible_facts': {
                'processor_vcpus': 2,
                'eth0': {'ipv4': {'address': '127.0.0.1'}},
            },
            'kolla_internal_vip_address': '127.0.0.1',
            # Its default needs the collection ansible.utils.
            'kolla_same_external_internal_vip': True,
            **self.globals,
        }
        play = {
            'hosts': 'localhost',
            'gather_facts': False,
            'vars_files': [str(role / 'defaults' / 'main.yml')],
            'tasks': [merge, {'copy': images}],
        }
        (self.root / 'play.yml').write_text(yaml.safe_dump([play]))
        (self.root / 'globals.yml').write_text(yaml.safe_dump(variables))
        run(
            [
                *('ansible-playbook', 'play.yml', '-e', '@globals.yml'),
                *('-i', ANSIBLE / 'inventory' / 'all-in-one'),
            ],
            cwd=self.root,
            ANSIBLE_ACTION_PLUGINS=str(ANSIBLE / 'action_plugins'),
            ANSIBLE_FILTER_PLUGINS=str(ANSIBLE / 'filter_plugins'),
            LC_ALL='C.UTF-8',
            ANSIBLE_HOME=str(self.root),
            ANSIBLE_REMOTE_TMP=str(self.root),
        )
        return yaml.safe_load((self.root / 'images.json').read_text())


def test_turning_it_on_keeps_the_operators_filters(tmp_path):
    cloud = Deployment(tmp_path)
    own = ['ComputeFilter', 'AggregateMultiTenancyIsolation']
    (cloud.custom.parent / 'nova.conf').write_text(
        f'[filter_scheduler]\nenabled_filters = {",".join(own)}\n'
    )
    cloud.reconfigure()
    api = cloud.read('nova-api')

    cloud.globals = yaml.safe_load(blocks('yaml')[0]) | {
        'openstack_tag': 'TAG'
    }
    *suggest, _ = command('docker exec')[3:]
    lines = run([*suggest, cloud.conf('nova-scheduler')])
    (options,) = blocks('ini')
    (cloud.custom / 'nova-scheduler.conf').write_text(lines + options)
    images = cloud.reconfigure()

    built = command('docker tag')[-1]
    assert {s: i for s, i in images.items() if i.startswith('REGISTRY')} == {
        'nova-api': built.replace('base', 'api'),
        'nova-metadata': built.replace('base', 'api'),
        'nova-scheduler': built.replace('base', 'scheduler'),
    }
    assert cloud.read('nova-api') == api

    merged = cloud.read('nova-scheduler')
    scheduling = merged['filter_scheduler']
    assert scheduling['available_filters'] == [
        'nova.scheduler.filters.all_filters',
        'nova_sched_ext.filters.all_filters',
    ]
    enabled = scheduling['enabled_filters'][-1].split(',')
    assert enabled[:2] == own
    assert 'CPUAccountingFilter' in enabled
    assert merged['nova_sched_ext']['mode'] == ['report']

    # node_exporter mounts the volume of the logs too.
    (folder,) = merged['nova_sched_ext']['metrics_dir']
    assert merged['DEFAULT']['log_dir'] == [folder]
    ((variable, flag),) = yaml.safe_load(blocks('yaml')[1]).items()
    role = ANSIBLE / 'roles' / 'prometheus-node-exporters'
    defaults = yaml.safe_load((role / 'defaults' / 'main.yml').read_text())
    assert variable in defaults
    assert flag.endswith(f'={folder}')
    volumes = defaults['prometheus_node_exporter_default_volumes']
    assert f'kolla_logs:{os.path.dirname(folder)}/' in volumes
