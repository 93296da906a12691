"""Stands in for the part of nova's HostManager that loads the hosts."""

import collections
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from nova import context as nova_context
from nova.scheduler import host_manager
from oslo_log import log as logging

from nova_sched_ext.scheduler import releases
from nova_sched_ext.scheduler.hook.cache import parsed
from nova_sched_ext.scheduler.hook.cache import rows

LOG = logging.getLogger(__name__)

_ATTRIBUTE = '_nova_sched_ext_cache'
_SERVICE_ID = rows.SERVICE_COLUMNS.index('id')
_OUR_MISTAKES = AttributeError, LookupError, TypeError, ValueError

Nodes = dict[str, list[parsed.Node]]
Services = dict[str, parsed.Service]


class _Cell:
    """What was last parsed of one cell.

    It needs no lock. A slow request may put an older entry back, but each
    request uses only entries that equal the rows it has read itself.
    """

    def __init__(self) -> None:
        self._services: dict[int, parsed.Service] = {}
        self._nodes: dict[str, parsed.Node] = {}

    def load(
        self, context: Any, uuids: Collection[str] | None
    ) -> tuple[list[parsed.Service], list[parsed.Node]]:
        found = rows.read(context, uuids, set(self._nodes))
        for uuid in found.gone:
            self._nodes.pop(uuid, None)
        # Nova may write to the database while it parses a row, so parsing
        # starts only after the read transaction has ended.
        services = {}
        for row in found.services:
            service = self._services.get(row[_SERVICE_ID])
            if service is None or service.row != row:
                service = parsed.Service(context, row, service)
            services[row[_SERVICE_ID]] = service
        self._services = services
        nodes = []
        for row in found.nodes:
            node = self._nodes.get(row[rows.NODE_UUID])
            if node is None or node.row != row:
                node = parsed.Node(context, row, node)
                self._nodes[row[rows.NODE_UUID]] = node
            nodes.append(node)
        return list(services.values()), nodes


class CachingHostManager:
    """Takes the place of ``self`` in nova's ``get_host_states_by_uuids``.

    Nova's method still chooses the cells. It then calls the two methods below,
    which give the same results as nova's own.
    """

    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self._mappings = manager.cells
        self._cells = collections.defaultdict[str, _Cell](_Cell)

    @classmethod
    def of(cls, manager: Any) -> 'CachingHostManager':
        caching: CachingHostManager | None = getattr(manager, _ATTRIBUTE, None)
        # On SIGHUP nova reads the cells anew. Options that went into the
        # parsed objects may have changed too.
        if caching is None or caching._mappings is not manager.cells:
            caching = cls(manager)
            setattr(manager, _ATTRIBUTE, caching)
        return caching

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def _get_computes_for_cells(
        self,
        context: Any,
        cells: Sequence[Any],
        compute_uuids: Collection[str] | None,
    ) -> tuple[Nodes, Services]:
        results = nova_context.scatter_gather_cells(
            context,
            cells,
            nova_context.CELL_TIMEOUT,
            lambda target: self._cells[target.cell_uuid].load(
                target, compute_uuids
            ),
        )
        nodes: Nodes = {}
        services: Services = {}
        for cell_uuid, result in results.items():
            if isinstance(result, _OUR_MISTAKES):
                # The cell is up, so nova's own code can still read it.
                raise result
            # These are nova's own messages, which operators may alert on.
            if isinstance(result, Exception):
                LOG.warning('Failed to get computes for cell %s', cell_uuid)
            elif result is nova_context.did_not_respond_sentinel:
                LOG.warning('Timeout getting computes for cell %s', cell_uuid)
            else:
                found, nodes[cell_uuid] = result
                services.update({s.fields['host']: s for s in found})
        return nodes, services

    def _get_host_states(
        self, context: Any, nodes: Nodes, services: Services
    ) -> Iterator[Any]:
        manager = self._manager
        steps = manager.enabled_filters + manager.weighers
        only_known = all(map(_is_known, steps))
        copy = parsed.light_copy if only_known else parsed.full_copy
        states: dict[tuple[str, str], Any] = {}
        for cell_uuid, in_cell in nodes.items():
            for node in in_cell:
                service = services.get(node.host)
                if service is None:
                    LOG.warning(
                        'No compute service record found for host %s',
                        node.host,
                    )
                    continue
                key = node.host, node.name
                if state := states.get(key):
                    # Two cells list the node, and nova merges the records.
                    state.update(node.compute.obj_clone())
                else:
                    state = copy(node.pristine(manager, cell_uuid))
                    states[key] = state
                state.service = host_manager.ReadOnlyDict(service.fields)
                state.aggregates = manager._get_aggregates_info(node.host)
                state.instances = manager._get_instance_info(
                    context, node.compute
                )
        # Nova returns the hosts in the order of a set, and that order breaks
        # ties between weights. Filling a set one key at a time gives the same
        # order.
        return (states[key] for key in set(iter(states)))


def _is_known(step: object) -> bool:
    cls = type(step)
    return releases.is_upstream(cls) or cls.__module__.startswith(
        'nova_sched_ext.'
    )
