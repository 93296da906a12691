"""``python -m benchmarks.planning``"""

import argparse
import logging

from benchmarks.planning import commands
from nova_sched_ext.cmd.printing import output


def main() -> None:
    parser = argparse.ArgumentParser(prog='python -m benchmarks.planning')
    add, names = parser.add_argument, list(commands.COMMANDS)
    add('--hosts', type=int, nargs='+', default=[100, 1000])
    add('--seed', type=int, default=0)
    add('--commands', nargs='+', choices=names, default=names)
    add('--apis', action='store_true', help='read the cloud through the APIs')
    args = parser.parse_args()
    logging.captureWarnings(True)
    logging.getLogger().addHandler(logging.NullHandler())
    rows = [row for n in args.hosts for row in commands.measure(n, args)]
    output.print_table(list(rows[0]), [list(row.values()) for row in rows])


if __name__ == '__main__':
    main()
