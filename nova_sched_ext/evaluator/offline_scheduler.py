"""What a scheduler would hold in memory for a cloud."""

from collections.abc import Iterable
import functools
import operator
from typing import Any

from nova import objects
import nova.conf
from nova.scheduler import host_manager

from nova_sched_ext import conf
from nova_sched_ext import prefilters
from nova_sched_ext.evaluator import census
from nova_sched_ext.evaluator import verdicts
from nova_sched_ext.evaluator.candidates.generator import Generator
from nova_sched_ext.evaluator.host_states import HostStates
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.summaries import Summaries
from nova_sched_ext.evaluator.to_nova import loading
from nova_sched_ext.filters.base import RuleFilter
from nova_sched_ext.model import Depends
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler.facts.census import Counts
from nova_sched_ext.scheduler.hook import wrappers

CONF = nova.conf.CONF


class OfflineHostManager(host_manager.HostManager):
    """Nova's HostManager, without the database reads of its start-up."""

    def refresh_cells_caches(self) -> None:
        pass

    def _init_aggregates(self) -> None:
        pass

    def _init_instance_info(self, computes_by_cell: Any = None) -> None:
        pass


class OfflineScheduler:
    def __init__(self, state: State) -> None:
        self.state = state
        with loading.naming_mistakes():
            self.manager = manager = OfflineHostManager()
        self.settings = conf.read(CONF)
        self.aggregates = [
            objects.Aggregate(
                id=number,
                uuid=aggregate.uuid,
                name=aggregate.name,
                hosts=list(aggregate.hosts),
                metadata=dict(aggregate.metadata),
            )
            for number, aggregate in enumerate(state.cloud.aggregates, 1)
        ]
        self.metadata_keys = {k for a in self.aggregates for k in a.metadata}
        self.host_states = HostStates(state, self.aggregates)
        self.summaries = Summaries(state)
        classes = (
            *manager.filter_cls_map.values(),
            *map(type, manager.weighers),
        )
        hooked = wrappers.serves(classes) and not state.cloud.hook_mismatches
        self.prefilters = prefilters.all_prefilters() if hooked else []

        foreign = [
            each
            for each in (*manager.enabled_filters, *self.prefilters)
            if loading.is_foreign(type(each))
        ]
        #: Whether code that the evaluator does not know has a say. It may
        #: look at anything in a request.
        self.has_foreign = bool(foreign)
        #: The parts of a request that such code reads.
        self.foreign_depends_on = _union(
            filter_facts.depends_on(type(each)) for each in foreign
        )
        #: The parts of a request that its Placement queries are made from.
        self.query_depends_on = verdicts.SHAPE | _union(
            filter_facts.depends_on(type(each)) for each in self.prefilters
        )
        #: Whether a change to one host may alter any other's verdict.
        self.spans_hosts = any(
            isinstance(each, RuleFilter) and each.rule.spans_hosts
            for each in foreign
        )
        #: Whether foreign code may tell any two projects or users apart.
        self.reads_projects = (
            Depends.PROJECT in self.foreign_depends_on
            or any(loading.is_foreign(type(each)) for each in manager.weighers)
        )
        #: Roughly how many verdicts the evaluator holds, so that it can limit
        #: its memory.
        self.kept = 0
        #: Placement's stand-in for a query string.
        self.generator = functools.cache(lambda text: Generator(text, state))

    @functools.cached_property
    def census(self) -> Counts:
        """Counted once, since moves do not change the mix of sizes."""
        return census.count(self.state)


def _union(parts: Iterable[Depends]) -> Depends:
    return functools.reduce(operator.or_, parts, Depends.NOTHING)
