"""Runs the simulator in a process of its own. This module loads no nova.

That process reads no nova.conf and gets no ``OS_*`` variable, so it cannot
reach a live cloud even if its parent has. Its hash seed is fixed, so that
nova's sets have the same order on every run.
"""

from collections.abc import Generator, Iterator
import contextlib
import dataclasses
import importlib.util
import os
import pathlib
import pickle
import signal
import subprocess
import sys
import tempfile
from typing import Any, cast

from nova_sched_ext import errors
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import silent
from nova_sched_ext.simulator import results


def require_extra(*packages: str) -> None:
    """Raises unless these are installed: by default, nova and Placement."""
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
        job = 'play.simulation', 'simulate'
        return list(self._call(*job, given, compare, self.seed, fast=fast))

    def explain(
        self,
        given: scenario.Scenario,
        asked: scenario.Boot | scenario.Change,
        host: str | None = None,
    ) -> results.Explanation:
        self._check(given.cloud)
        job = 'explain.explanation', 'explain'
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
        """Have a worker call a function of this package."""
        job = module, function, arguments, options, self.debug
        with _scratch_folder() as folder:
            (folder / 'job').write_bytes(pickle.dumps(job))
            with contextlib.closing(_messages(folder, self.debug)) as messages:
                for kind, content in messages:
                    if kind == 'result':
                        return content
                    if kind == 'error':
                        raise content
                    if kind == 'progress':
                        self.progress(*content)
                    elif content not in self.warnings:
                        self.warnings.append(content)
            log = (folder / 'log').read_text(errors='replace').strip()
        cause = log.rpartition('\n')[2] or 'no message'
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
def _scratch_folder() -> Iterator[pathlib.Path]:
    """It holds a copy of the cloud, so SIGTERM must not leave it behind."""
    before = signal.signal(signal.SIGTERM, lambda n, _: sys.exit(128 + n))
    try:
        with tempfile.TemporaryDirectory(prefix='nova-sched-ext-') as name:
            yield pathlib.Path(name)
    finally:
        signal.signal(signal.SIGTERM, before)


def _messages(folder: pathlib.Path, debug: bool) -> Generator[Any, None, None]:
    """Start a worker on the folder's job, and yield what it sends."""
    environment = {
        **{k: v for k, v in os.environ.items() if not k.startswith('OS_')},
        'PYTHONHASHSEED': '0',
        'PYTHONPATH': os.pathsep.join(map(os.path.abspath, sys.path)),
        # Its databases are then deleted with the folder, however it ends.
        'TMPDIR': str(folder),
    }
    with (folder / 'log').open('wb') as log:
        process: Any = subprocess.Popen(
            [sys.executable, '-m', f'{__package__}.worker', 'job'],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if debug else log,
            cwd=folder,
            env=environment,
        )
    with process:
        try:
            while True:
                yield pickle.load(process.stdout)
        except (EOFError, pickle.UnpicklingError):
            # The process is ending. Wait, so that its log is complete.
            process.wait()
        finally:
            process.kill()
