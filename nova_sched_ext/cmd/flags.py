"""Every command, and the flags that it takes.

This module imports none of the commands, so that ``--help`` is quick and works
without nova.
"""

from collections.abc import Callable
from importlib import metadata
import math

from nova_sched_ext.cloud import pace
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd.arguments import PROGRAM
from nova_sched_ext.cmd.arguments import Parser

_CONFIG_FLAGS = '--config-file', '--config-dir'
_FLAVOR = "a flavor's name or ID"
_ONE_ZONE = 'only this availability zone'


def parser() -> Parser:
    top = Parser(
        prog=PROGRAM,
        description='Audit a cloud, explain and simulate its scheduling, and '
        'plan and carry out moves.',
    )
    version = f'{PROGRAM} {metadata.version(PROGRAM)}'
    top.add_argument('--version', action='version', version=version)
    add_config(top)
    _add_login(top)
    commands = top.add_subparsers(
        action=arguments.Subcommands,
        dest='command',
        metavar='COMMAND',
        required=True,
    )
    for name, (summary, add_flags) in sorted(_COMMANDS.items()):
        command = commands.add_parser(name, help=summary, description=summary)
        add_config(command)
        add_flags(command)
    return top


_AddFlags = Callable[[Parser], None]
_COMMANDS: dict[str, tuple[str, _AddFlags]] = {}


def _command(name: str, summary: str) -> Callable[[_AddFlags], object]:
    """Declares the command that the module ``commands.NAME`` runs."""
    return lambda add_flags: _COMMANDS.setdefault(name, (summary, add_flags))


@_command('apply', 'Carry a saved plan out through the compute API.')
def _apply(p: Parser) -> None:
    p.value('plan PLAN', 'what "plan ... --format json" printed')
    _add_source(p, snapshot=False)
    p.switch('--yes', 'do not ask first')
    p.switch('--allow-cold', 'let cold moves stop running servers for a while')
    p.switch('--fenced', 'confirm that the hosts to evacuate are powered off')
    p.switch(
        '--lose-disks',
        'evacuate servers even if that erases their local disks',
    )
    p.switch(
        '--dry-run', 'check the plan against the cloud, and change nothing'
    )
    p.switch(
        '--keep-going', 'after a refused move, make those that do not need it'
    )
    _add_pace(p, 'one move')
    _add_format(p)
    p.hide(*_CONFIG_FLAGS, '--hardware', '--allow-class')


@_command(
    'audit', 'List everything that is wrong with a cloud, with remedies.'
)
def _audit(p: Parser) -> None:
    _add_source(p)
    _add_usage(p)
    p.repeated('--check NAME', 'run only this check, such as cpus')
    p.value(
        '--fail-on',
        'the least severity that gives status 3',
        choices=('warning', 'failure'),
        default='warning',
    )
    p.repeated(
        '--accept FILE',
        "findings that do not count, such as an earlier audit's JSON",
    )
    _add_format(p, 'prometheus', 'nagios')
    p.epilog = 'Exit status: 0 clean, 1 error, 3 findings or not checked.'


@_command(
    'capacity',
    'Count how many more guests fit, which losses the cloud survives, or how '
    'many hosts to add.',
)
def _capacity(p: Parser) -> None:
    p.repeated('--flavor', f'{_FLAVOR}; by default all flavors')
    p.value('--zone', 'only the hosts of this availability zone')
    p.value('--aggregate NAME', 'count and fail only its hosts')
    _add_boot(p)
    p.value(
        '--survive',
        'for each host or rack: could all its guests be evacuated?',
        choices=('host', 'rack'),
    )
    p.count('--count N', 'do N more guests of one flavor fit?')
    p.repeated('--want N FLAVOR', 'do all these guests fit together?')
    p.repeated(
        '--without-host HOST', 'do the guests fit once this host is gone?'
    )
    p.repeated(
        '--without-aggregate NAME', "the same for this aggregate's hosts"
    )
    p.value(
        '--like HOST',
        'how many hosts like this one would make the answer yes?',
    )
    _add_source(p)
    _add_format(p, 'prometheus')
    p.epilog = (
        'Exit status: 0 yes, 3 no or not judged, 1 error. With --like, 0 '
        'unless no number of such hosts would help.'
    )


@_command(
    'check-config',
    'Check nova.conf files for scheduling and start-up mistakes.',
)
def _check_config(p: Parser) -> None:
    p.value(
        'files FILE', 'merged in this order, as nova merges them', nargs='*'
    )
    p.value(
        '--host NAME',
        "also judge the files against this compute host's guests; to read the "
        "live cloud, --config-file names the controller's nova.conf",
    )
    p.value(
        '--snapshot FILE',
        'take the host from this cloud file in place of the live cloud',
    )
    p.switch(
        '--suggest',
        'print the lines that turn the plugin on, with the filters and '
        'weighers of these files kept',
    )
    _add_allow_class(p)
    _add_format(p)
    p.epilog = 'Exit status: 0 fine, 1 warning, 2 failure.'


@_command(
    'complete',
    'Print a script with which a shell completes commands and flags.',
)
def _complete(p: Parser) -> None:
    p.value('--shell', 'your shell', choices=('bash', 'zsh'), default='bash')
    p.set_defaults(format='table')
    p.hide(*_CONFIG_FLAGS)
    p.epilog = f'For this shell: source <({PROGRAM} complete)'


@_command('explain', "Show why a request does or doesn't fit, host by host.")
def _explain(p: Parser) -> None:
    p.value('--flavor', f'{_FLAVOR}; with --server, a resize')
    p.repeated(
        '--image-property KEY=VALUE',
        'a property of the image or the boot volume',
        type=arguments.pair,
    )
    p.value('--zone', 'an availability zone, or ZONE:HOST to force a host')
    p.value('--host', 'the host that the boot or the move names')
    p.value('--group', "a server group's name or UUID")
    p.repeated('--hint KEY=VALUE', 'a scheduler hint', type=arguments.pair)
    p.value('--count N', 'guests in the one request (default: 1)')
    _add_boot(p)
    p.value(
        '--server',
        "a server's name or UUID: repeat its failed boot, or its move",
    )
    p.switch('--all-hosts', 'a row for each host, and not for each reason')
    _add_source(p)
    _add_simulator(p)
    _add_format(p)
    p.epilog = 'Exit status: 0 fits, 1 error, 3 no fit or not judged.'


@_command('heal', "Correct guests' CPU allocations in place.")
def _heal(p: Parser) -> None:
    _add_apply(p)
    _add_format(p)


@_command(
    'maintain',
    'Empty hosts in batches, run a program for each, and enable them again.',
)
def _maintain(p: Parser) -> None:
    p.value('hosts HOST', 'the hosts to maintain', nargs='*')
    p.switch('--all', 'every host')
    p.value('--zone', "this availability zone's hosts")
    p.repeated('--rack', 'its hosts')
    p.value('--run', "is given each empty host's name", dest='program')
    p.count(
        '--batch N', 'how many hosts may be out of service at once', default=1
    )
    p.value('--state FILE', 'records the progress, to go on from')
    p.switch('--dry-run', 'show the batches and moves')
    p.switch(
        '--allow-cold',
        'stop the running servers that cannot leave a host live',
    )
    p.switch('--yes', 'do not ask first')
    p.value(
        '--window-minutes N',
        'begin no batch that is not expected to end in this time',
        type=arguments.number(0.01),
    )
    p.set_defaults(window_minutes=math.inf)
    p.value(
        '--host-minutes N',
        "how long the program and a host's return take",
        type=arguments.number(0),
        default=15,
    )
    _add_pace(p, "a move or a host's return")
    _add_planning(p)
    _add_format(p)


@_command(
    'overview',
    'Write the cloud as one web page that needs no server or network.',
)
def _overview(p: Parser) -> None:
    p.value('file FILE.html', 'the page to write')
    _add_source(p)
    _add_usage(p)
    p.value(
        '--plan FILE',
        "a plan's JSON; show its moves, and the cloud before and after",
    )
    _add_format(p)
    p.epilog = (
        'Exit status: 0 the page was written, whatever it shows; 1 error.'
    )


@_command('plan', 'Work out the moves that reach a goal. It changes nothing.')
def _plan(plan: Parser) -> None:
    _add_to_every_goal(plan)
    goals = plan.add_subparsers(
        action=arguments.Subcommands,
        dest='goal',
        metavar='GOAL',
        required=True,
    )

    def goal(name: str, summary: str, survive: str | None = None) -> Parser:
        """:param survive: the default of --survive, if the goal takes that."""
        added: Parser = goals.add_parser(
            name,
            help=summary,
            description=f'Plan to {summary}.',
            epilog='Exit status: 0 complete, 1 error, 3 incomplete.',
        )
        add_config(added)
        _add_to_every_goal(added)
        if survive:
            added.value(
                '--survive',
                'a loss that is survived now still is afterwards',
                choices=('host', 'rack', 'none'),
                default=survive,
            )
        return added

    p = goal('drain', 'empty some hosts, racks or an --aggregate', 'none')
    p.value('hosts HOST', 'the hosts to empty', nargs='*', default=[])
    p.repeated('--rack', 'its hosts')
    p = goal('evacuate', 'restart the guests of dead hosts')
    p.value('hosts HOST', 'default: all that are down', nargs='*', default=[])
    p = goal('consolidate', 'empty hosts, to power them off', 'host')
    p.value('--zone', _ONE_ZONE)
    p.count(
        '--hosts N', 'how many (default: as many as possible)', dest='count'
    )
    p = goal('rebalance', 'even out the load of each zone', 'host')
    p.value('--zone', _ONE_ZONE)
    p.value(
        '--within POINTS',
        'how far apart the loads may stay (default: 10)',
        type=arguments.number(0, 100),
    )
    goal('mend', 'clear every finding that moves can clear')
    p = goal('make-room', 'let more guests of a flavor boot')
    p.value('--flavor', _FLAVOR, required=True)
    p.count('--count N', 'how many', default=1)
    p.value('--zone', 'the zone that they will ask for')
    _add_boot(p)


def _add_to_every_goal(p: Parser) -> None:
    _add_planning(p)
    p.switch('--live-only', 'never stop a running guest')
    p.switch(
        '--allow-cold',
        'as a last resort, stop a running guest that is in the way',
    )
    p.value(
        '--max-moves N',
        'stop at this many',
        type=lambda text: 0 if text == '0' else arguments.positive(text),
    )
    p.switch('--verify', "replay the plan through nova's real scheduler")
    _add_format(p, 'watcher')


@_command(
    'report',
    "Sum up from the scheduler's logs what report mode would have changed.",
)
def _report(p: Parser) -> None:
    p.value(
        'logs LOG',
        'plain or JSON, from oslo.log or journalctl, or packed as .gz, .bz2 '
        "or .xz; '-' is standard input",
        nargs='+',
    )
    p.count(
        '--min-requests N',
        'exit with 3 if the logs show fewer judged requests',
        default=1,
    )
    _add_format(p)
    p.hide(*_CONFIG_FLAGS)
    p.epilog = (
        'Exit status: 0 no failure was found, 3 a request would or may have '
        'failed, or there are too few, 1 error or an unreadable line.'
    )


@_command(
    'simulate', "Run a cloud file's requests through nova's real scheduler."
)
def _simulate(p: Parser) -> None:
    p.value('file FILE', 'a cloud file')
    p.switch('--compare', 'show stock nova beside the plugin')
    p.switch(
        '--fast',
        "do without nova's databases and Placement; the output is the same",
    )
    _add_allow_class(p)
    _add_simulator(p)
    _add_format(p)
    p.hide(*_CONFIG_FLAGS)


@_command('snapshot', 'Save the live cloud as a cloud file.')
def _snapshot(p: Parser) -> None:
    p.value('file FILE', 'the file to write')
    _add_source(p, snapshot=False)
    _add_usage(p)
    p.switch(
        '--anonymize',
        'replace the names of hosts, servers, projects and the rest',
    )
    p.switch(
        '--allow-partial', 'write the file even if a cell or Placement is down'
    )
    _add_format(p)


@_command('tag', 'Put owner traits on device providers.')
def _tag(p: Parser) -> None:
    _add_apply(p)
    _add_source(p, snapshot=False)
    _add_format(p)


def add_config(p: Parser) -> None:
    p.repeated('--config-file FILE', 'nova.conf of a live cloud')
    p.repeated('--config-dir DIR', 'a directory of *.conf files, read last')


def _add_format(p: Parser, *more: str) -> None:
    p.add_argument(
        *arguments.FORMAT_FLAGS,
        choices=('table', 'json', 'yaml', *more),
        default='table',
        help='how to print the result (default: table)',
    )


def _add_login(p: Parser) -> None:
    p.value(
        '--os-cloud NAME',
        'use this entry of clouds.yaml and the APIs, and no database',
        action=arguments.Once,
    )
    p.value(
        '--os-region-name REGION',
        'the region (default: OS_REGION_NAME, or else clouds.yaml)',
        action=arguments.Once,
    )


def _add_source(p: Parser, snapshot: bool = True) -> None:
    """:param snapshot: whether the command also works on a cloud file."""
    if snapshot:
        p.value('--snapshot FILE', 'a cloud file, not the live cloud')
    _add_login(p)
    p.set_defaults(logs_in=True)
    p.value(
        '--hardware SNAPSHOT',
        'take what the APIs do not give from this earlier snapshot',
    )
    _add_allow_class(p)


def _add_allow_class(p: Parser) -> None:
    p.repeated(
        '--allow-class NAME',
        'also load this filter or weigher that a cloud file names',
    )


def _add_usage(p: Parser) -> None:
    p.value(
        '--usage SOURCE',
        "the guests' measured CPU use: the URL of a Prometheus, or a file "
        'with its reply to a range query',
    )
    p.value(
        '--usage-query QUERY',
        "PromQL for each guest's busy CPUs (default: from Ceilometer)",
    )


def _add_boot(p: Parser) -> None:
    p.value('--project ID', 'the project that would boot the guests')
    p.switch('--volume-backed', 'the guests boot from volumes')


def _add_planning(p: Parser) -> None:
    _add_source(p)
    _add_usage(p)
    p.repeated('--exclude-host HOST', 'move no guest to or from this host')
    p.repeated(
        '--exclude-server SERVER', 'do not move this server, by name or UUID'
    )
    p.repeated('--exclude-project ID', "do not move this project's servers")
    p.value('--aggregate NAME', "use only this aggregate's hosts")
    p.value(
        '--copy-rate MB',
        'megabytes a second of one move',
        type=arguments.number(0.001),
        default=pace.COPY_RATE,
    )


def _add_pace(p: Parser, timed: str) -> None:
    p.count(
        '--parallel N',
        'how many moves of one step may run side by side',
        default=1,
    )
    p.count(
        '--timeout SECONDS',
        f'stop if {timed} takes longer than this (default: 3600, or for a '
        'large server longer than nova allows it)',
    )


def _add_simulator(p: Parser) -> None:
    p.value(
        '--seed',
        'seed of the random choice between equal hosts (default: 0)',
        type=int,
        default=0,
    )
    p.switch('--debug', "print the embedded scheduler's log on stderr")


def _add_apply(p: Parser) -> None:
    p.switch(
        '--apply', 'write to Placement; without this, only print the plan'
    )
    p.epilog = 'Exit status: 0 fine, 1 error, 3 a change was left out.'
