"""``python -m benchmarks.planning``"""

import argparse
import importlib
import logging

from nova_sched_ext.cmd.printing import output

_PARTS = 'commands', 'full', 'repeated'


def main() -> None:
    parser = argparse.ArgumentParser(prog='python -m benchmarks.planning')
    parser.add_argument('--hosts', type=int, nargs='+', default=[1000])
    parser.add_argument('--only', choices=_PARTS)
    args = parser.parse_args()
    logging.captureWarnings(True)
    logging.getLogger().addHandler(logging.NullHandler())
    for part in [args.only] if args.only else _PARTS:
        module = importlib.import_module(f'benchmarks.planning.{part}')
        rows = [row for hosts in args.hosts for row in module.measure(hosts)]
        output.print_table(list(rows[0]), [list(r.values()) for r in rows])


if __name__ == '__main__':
    main()
