"""``nova-sched-ext simulate``"""

import argparse
import dataclasses

from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import simulator_options
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import simulate_report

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
    arguments.add_allow_class(parser)
    simulator_options.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    with simulator_options.simulator(args) as simulator:
        if args.config_file or args.config_dir:
            simulator.warnings.append(
                'simulate reads no nova.conf; set "options" in the cloud file'
            )
        simulator.progress('Reading the cloud file', 0, 0)
        with source.cloud_file(args.file, args) as given:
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
