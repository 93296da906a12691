"""``nova-sched-ext complete``"""

import argparse

from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import main

HELP = 'Print a script with which a shell completes commands and flags.'
FORMATS = None
READS_CONFIG = False


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--shell',
        choices=('bash', 'zsh'),
        default='bash',
        help='default: bash',
    )
    parser.epilog = f'For this shell: source <({arguments.PROGRAM} complete)'


def run(args: argparse.Namespace) -> int:
    import shtab

    print(shtab.complete(main.build_parser(), args.shell))
    return 0
