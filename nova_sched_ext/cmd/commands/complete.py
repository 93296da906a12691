"""``nova-sched-ext complete``"""

import argparse

import shtab

from nova_sched_ext.cmd import flags


def run(args: argparse.Namespace) -> int:
    print(shtab.complete(flags.parser(), args.shell))
    return 0
