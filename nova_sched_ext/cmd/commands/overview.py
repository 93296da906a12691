"""``nova-sched-ext overview``"""

import argparse
import dataclasses
import os
from typing import TYPE_CHECKING

from nova_sched_ext import errors
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.file import saving
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd import usage
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress as progress_bar
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import forward
from nova_sched_ext.progress import part

if TYPE_CHECKING:
    from nova_sched_ext.cmd.page import answers
    from nova_sched_ext.cmd.page.forecast import Forecast

HELP = 'Write the cloud as one web page that needs no server or network.'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('file', metavar='FILE.html', help='the page to write')
    arguments.add_source(parser)
    usage.add_arguments(parser)
    parser.add_argument(
        '--plan',
        metavar='FILE',
        help="a plan's JSON; show its moves, and the cloud before and after",
    )
    parser.epilog = (
        'Exit status: 0 the page was written, whatever it shows; 1 error.'
    )


def run(args: argparse.Namespace) -> int:
    from nova_sched_ext.operations.apply import plan_file

    # A mistake in these should not wait for the cloud to be read.
    _check_target(args.file)
    plan = None if args.plan is None else plan_file.load(args.plan)
    with (
        progress_bar.Progress() as progress,
        source.scenario_of(args, progress) as given,
    ):
        from nova_sched_ext.cmd.page import answers
        from nova_sched_ext.cmd.page import render

        source.require(given.cloud, *runner.FATAL_GAPS)
        judging = forward(progress, 'Judging the cloud')
        forecast = _play(given, plan, judging) if plan else None
        now = forecast.before if forecast else answers.of(given, judging)
        page = render.page(_title(args), now, forecast)
    with saving.replacing(args.file) as stream:
        stream.write(page)
    _print_result(args, now, forecast)
    return 0


def _check_target(path: str) -> None:
    if os.path.exists(path) and not path.lower().endswith(('.html', '.htm')):
        raise errors.Error(
            f'{path} exists and is not named *.html, so it was left alone. '
            'Name the page to write, and give a cloud file with --snapshot.'
        )
    if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise errors.Error(f'Cannot write {path}: its folder does not exist')


def _title(args: argparse.Namespace) -> str:
    if args.snapshot:
        return str(os.path.basename(args.snapshot))
    return ', '.join(filter(None, (args.os_cloud, args.os_region_name)))


def _play(
    given: scenario.Scenario,
    plan: plans.Plan,
    progress: Progress,
) -> 'Forecast':
    from nova_sched_ext.cmd.page import answers
    from nova_sched_ext.cmd.page.forecast import Forecast
    from nova_sched_ext.evaluator import after_plan

    progress('Playing the plan', 0, 0)
    played = after_plan.play(source.configured(given), plan)
    # The checks judge the options as they were given.
    cloud = dataclasses.replace(played.cloud, options=given.cloud.options)
    before = answers.of(given, part(progress, 0, 0.5))
    moved = dataclasses.replace(given, cloud=cloud)
    after = answers.of(moved, part(progress, 0.5, 1))
    return Forecast(plan, played.omissions, before, after)


def _print_result(
    args: argparse.Namespace,
    now: 'answers.Answers',
    forecast: 'Forecast | None',
) -> None:
    warnings = runner.caveats(now.cloud.cloud)
    if now.refusal:
        warnings.append(f'Capacity was not judged: {now.refusal}')
    if forecast and (omitted := sum(map(bool, forecast.omissions))):
        warnings.append(
            f'The cloud has changed since the plan was made. {omitted} of its '
            f'{len(forecast.omissions)} moves were left out; the page says '
            'why.'
        )
    output.warn(warnings)
    path = os.path.abspath(args.file)
    if args.format == 'json':
        output.print_json(
            {
                'file': path,
                'read_at': now.cloud.cloud.read_at,
                **now.in_brief(),
                'after': forecast and forecast.after.in_brief(),
            }
        )
        return
    print(f'Now: {_sentence(now)}')
    if forecast:
        print(f'After the plan: {_sentence(forecast.after)}')
    output.print_lines([f'Wrote {path}'])


def _sentence(stage: 'answers.Answers') -> str:
    unchecked = len(stage.unchecked)
    return (
        f'failures {stage.count("failure")}, '
        f'warnings {stage.count("warning")}'
        + (f', checks not run in full {unchecked}' if unchecked else '')
        + f'; survives a host: {stage.verdict("host")}, '
        f'a rack: {stage.verdict("rack")}'
    )
