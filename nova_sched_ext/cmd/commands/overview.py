"""``nova-sched-ext overview``"""

import argparse
import dataclasses
import os

from nova_sched_ext import errors
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.file import saving
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.page import answers
from nova_sched_ext.cmd.page import render
from nova_sched_ext.cmd.page.forecast import Forecast
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.evaluator import after_plan
from nova_sched_ext.operations.apply import plan_file
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import forward
from nova_sched_ext.progress import part


def run(args: argparse.Namespace) -> int:
    # A mistake in these should not wait for the cloud to be read.
    _check_target(args.file)
    plan = None if args.plan is None else plan_file.load(args.plan)
    with source.scenario_of(args) as given:
        source.require(given.cloud, *runner.FATAL_GAPS)
        judging = forward(progress.show, 'Judging the cloud')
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
    given: scenario.Scenario, plan: plans.Plan, show: Progress
) -> Forecast:
    show('Playing the plan', 0, 0)
    played = after_plan.play(source.configured(given), plan)
    # The checks judge the options as they were given.
    cloud = dataclasses.replace(played.cloud, options=given.cloud.options)
    before = answers.of(given, part(show, 0, 0.5))
    moved = dataclasses.replace(given, cloud=cloud)
    after = answers.of(moved, part(show, 0.5, 1))
    return Forecast(plan, played.omissions, before, after)


def _print_result(
    args: argparse.Namespace,
    now: answers.Answers,
    forecast: Forecast | None,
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


def _sentence(stage: answers.Answers) -> str:
    unchecked = len(stage.unchecked)
    return (
        f'failures {stage.count("failure")}, '
        f'warnings {stage.count("warning")}'
        + (f', checks not run in full {unchecked}' if unchecked else '')
        + f'; survives a host: {stage.verdict("host")}, '
        f'a rack: {stage.verdict("rack")}'
    )
