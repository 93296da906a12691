"""One cloud's boots, on stock nova and with the plugin."""

import collections
import json
import pathlib
import tempfile
from typing import NamedTuple

from benchmarks.quality import clouds
from nova_sched_ext import reasons
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.planner import evaluator
from nova_sched_ext.planner.to_nova import plugin_switch
from nova_sched_ext.policy import ownership
from nova_sched_ext.simulator import aftermath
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


def compare(cloud: clouds.Entry, simulate: bool = False) -> Comparison:
    """:param simulate: run the whole scheduler, Placement included."""
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, 'cloud.yaml')
        path.write_text(json.dumps(cloud))
        with file.opened(path) as given:
            if simulate:
                runs = simulation.simulate(given, True, 0, lambda *stage: None)
            else:
                runs = [
                    _evaluate(switch(given), given)
                    for switch in (
                        plugin_switch.stock,
                        plugin_switch.with_plugin,
                    )
                ]
    return Comparison(*(_score(cloud, run) for run in runs))


def _evaluate(cloud: model.Cloud, given: scenario.Scenario) -> results.Run:
    """The same filters and weighers, with no database and no Placement."""
    outcomes = []
    with evaluator.opened(cloud) as scheduler:
        for position, request in enumerate(given.requests):
            assert isinstance(request, scenario.Boot)
            for guest in request.guests:
                question = scheduler.ask(guest)
                tries = map(question.place, question.ranked())
                host = next(
                    (t.host for t in tries if isinstance(t, model.Guest)), None
                )
                error = None if host else 'No valid host was found.'
                outcomes.append(
                    results.Outcome(
                        position, 'boot', guest.name, guest.uuid, host, error
                    )
                )
        after = index.Index(scheduler.state.current())
    placed = {outcome.uuid for outcome in outcomes if outcome.host}
    return results.Run(
        plugin_switch.kind_of(cloud),
        (),
        tuple(outcomes),
        tuple(aftermath.loads(after)),
        tuple(aftermath.problems(after, placed)),
    )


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
