"""One cloud's boots, on stock nova and with the plugin."""

import collections
import json
import pathlib
import tempfile
from typing import NamedTuple

from benchmarks.quality import clouds
from nova_sched_ext import reasons
from nova_sched_ext.cloud import file
from nova_sched_ext.policy import ownership
from nova_sched_ext.simulator import results
from nova_sched_ext.simulator.play import simulation


class Score(NamedTuple):
    boots: int
    #: By flavor.
    refused: dict[str, int]
    #: Boots that were placed by breaking a rule.
    broke: int
    #: Percent of the fullest host's CPUs, memory or disk.
    fullest: int

    @property
    def refusals(self) -> int:
        return sum(self.refused.values())


class Comparison(NamedTuple):
    stock: Score
    plugin: Score

    @property
    def counted(self) -> int:
        """Our refusals, less one for each of stock's rule-breaking boots."""
        return max(0, self.plugin.refusals - self.stock.broke)

    @property
    def loss(self) -> int:
        return self.counted - self.stock.refusals


def play(cloud: clouds.Entry, simulate: bool = False) -> list[results.Run]:
    """Stock nova's run, then the plugin's.

    :param simulate: use real databases and Placement instead of ``--fast``.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, 'cloud.yaml')
        path.write_text(json.dumps(cloud))
        with file.opened(path) as given:
            return simulation.simulate(
                given, True, 0, lambda *stage: None, fast=not simulate
            )


def compare(cloud: clouds.Entry, simulate: bool = False) -> Comparison:
    return Comparison(*(_score(cloud, run) for run in play(cloud, simulate)))


def _score(cloud: clouds.Entry, run: results.Run) -> Score:
    flavors = [request['flavor'] for request in cloud['requests']]
    return Score(
        boots=len(run.outcomes),
        refused=dict(
            collections.Counter(
                flavors[o.request] for o in run.outcomes if o.error
            )
        ),
        broke=len(_culprits(run, flavors)),
        fullest=max(
            round(100 * pool.used / pool.capacity)
            for host in run.hosts
            for name, pool in host.resources.items()
            if name in ownership.HOST_CLASSES and pool.capacity
        ),
    )


def _culprits(run: results.Run, flavors: list[str]) -> set[str]:
    """On a mixed legacy host, only those of the kind that came second."""
    mixed, culprits = set(), set()
    for problem in run.problems:
        if problem.code == reasons.PINNED_FLOATING_CONFLICT:
            mixed.add(problem.place)
        else:
            culprits.update(problem.guests)
    first: dict[str | None, bool] = {}
    for outcome in run.outcomes:
        pinned = flavors[outcome.request] == clouds.PINNED_FLAVOR
        if outcome.host in mixed and (
            first.setdefault(outcome.host, pinned) != pinned
        ):
            culprits.add(outcome.guest)
    return culprits
