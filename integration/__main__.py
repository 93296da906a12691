"""Start, test and stop a cloud. NSE_CLOUD=libvirt chooses the libvirt one."""

import argparse
from collections.abc import Collection, Iterator
import contextlib
import os
import signal
import subprocess
import sys

import pytest

from integration import contents
from integration import layout
from integration import lifecycle
from integration.hypervisors import hardware
from integration.hypervisors import hosts
from integration.hypervisors import network
from integration.tempest import runs


def _reach() -> None:
    """Use the cloud that is up, or start one."""
    if not lifecycle.is_up():
        lifecycle.up()
    elif layout.LIBVIRT:
        network.enter()


@contextlib.contextmanager
def _cloud() -> Iterator[None]:
    """A cloud that was not up before is stopped afterwards."""
    was_up = lifecycle.is_up()
    _reach()
    try:
        yield
    finally:
        if not was_up:
            lifecycle.down()


def _check(kind: str, names: list[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise layout.Error(
                f'There is no {kind} {name}. Choose from: {", ".join(known)}'
            )


def up(arguments: list[str]) -> int:
    """The arguments name the hosts of a libvirt cloud."""
    if layout.LIBVIRT:
        _check('host', arguments, hardware.HOSTS)
        _reach()
        hosts.use(*{*hosts.present(), *arguments})
        return 0
    _reach()
    print(
        f"""
Try it:

  . {os.path.relpath(layout.PROGRAMS)}/activate
  export OS_CLIENT_CONFIG_FILE={layout.CLOUDS_YAML}
  openstack --os-cloud demo server create --wait --no-network \\
      --flavor pinned --image {contents.IMAGE} first
  openstack --os-cloud admin server list --all-projects --long
  nova-sched-ext --config-file {os.path.relpath(layout.NOVA_CONF)} audit

The logs are in {os.path.relpath(layout.LOGS)}. To stop: make cloud-down"""
    )
    return 0


def down(arguments: list[str]) -> int:
    lifecycle.down()
    return 0


def test(arguments: list[str]) -> int:
    tests = layout.REPOSITORY / 'integration' / 'tests'
    real = tests / 'hypervisors'
    chosen = (
        [str(real)] if layout.LIBVIRT else [str(tests), f'--ignore={real}']
    )
    with _cloud():
        return pytest.main(
            ['-c', str(tests / 'pytest.ini'), *chosen, *arguments]
        )


def tempest(arguments: list[str]) -> int:
    """The arguments name the runs. The default is all of them."""
    _check('Tempest run', arguments, runs.RUNS)
    failed = []
    with _cloud():
        for name in arguments or runs.RUNS:
            print(f'Tempest run: {name}', flush=True)
            if not runs.passes(runs.RUNS[name]):
                failed.append(name)
    if failed:
        raise layout.Error(f'These Tempest runs failed: {", ".join(failed)}')
    return 0


def run(arguments: list[str]) -> int:
    """Run a client as the administrator, where it can reach the cloud."""
    env = layout.environment() | {
        'OS_CLIENT_CONFIG_FILE': str(layout.CLOUDS_YAML),
        'OS_CLOUD': 'admin',
    }
    with _cloud():
        return subprocess.call(arguments, env=env)


def main() -> int:
    actions = {f.__name__: f for f in (up, down, test, tempest, run)}
    parser = argparse.ArgumentParser(
        prog='python -m integration', description=__doc__
    )
    parser.add_argument('action', choices=actions)
    parser.add_argument('arguments', nargs=argparse.REMAINDER)
    args = parser.parse_args()
    # Clean up after these as after Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    os.environ['no_proxy'] = layout.ADDRESS
    try:
        return actions[args.action](args.arguments)
    except layout.Error as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == '__main__':
    sys.exit(main())
