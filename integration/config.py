"""Write the services' configuration files."""

import pathlib
import shutil
import sys

import yaml

from integration import backends
from integration import layout
from integration import processes

NOVA_FILTERS = [
    'ComputeFilter',
    'ComputeCapabilitiesFilter',
    'ImagePropertiesFilter',
    'ServerGroupAntiAffinityFilter',
    'ServerGroupAffinityFilter',
    'SameHostFilter',
    'DifferentHostFilter',
]
PLUGIN_FILTERS = [
    'CPUAccountingFilter',
    'SMTPolicyFilter',
    'ProviderOwnerFilter',
    'OvercommitFilter',
    'SpreadConstraintFilter',
    'FastNUMATopologyFilter',
]
#: Each is a user, its project and an entry of clouds.yaml.
USERS = ['admin', 'demo']


def write() -> None:
    shipped = pathlib.Path(sys.prefix, 'etc')
    shutil.copy(shipped / 'nova' / 'api-paste.ini', layout.ETC)
    shutil.copy(shipped / 'glance' / 'glance-api-paste.ini', layout.ETC)
    write_file('keystone', _keystone())
    write_file('placement', _placement())
    write_file('glance-api', _glance())
    write_nova()
    if not layout.LIBVIRT:
        write_file('cyborg', _cyborg(shipped / 'cyborg' / 'api-paste.ini'))
        for name, host in layout.HOSTS.items():
            (layout.DATA / name).mkdir()
            write_file(name, _compute(name, host))
    clouds = {
        user: {'auth': _login(user, user), 'region_name': layout.REGION}
        for user in USERS
    }
    layout.CLOUDS_YAML.write_text(yaml.safe_dump({'clouds': clouds}))


def write_nova(plugin: bool = True) -> None:
    write_file('nova', _nova() | (_plugin() if plugin else _stock()))


def manage(program: str, conf: str, *arguments: str) -> None:
    """Run a service's management command with one of these files."""
    processes.run(program, program, '--config-file', path(conf), *arguments)


def path(name: str) -> pathlib.Path:
    return layout.ETC / f'{name}.conf'


def write_file(name: str, sections: dict[str, dict]) -> None:
    lines = []
    for section, options in sections.items():
        lines.append(f'[{section}]')
        for option, value in options.items():
            # A list stands for a repeated key.
            values = value if isinstance(value, list) else [value]
            lines.extend(f'{option} = {one}' for one in values)
        lines.append('')
    path(name).write_text('\n'.join(lines))


def _login(user: str, project: str) -> dict:
    return {
        'auth_url': layout.url('keystone') + '/v3',
        'username': user,
        'password': layout.password(),
        'project_name': project,
        'user_domain_name': 'Default',
        'project_domain_name': 'Default',
    }


def _service_login() -> dict:
    return {'auth_type': 'password', **_login('service', 'service')}


def _authtoken() -> dict:
    return {
        **_service_login(),
        'www_authenticate_uri': layout.url('keystone'),
        'service_token_roles_required': True,
    }


def _database(name: str) -> dict:
    return {'connection': backends.database_url(name)}


def _keystone() -> dict:
    return {
        'database': _database('keystone'),
        'fernet_tokens': {'key_repository': layout.DATA / 'fernet'},
        'fernet_receipts': {'key_repository': layout.DATA / 'fernet'},
        'credential': {'key_repository': layout.DATA / 'credential'},
        'identity': {'password_hash_rounds': 4},
        'cache': {'enabled': True, 'backend': 'dogpile.cache.memory'},
    }


def _placement() -> dict:
    return {
        'placement_database': _database('placement'),
        'keystone_authtoken': _authtoken(),
    }


def _glance() -> dict:
    return {
        'DEFAULT': {
            'enabled_backends': 'files:file',
            'enabled_import_methods': '[]',
            'image_cache_driver': 'sqlite',
        },
        'database': _database('glance'),
        'keystone_authtoken': _authtoken(),
        'paste_deploy': {'flavor': 'keystone'},
        'glance_store': {'default_backend': 'files'},
        **{
            store: {'filesystem_store_datadir': layout.DATA / store}
            for store in (
                'files',
                'os_glance_staging_store',
                'os_glance_tasks_store',
            )
        },
    }


def _cyborg(paste: pathlib.Path) -> dict:
    return {
        'DEFAULT': {
            'host': layout.CYBORG_HOST,
            'state_path': layout.DATA,
            'transport_url': backends.transport_url(),
        },
        'api': {'api_paste_config': paste, 'host_ip': layout.ADDRESS},
        'agent': {
            'enabled_drivers': 'fake_driver',
            'resource_provider_name': layout.CYBORG_HOST,
            'resource_provider_startup_retries': 8,
        },
        'database': _database('cyborg'),
        'keystone_authtoken': _authtoken(),
        'nova': _service_login(),
        'placement': _service_login(),
        'oslo_concurrency': {'lock_path': layout.DATA / 'locks'},
    }


def _nova() -> dict:
    return {
        'DEFAULT': {
            'host': 'controller',
            'my_ip': layout.ADDRESS,
            'state_path': layout.DATA,
            'transport_url': backends.transport_url(),
            # Nova's default. Both "apply" and "maintain" wait for reports.
            'report_interval': 10,
            # On a busy machine a live service can miss many reports.
            'service_down_time': 600,
        },
        'api': {'response_validation': 'ignore'},
        'api_database': _database('nova_api'),
        'database': _database('nova'),
        'keystone_authtoken': _authtoken(),
        'service_user': {'send_service_user_token': True, **_service_login()},
        'neutron': _service_login(),
        'placement': _service_login(),
        'cyborg': _service_login(),
        'oslo_concurrency': {'lock_path': layout.DATA / 'locks'},
        'oslo_messaging_notifications': {'driver': 'noop'},
        'quota': {'driver': 'nova.quota.NoopQuotaDriver'},
        'vnc': {'enabled': False},
        # The outage tests fail builds. Counted, those would starve a host.
        'compute': {'consecutive_build_service_disable_threshold': 0},
        'conductor': {'workers': 1},
        'scheduler': {'workers': layout.SCHEDULER_WORKERS},
    }


def _stock() -> dict:
    filters = [*NOVA_FILTERS, 'NUMATopologyFilter']
    return {'filter_scheduler': {'enabled_filters': ','.join(filters)}}


def _plugin() -> dict:
    options = {
        # Cyborg's fake device then serves nobody until `tag --apply`.
        'unowned_providers': 'refuse',
        'cache_hosts': True,
        'metrics_dir': layout.METRICS,
    }
    return {
        'filter_scheduler': {
            'available_filters': [
                'nova.scheduler.filters.all_filters',
                'nova_sched_ext.filters.all_filters',
            ],
            'enabled_filters': ','.join(NOVA_FILTERS + PLUGIN_FILTERS),
            'weight_classes': 'nova.scheduler.weights.all_weighers,'
            'nova_sched_ext.weights.all_weighers',
        },
        # Between them, the two clouds cover the defaults and these options.
        'nova_sched_ext': {} if layout.LIBVIRT else options,
    }


def _compute(name: str, host: layout.Host) -> dict:
    """Read after nova.conf."""
    half, last = layout.CPUS // 2, layout.CPUS - 1
    sections: dict[str, dict] = {
        'DEFAULT': {
            'host': name,
            'state_path': layout.DATA / name,
            'compute_driver': 'integration.Driver',
        },
        'oslo_concurrency': {'lock_path': layout.DATA / name},
    }
    if host.legacy:
        sections['DEFAULT']['vcpu_pin_set'] = f'0-{last}'
    else:
        sections['compute'] = {
            'cpu_dedicated_set': f'0-{half - 1}',
            'cpu_shared_set': f'{half}-{last}',
        }
    return sections
