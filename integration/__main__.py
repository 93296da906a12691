"""``python -m integration up|down|test [pytest arguments]``"""

import argparse
import os
import signal
import sys

import pytest

from integration import contents
from integration import layout
from integration import lifecycle


def up() -> int:
    if not lifecycle.is_up():
        lifecycle.up()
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


def down() -> int:
    lifecycle.down()
    return 0


def test(arguments: list[str]) -> int:
    """Use a cloud that is up. Otherwise start one, and stop it afterwards."""
    tests = layout.REPOSITORY / 'integration' / 'tests'
    command = ['-c', str(tests / 'pytest.ini'), str(tests), *arguments]
    if lifecycle.is_up():
        return pytest.main(command)
    lifecycle.up()
    try:
        return pytest.main(command)
    finally:
        lifecycle.down()


def main() -> int:
    parser = argparse.ArgumentParser(prog='python -m integration')
    parser.add_argument('action', choices=['up', 'down', 'test'])
    parser.add_argument('arguments', nargs=argparse.REMAINDER)
    args = parser.parse_args()
    # Clean up after these as after Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    os.environ['no_proxy'] = layout.ADDRESS
    try:
        if args.action == 'test':
            return test(args.arguments)
        return up() if args.action == 'up' else down()
    except layout.Error as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == '__main__':
    sys.exit(main())
