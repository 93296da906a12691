"""Runs the simulator in a process of its own. This module loads no nova.

That process reads no nova.conf and gets no ``OS_*`` variable, so it cannot
reach a live cloud even if its parent has. Its hash seed is fixed, so that
nova's sets have the same order on every run.
"""

from collections.abc import Iterator
import contextlib
import dataclasses
import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
from typing import IO, Any, cast

from nova_sched_ext import errors
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import silent
from nova_sched_ext.simulator import results

_PACKAGE = 'nova_sched_ext'


def require_extra(*packages: str) -> None:
    missing = [
        name
        for name in packages or ('nova', 'placement')
        if importlib.util.find_spec(name) is None
    ]
    if missing:
        raise errors.Error(
            f'This needs the "simulate" extra ({" and ".join(missing)} not '
            f'found). Install the plugin as nova-sched-ext[simulate], such as '
            f'with "pip install \'.[simulate]\'" in its source. Beside an '
            f'installed nova, add the openstack-placement of the same release.'
        )


@dataclasses.dataclass
class Simulator:
    progress: Progress = silent
    #: Whether the scheduler's debug log goes to stderr.
    debug: bool = False
    seed: int = 0
    #: What the plugin logged as a warning and nova as an error, once each.
    warnings: list[str] = dataclasses.field(default_factory=list)

    def simulate(
        self,
        given: scenario.Scenario,
        *,
        compare: bool = False,
        fast: bool = False,
    ) -> list[results.Run]:
        self._check(given.cloud)
        job = 'simulator.play.simulation', 'simulate'
        return list(self._call(*job, given, compare, self.seed, fast=fast))

    def explain(
        self,
        given: scenario.Scenario,
        asked: scenario.Boot | scenario.Change,
        host: str | None = None,
    ) -> results.Explanation:
        self._check(given.cloud)
        job = 'simulator.explain.explanation', 'explain'
        answer = self._call(*job, given, asked, self.seed, host=host)
        return cast(results.Explanation, answer)

    def _check(self, cloud: model.Cloud) -> None:
        require_extra()
        for gap in cloud.gaps:
            if gap.kind in (*runner.FATAL_GAPS, 'placement'):
                raise errors.Error(runner.describe_gap(gap))
            self.warnings.append(runner.describe_gap(gap))
        self.warnings += [
            f'{problem.file}: {problem.message}'
            for problem in cloud.config_problems
            if problem.severity == 'failure'
        ]

    def _call(
        self, module: str, function: str, *arguments: object, **options: object
    ) -> Any:
        job = f'{_PACKAGE}.{module}', function, arguments, options, self.debug
        with (
            tempfile.TemporaryDirectory(prefix='nova-sched-ext-') as folder,
            tempfile.TemporaryFile(dir=folder) as log,
        ):
            with _worker(job, folder, None if self.debug else log) as messages:
                for kind, content in messages:
                    if kind == 'result':
                        return content
                    if kind == 'error':
                        raise content
                    if kind == 'progress':
                        self.progress(*content)
                    elif content not in self.warnings:
                        self.warnings.append(content)
            log.seek(0)
            lines = log.read().decode(errors='replace').strip().splitlines()
        cause = lines[-1] if lines else 'no message'
        raise errors.Error(
            f'The embedded scheduler stopped ({cause}). --debug shows its log.'
        )


def load_cloud(path: file.Path) -> model.Cloud:
    """The cloud of any cloud file, before its requests."""
    with file.opened(path) as given:
        return settled(given).cloud


def settled(
    given: scenario.Scenario,
    progress: Progress = silent,
) -> scenario.Scenario:
    """The scenario, with the guests that it declares on their hosts."""
    if not given.residents:
        return given
    require_extra('nova')
    from nova_sched_ext.evaluator import declared_guests

    return declared_guests.settle(given, progress)


@contextlib.contextmanager
def _worker(
    job: object, folder: str, log: IO[bytes] | None
) -> Iterator[Iterator[Any]]:
    environment = {
        **{k: v for k, v in os.environ.items() if not k.startswith('OS_')},
        'PYTHONHASHSEED': '0',
        'PYTHONPATH': os.pathsep.join(map(os.path.abspath, sys.path)),
        # So that its databases go with the folder, however it ends.
        'TMPDIR': folder,
    }
    with tempfile.TemporaryFile(dir=folder) as given:
        pickle.dump(job, given)
        given.seek(0)
        with subprocess.Popen(
            [sys.executable, '-m', f'{_PACKAGE}.simulator.worker'],
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=folder,
            env=environment,
        ) as process:
            try:
                yield _messages(process)
            finally:
                process.kill()


def _messages(process: Any) -> Iterator[Any]:
    try:
        while True:
            yield pickle.load(process.stdout)
    except (EOFError, pickle.UnpicklingError):
        # The process is ending. Wait, so that its log is complete.
        process.wait()
