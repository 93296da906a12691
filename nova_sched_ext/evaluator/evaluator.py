"""Which hosts take a guest, in what order, and why not the others?

The cloud's own filters and weighers answer, over a State, with no database
and no Placement.
"""

from collections.abc import Hashable, Iterator
import contextlib
import functools
import gc
import logging

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.evaluator import safe_choices
from nova_sched_ext.evaluator import verdicts
from nova_sched_ext.evaluator.host_table import HostTable
from nova_sched_ext.evaluator.offline_scheduler import OfflineScheduler
from nova_sched_ext.evaluator.placement_request import PlacementRequest
from nova_sched_ext.evaluator.shape import Shape
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.to_nova import options
from nova_sched_ext.evaluator.to_nova import plugin_switch

# Verdicts take up to 6 KiB each, and a shape as much as twenty of them.
_LEAST_VERDICTS_KEPT = 50_000
_VERDICTS_KEPT_PER_HOST = 5
_SHAPE_SIZE = 20


class Evaluator:
    def __init__(self, state: State) -> None:
        self.state = state
        self.loaded = loaded = OfflineScheduler(state)
        self.table = HostTable(loaded)
        # A foreign prefilter may write each guest a query of its own.
        self._query_per_guest = bool(loaded.query_depends_on & ~verdicts.SHAPE)
        self._is_named_project = functools.cache(self._has_aggregate)
        self._shapes: dict[Hashable, Shape] = {}
        self._most_kept = max(
            _LEAST_VERDICTS_KEPT, _VERDICTS_KEPT_PER_HOST * len(state.nodes)
        )

    def ask(
        self, guest: model.Guest, action: str = 'boot', *, named: bool = False
    ) -> PlacementRequest:
        """Ask the scheduler. ``mobility`` has nova's other checks on moves.

        :param action: ``boot``, or a move of a guest that is in the state:
            ``live-migrate``, ``migrate`` or ``evacuate``.
        :param named: judge each host as if the request had named it.
        """
        loaded = self.loaded
        if loaded.kept > self._most_kept:
            self._free_memory()
        source = None if action == 'boot' else self.state.host_of(guest)
        # Naming a host only hides the sharing providers.
        named = named and bool(self.state.sharing or loaded.has_foreign)
        project = self.project_key(guest)
        key = (
            guests.needs(guest),
            guest.zone,
            project,
            frozenset(h for h in guest.hints.items() if h[0] != 'group'),
            source and source.cell,
            named,
            self._query_per_guest and guest.uuid,
        )
        if key not in self._shapes:
            self._shapes[key] = Shape(loaded, guest, source, named, project)
            loaded.kept += _SHAPE_SIZE
        return PlacementRequest(self._shapes[key], guest, source, self.table)

    def project_key(self, guest: model.Guest) -> Hashable:
        """Equal for guests whose projects and users no filter tells apart."""
        if self.loaded.reads_projects:
            return guest.project_id, guest.user_id
        return self._is_named_project(guest.project_id) and guest.project_id

    def _free_memory(self) -> None:
        for shape in self._shapes.values():
            shape.forget_verdicts()
        if 2 * _SHAPE_SIZE * len(self._shapes) > self._most_kept:
            self._shapes.clear()
            # Shapes refer to themselves through their requests, and a full
            # collection is otherwise rare.
            gc.collect()
        self.loaded.kept = _SHAPE_SIZE * len(self._shapes)

    def _has_aggregate(self, project: str) -> bool:
        """Nova treats all projects alike that no aggregate names."""
        return any(
            project in value
            for aggregate in self.state.cloud.aggregates
            for key, value in aggregate.metadata.items()
            if key.startswith('filter_tenant_id')
        )


@contextlib.contextmanager
def opened(cloud: model.Cloud) -> Iterator[Evaluator]:
    """Nova's global options are the cloud's while the block runs.

    Raises Invalid if the scheduler could not start with them.
    """
    cloud = safe_choices.for_planning(plugin_switch.completed(cloud))
    with options.applied(cloud), _errors_logged_only():
        yield Evaluator(State(cloud))


@contextlib.contextmanager
def _errors_logged_only() -> Iterator[None]:
    """Filters warn of each host that is down, each time they see it."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(before)
