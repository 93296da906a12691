"""Bring the cloud up and down."""

from concurrent import futures
import grp
import os
import pwd
import shutil
import time

import requests

from integration import backends
from integration import config
from integration import contents
from integration import layout
from integration import packages
from integration import processes
from integration.hypervisors import files
from integration.hypervisors import guests
from integration.hypervisors import network

APPLICATIONS = {
    'keystone': ('keystone.wsgi.api',),
    'placement': ('placement.wsgi.api',),
    'glance': ('glance.wsgi.api',),
    'nova': ('nova.wsgi.osapi_compute',),
    'cyborg': ('cyborg.wsgi.api', f'--config-file={config.path("cyborg")}'),
    'neutron': ('integration.services.neutron',),
}


def is_up() -> bool:
    return layout.READY.exists() and bool(processes.running())


def up() -> None:
    """Start a new cloud. After a failure, nothing is left running."""
    if processes.running():
        raise layout.Error(
            'A cloud is starting or partly up. Stop it: '
            f'make cloud-down NSE_CLOUD={layout.KIND}'
        )
    shutil.rmtree(layout.ROOT, ignore_errors=True)
    layout.create()
    began = time.monotonic()
    try:
        for text, step in (
            ('Fetching MariaDB and RabbitMQ', packages.fetch),
            ('Starting them', _start_backends),
            ('Creating the databases', _create_schemas),
            ('Starting the APIs', _start_apis),
            ('Starting nova', _start_workers),
            ('Adding flavors and an image', _populate),
        ):
            print(f'{time.monotonic() - began:4.0f} s  {text}', flush=True)
            step()
    except BaseException:
        down()
        raise
    layout.READY.touch()
    print(f'{time.monotonic() - began:4.0f} s  The cloud is up', flush=True)


def down() -> None:
    """Stop every daemon. The logs stay until the next start."""
    layout.READY.unlink(missing_ok=True)
    for name in reversed(processes.running()):
        processes.stop(name)


def wait_for_api(name: str) -> None:
    def answers() -> bool:
        with requests.Session() as session:
            session.trust_env = False
            try:
                reply = session.get(layout.url(name), timeout=5)
            except requests.RequestException:
                return False
        return reply.status_code < 500

    processes.wait_until(f'{name}-api', answers)


def wait_for_scheduler() -> None:
    processes.wait_until(
        'nova-scheduler',
        lambda: backends.consumers('scheduler') == layout.SCHEDULER_WORKERS,
    )


def _start_backends() -> None:
    if layout.LIBVIRT:
        network.create()
    config.write()
    backends.start_rabbitmq()
    backends.start_mariadb()
    backends.wait_for_rabbitmq()


def _create_nova() -> None:
    for arguments in (
        ['api_db', 'sync'],
        ['cell_v2', 'map_cell0'],
        ['db', 'sync'],
        ['cell_v2', 'create_cell', '--name=cell1'],
    ):
        config.manage('nova-manage', 'nova', *arguments)


def _create_keystone() -> None:
    owner = [
        f'--keystone-user={pwd.getpwuid(os.getuid()).pw_name}',
        f'--keystone-group={grp.getgrgid(os.getgid()).gr_name}',
    ]
    for arguments in (
        ['db_sync'],
        ['fernet_setup', *owner],
        [
            'bootstrap',
            f'--bootstrap-password={layout.password()}',
            f'--bootstrap-region-id={layout.REGION}',
            f'--bootstrap-public-url={layout.url("keystone")}/v3',
            f'--bootstrap-internal-url={layout.url("keystone")}/v3',
        ],
    ):
        config.manage('keystone-manage', 'keystone', *arguments)


def _create_schemas() -> None:
    with futures.ThreadPoolExecutor(3) as pool:
        jobs = [
            pool.submit(_create_nova),
            pool.submit(_create_keystone),
            pool.submit(
                config.manage, 'glance-manage', 'glance-api', 'db_sync'
            ),
            pool.submit(
                config.manage, 'placement-manage', 'placement', 'db', 'sync'
            ),
        ]
        if 'cyborg' in layout.APIS:
            jobs.append(
                pool.submit(
                    config.manage, 'cyborg-dbsync', 'cyborg', 'upgrade'
                )
            )
    for job in jobs:
        job.result()


def _start_apis() -> None:
    for name in layout.APIS:
        processes.start(
            f'{name}-api',
            'gunicorn',
            f'--bind={layout.ADDRESS}:{layout.port(name)}',
            '--threads=8',
            '--timeout=600',
            # A client could otherwise reuse a connection as it is closed.
            '--keep-alive=0',
            '--no-control-socket',
            f'integration.services.wsgi:load{APPLICATIONS[name]!r}',
            SCRIPT_NAME='/accelerator' if name == 'cyborg' else '',
        )
    wait_for_api('keystone')
    contents.register_services()
    for name in layout.APIS:
        wait_for_api(name)


def _start_workers() -> None:
    for name in ('nova-conductor', 'nova-scheduler'):
        processes.start(name, name, f'--config-file={layout.NOVA_CONF}')
    if not layout.LIBVIRT:
        _start_fakes()
    wait_for_scheduler()


def _populate() -> None:
    if layout.LIBVIRT:
        files.write_tools()
        guests.populate()
    else:
        contents.populate()


def _start_fakes() -> None:
    nova = f'--config-file={layout.NOVA_CONF}'
    cyborg = f'--config-file={config.path("cyborg")}'
    processes.start('cyborg-conductor', 'cyborg-conductor', cyborg)
    for host in layout.HOSTS:
        processes.start(
            f'nova-compute-{host}',
            *('python', '-m', 'integration.services.compute'),
            *(nova, f'--config-file={config.path(host)}'),
        )
    admin = contents.connect('admin')

    def wait_for_provider(daemon: str, name: str) -> None:
        processes.wait_until(
            daemon, lambda: contents.has_inventory(admin, name)
        )

    for host in layout.HOSTS:
        wait_for_provider(f'nova-compute-{host}', host)
    processes.start('cyborg-agent', 'cyborg-agent', cyborg)
    config.manage('nova-manage', 'nova', 'cell_v2', 'discover_hosts')
    wait_for_provider('cyborg-agent', contents.CYBORG_PROVIDER)
