"""``python -m benchmarks.quality``"""

import argparse
from collections.abc import Sequence
import gc
import logging
import warnings


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog='python -m benchmarks.quality',
        description='Send the same boots to stock nova and to the plugin, and '
        'compare where they end up. A missed target is printed, and is no '
        'error.',
    )
    parser.add_argument(
        '--seeds',
        type=int,
        default=4,
        metavar='N',
        help='how often each workload runs (default: %(default)s)',
    )
    parser.add_argument(
        '--clouds',
        type=int,
        default=100,
        metavar='N',
        help='how many random clouds to fill (default: %(default)s)',
    )
    parser.add_argument(
        '--simulate',
        action='store_true',
        help='give the scheduler real databases and Placement; far slower',
    )
    args = parser.parse_args(argv)

    warnings.simplefilter('ignore')
    logging.basicConfig(level=logging.CRITICAL)
    from benchmarks.quality import report

    # For speed: keep the collector from rescanning nova's modules.
    gc.freeze()
    if args.seeds > 0:
        report.workloads(args.seeds, args.simulate)
        report.departures(args.seeds, args.simulate)
    if args.clouds > 0:
        report.random_clouds(args.clouds, args.simulate)


if __name__ == '__main__':
    main()
