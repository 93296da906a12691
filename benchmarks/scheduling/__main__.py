"""``python -m benchmarks.scheduling``"""

import argparse
from importlib import metadata
import json
import logging
import platform
import sys
import warnings

_PARTS = (
    'requests',
    'without_cache',
    'failures',
    'full_churn',
    'wide_guest',
    'calls',
    'growth',
    'memory',
)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog='python -m benchmarks.scheduling',
        description='Compare the CPU time of scheduling with the plugin and '
        'without. A missed target is printed, and is no error.',
    )
    parser.add_argument(
        '--quick',
        action='store_true',
        help='tiny clouds: shows that it runs, but the times mean nothing',
    )
    parser.add_argument(
        '--only', action='append', choices=_PARTS, help='may be repeated'
    )
    parser.add_argument(
        '--rounds',
        type=int,
        choices=range(1, 100),
        metavar='N',
        help='how often each request is timed (default: 5; a '
        'multi-create at most 3 times, and close races more often)',
    )
    parser.add_argument(
        '--baseline',
        metavar='DIR',
        help='another checkout of the plugin, to time beside this one',
    )
    parser.add_argument(
        '--json',
        type=argparse.FileType('w'),
        metavar='FILE',
        help='also save the measurements, in seconds',
    )
    args = parser.parse_args()

    warnings.simplefilter('ignore')
    logging.basicConfig(level=logging.ERROR)
    from benchmarks.scheduling import measurements
    from benchmarks.scheduling import report

    size = measurements.QUICK if args.quick else measurements.FULL
    size = size._replace(
        rounds=args.rounds or size.rounds, baseline=args.baseline
    )
    print(
        f'nova {metadata.version("nova")}, '
        f'Placement {metadata.version("openstack-placement")}, '
        f'Python {platform.python_version()}, {platform.machine()}'
    )
    if args.quick:
        print('Quick size: the targets for time and memory do not apply.')
    results = {}
    for part in args.only or _PARTS:
        sys.stdout.flush()
        print(f'Measuring {part}...', file=sys.stderr)
        results[part] = getattr(measurements, part)(size)
        getattr(report, part)(results[part])
    if args.json:
        with args.json:
            json.dump(results, args.json, indent=2)


if __name__ == '__main__':
    main()
