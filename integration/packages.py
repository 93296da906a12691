"""Fetch MariaDB and RabbitMQ from the distribution without installing them.

Unpacking needs no root, and registers and starts no system service.
"""

import pathlib
import re
import shutil
import subprocess

from integration import layout

WANTED = ['mariadb-server-core', 'mariadb-client-core', 'rabbitmq-server']
PREFIX = layout.PACKAGES / 'root'


def fetch() -> None:
    if PREFIX.exists():
        return
    if not shutil.which('apt-get'):
        raise layout.Error(
            'The cloud takes MariaDB and RabbitMQ from apt, so it needs '
            'Debian or Ubuntu. A container will do.'
        )
    work = layout.PACKAGES / 'download'
    shutil.rmtree(work, ignore_errors=True)
    (work / 'lists' / 'partial').mkdir(parents=True)

    _apt(work, 'update')
    missing = _would_install(work)
    everything = _would_install(work, '-o', 'Dir::State::status=/dev/null')
    # These find their files relative to each other, so take them all, even
    # where the system has some.
    own = {n for n in everything if re.match('erlang|mariadb|rabbitmq', n)}
    _apt(work, 'download', *sorted(missing | own))
    for archive in work.glob('*.deb'):
        _call(work, 'dpkg-deb', '--extract', archive.name, 'root')
    # The distribution's launcher has its usual place written in.
    launcher = work / 'root' / 'usr' / 'lib' / 'erlang' / 'bin' / 'erl'
    launcher.write_text(
        launcher.read_text().replace('=/usr/lib/erlang', '=$ERL_ROOTDIR')
    )
    (work / 'root').rename(PREFIX)
    shutil.rmtree(work)


def library_path() -> str:
    return ':'.join(str(p) for p in PREFIX.glob('**/lib/*-linux-gnu*'))


def _would_install(work: pathlib.Path, *options: str) -> set[str]:
    plan = _apt(
        work, *options, '-s', '--no-install-recommends', 'install', *WANTED
    )
    return set(re.findall(r'^Inst (\S+)', plan, re.MULTILINE))


def _apt(work: pathlib.Path, *arguments: str) -> str:
    return _call(
        work,
        'apt-get',
        *('-o', f'Dir::State::lists={work / "lists"}'),
        *('-o', f'Dir::Cache={work}'),
        *arguments,
    )


def _call(work: pathlib.Path, *command: str) -> str:
    result = subprocess.run(command, cwd=work, capture_output=True, text=True)
    if result.returncode:
        raise layout.Error(f'{" ".join(command)} failed:\n{result.stderr}')
    return result.stdout
