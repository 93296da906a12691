"""``nova-sched-ext simulate``"""

import argparse

from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import simulate_report


def run(args: argparse.Namespace) -> int:
    with source.simulator(args) as simulator:
        if args.config_file or args.config_dir:
            simulator.warnings.append(
                'simulate reads no nova.conf; set "options" in the cloud file'
            )
        with source.cloud_file(args.file, args) as given:
            runs = simulator.simulate(
                given, compare=args.compare, fast=args.fast
            )
    if args.format == 'json':
        output.print_json(
            {
                'description': given.description,
                'read_at': given.cloud.read_at,
                'runs': runs,
                'warnings': simulator.warnings,
            }
        )
    else:
        output.print_lines(simulate_report.lines(given.description, runs))
    return 0
