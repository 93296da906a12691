"""``nova-sched-ext audit``"""

import argparse

from nova_sched_ext.checks import acceptance
from nova_sched_ext.checks import runner
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import audit_report
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress


def run(args: argparse.Namespace) -> int:
    # Reading the cloud is slow, so mistakes in the arguments are found first.
    names = runner.select(args.check)
    entries = [e for path in args.accept for e in acceptance.read(path)]
    with source.scenario_of(args) as given:
        cloud = given.cloud
        progress.show('Checking')
        results = runner.run(cloud, names if args.check else None)
    audit = acceptance.sift(results, entries, names == runner.select())
    output.warn([*runner.caveats(cloud), *audit_report.unknown(audit)])
    if args.format == 'nagios':
        return audit_report.print_nagios(audit, args.fail_on)
    if args.format == 'json':
        output.print_json(audit_report.document(audit, cloud.read_at))
    elif args.format == 'prometheus':
        audit_report.print_prometheus(audit, cloud.read_at)
    else:
        audit_report.print_table(audit)
    if any(result.broke for result in results):
        return arguments.EXIT_ERROR
    found = any(result.reaches(args.fail_on) for result in audit.results)
    answered = not audit.unchecked and any(r.checked for r in results)
    return 0 if answered and not found else arguments.EXIT_SHORT
