"""``nova-sched-ext simulate``"""

import argparse
import dataclasses

from nova_sched_ext.cmd import simulator_options

HELP = "Run a cloud file's requests through nova's real scheduler."
READS_CONFIG = False


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('file', metavar='FILE', help='a cloud file')
    parser.add_argument(
        '--compare',
        action='store_true',
        help='show stock nova beside the plugin',
    )
    parser.add_argument(
        '--fast',
        action='store_true',
        help="do without nova's databases and Placement; the output is the "
        'same',
    )
    simulator_options.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from nova_sched_ext.cloud import file
    from nova_sched_ext.cmd.printing import output
    from nova_sched_ext.cmd.printing import simulate_report

    with simulator_options.simulator(args) as simulator:
        if args.config_file or args.config_dir:
            simulator.warnings.append(
                'simulate reads no nova.conf; set "options" in the cloud file'
            )
        simulator.progress('Reading the cloud file', 0, 0)
        with file.opened(args.file) as given:
            runs = simulator.simulate(
                given, compare=args.compare, fast=args.fast
            )
    if args.format == 'json':
        output.print_json(
            {
                'description': given.description,
                'read_at': given.cloud.read_at,
                'runs': [dataclasses.asdict(each) for each in runs],
                'warnings': simulator.warnings,
            }
        )
    else:
        output.print_lines(simulate_report.lines(given.description, runs))
    return 0
