"""What the cloud consists of, and where its files and ports are."""

import dataclasses
import functools
import json
import os
import pathlib
import secrets
import socket
import sys

REPOSITORY = pathlib.Path(__file__).resolve().parent.parent
PROGRAMS = pathlib.Path(sys.executable).parent
ADDRESS = '127.0.0.1'
REGION = 'RegionOne'
#: There are two clouds, which can run at once: one with fake computes and
#: Cyborg, and one with the computes of ``integration.hypervisors``.
KIND = os.environ.get('NSE_CLOUD', 'fake')
LIBVIRT = KIND == 'libvirt'

#: Kept between runs.
PACKAGES = REPOSITORY / 'build' / 'debian'
#: Emptied at each start.
ROOT = REPOSITORY / 'build' / ('libvirt' if LIBVIRT else 'cloud')
ETC = ROOT / 'etc'
DATA = ROOT / 'data'
LOGS = ROOT / 'log'
RUN = ROOT / 'run'
METRICS = ROOT / 'metrics'
NOVA_CONF = ETC / 'nova.conf'
CLOUDS_YAML = ETC / 'clouds.yaml'
#: Exists from the end of a start to the beginning of a stop.
READY = RUN / 'ready'

#: Catalogue type and URL path, by name.
APIS = {
    'keystone': ('identity', ''),
    'placement': ('placement', ''),
    'glance': ('image', ''),
    'nova': ('compute', '/v2.1'),
    'cyborg': ('accelerator', '/accelerator/v2'),
    'neutron': ('network', ''),
}
if LIBVIRT:
    del APIS['cyborg']
_LISTENERS = ['mariadb', 'amqp', 'epmd', 'erlang', *APIS]
# Below the ephemeral range, so that no client takes a stopped server's port.
_PORTS = range(21000, 30000)


class Error(Exception):
    """The cloud cannot start or stop; the text says why."""


@dataclasses.dataclass(frozen=True)
class Host:
    """A fake compute with two NUMA nodes. CPUs 2n and 2n+1 share one."""

    zone: str
    rack: str
    threads: int = 1
    #: A legacy host has vcpu_pin_set, the others a shared and a dedicated set.
    legacy: bool = False
    vgpus: int = 0


SCHEDULER_WORKERS = 1 if LIBVIRT else 2
CPUS = 32
MEMORY_MB = 65536
HOSTS = {
    'plain1': Host('plain', 'rack1'),
    'plain2': Host('plain', 'rack2'),
    'plain3': Host('plain', 'rack3'),
    'smt1': Host('smt', 'rack4', threads=2, vgpus=2),
    'legacy1': Host('legacy', 'rack5', threads=2, legacy=True),
}
CYBORG_HOST = 'smt1'


def create() -> None:
    """Make the folders, and choose the ports and the password."""
    ROOT.mkdir(mode=0o700, parents=True)
    for folder in (ETC, DATA, LOGS, RUN, METRICS):
        folder.mkdir()
    free = (port for port in _PORTS if _free(port))
    chosen = {
        'ports': {name: next(free) for name in _LISTENERS},
        'password': secrets.token_hex(12),
    }
    (ETC / 'cloud.json').write_text(json.dumps(chosen, indent=2))
    _chosen.cache_clear()


@functools.cache
def _chosen() -> dict:
    return json.loads((ETC / 'cloud.json').read_text())


def port(name: str) -> int:
    return _chosen()['ports'][name]


def password() -> str:
    return _chosen()['password']


def url(api: str) -> str:
    return f'http://{ADDRESS}:{port(api)}{APIS[api][1]}'


def _free(number: int) -> bool:
    with socket.socket() as trial:
        try:
            trial.bind((ADDRESS, number))
        except OSError:
            return False
    return True


def listening(name: str) -> bool:
    with socket.socket() as client:
        return client.connect_ex((ADDRESS, port(name))) == 0


def environment() -> dict[str, str]:
    """For the cloud's processes: no proxy, credential or home of the user."""
    return {
        'PATH': f'{PROGRAMS}:{os.defpath}:/usr/sbin:/sbin',
        'HOME': str(DATA),
        'LANG': 'C.UTF-8',
        'NSE_CLOUD': KIND,
        'PYTHONPATH': str(REPOSITORY),
        'PYTHONUNBUFFERED': '1',
        'PYTHONWARNINGS': 'ignore',
        **{
            f'OS_{name}_CONFIG_DIR': str(ETC)
            for name in ('GLANCE', 'KEYSTONE', 'NOVA', 'PLACEMENT')
        },
    }
