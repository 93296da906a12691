"""Rules out most hosts for a request at once, before any filter judges them.

Most of a verdict never changes as guests move: zone, traits, aggregates, image
and project. The real filters work that part out once, for all requests that
are equal in what each filter reads. The rest is mostly sums.
"""

from collections.abc import Hashable
import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy
import os_resource_classes as orc

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.candidates.generator import Generator
from nova_sched_ext.evaluator.host_table import GUESTS
from nova_sched_ext.evaluator.host_table import HostTable
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.evaluator.to_nova import loading
from nova_sched_ext.filters.base import RuleFilter
from nova_sched_ext.model import Depends
from nova_sched_ext.policy import smt
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler import noop_filters
from nova_sched_ext.scheduler import numa
from nova_sched_ext.scheduler.filter_facts import Fact
from nova_sched_ext.scheduler.filter_facts import Judges

if TYPE_CHECKING:
    from nova_sched_ext.evaluator.shape import Shape

_PLAIN_CLASSES = {orc.VCPU, orc.MEMORY_MB, orc.DISK_GB}


def _judges(each: Any) -> Judges:
    """What a filter looks at in a host.

    A plain guest is a floating one without devices, hints or a cap. Our own
    rules stop it only by sums, on a host that is ``HostTable.is_plain``.
    """
    if loading.is_foreign(type(each)):
        return Judges.ANYTHING
    step = filter_facts.STEPS.get(type(each).__name__)
    if step:
        return step.judges
    return Judges.ROOM if isinstance(each, RuleFilter) else Judges.ANYTHING


def _read_by(name: str, shape: 'Shape') -> Hashable:
    """What a filter whose verdicts no move changes reads of a request."""
    step, spec = filter_facts.STEPS[name], shape.spec
    if name == 'AggregateTypeAffinityFilter':
        return str(spec.flavor.name)
    if Fact.IMAGE_ID in step.reads:
        return 'id' in spec.image and spec.image.id
    reads = step.depends_on
    return (
        Depends.FLAVOR in reads and frozenset(spec.flavor.extra_specs.items()),
        Depends.IMAGE in reads
        and repr(spec.image.properties.obj_to_primitive()['nova_object.data']),
        Depends.PROJECT in reads and shape.project,
    )


class Screen:
    def __init__(
        self, shape: 'Shape', guest: model.Guest, table: HostTable
    ) -> None:
        self._shape, self._guest, self._table = shape, guest, table
        self._state = shape.loaded.state
        #: The hosts that might take the request if they were empty.
        self.suited = table.mask(())
        #: The amounts of its first query, in the columns of ``table.free``.
        self.needs = numpy.zeros(len(table.classes), int)
        # For each query: the hosts that it suits, and its columns and amounts.
        self._ways: list[tuple[Mask, list[tuple[int, int]]]] = []
        self._changing: list[Any] = []
        self._pins = 0
        # For each host, the version in which the filters last refused it.
        self._refused_in: Any = None
        if shape.refused:
            return
        by_setup = self._by_setup()
        for generator in shape.generators:
            totals = {**generator.query.totals, GUESTS: 1}
            amounts = [
                (column, totals[name])
                for column, name in enumerate(table.classes)
                if name in totals
            ]
            self._ways.append((by_setup & self._by_query(generator), amounts))
            self.suited |= self._ways[-1][0]
        for column, amount in self._ways[0][1]:
            self.needs[column] = amount
        if wanted := shape.spec.numa_topology:
            self._pins = max(len(cell.pcpuset or ()) for cell in wanted.cells)

    def hopeful(self) -> Mask:
        """False where the scheduler or the compute is sure to refuse."""
        free, found = self._table.free(), numpy.zeros(len(self.suited), bool)
        for fits, amounts in self._ways:
            for column, amount in amounts:
                fits = fits & (free[:, column] >= amount)
            found |= fits
        if self._pins:
            found &= self._table.pinnable() >= self._pins
        if self._refused_in is not None:
            found &= self._refused_in != self._table.versions()
        return found

    def note_refusal(self, uuid: str) -> None:
        """Rule a host out for as long as it stays as it is.

        The sums cannot show, for example, that no NUMA node has the memory.
        """
        if self._refused_in is None:
            self._refused_in = numpy.full(len(self.suited), -1)
        row = self._table.position[uuid]
        self._refused_in[row] = self._table.versions()[row]

    def certain(self) -> Mask:
        """The suited hosts on which only sums and group counts can refuse."""
        is_plain: Mask = self._table.is_plain()
        return self._by_sums_alone & is_plain

    @functools.cached_property
    def _by_sums_alone(self) -> Mask:
        if not self._is_plain():
            return self._table.mask(())
        found = self.suited.copy()
        for name, amount in self._shape.generators[0].query.totals.items():
            grants = functools.partial(self._grants_alone, name, amount)
            found &= self._table.where(('grants', name, amount), grants)
        return found

    def _is_plain(self) -> bool:
        shape = self._shape
        if shape.refused or shape.loaded.has_foreign:
            return False
        query, request = (
            shape.generators[0].query,
            shape.request(self._guest, None),
        )
        return (
            query.groups.keys() == {''}
            and query.totals.keys() <= _PLAIN_CLASSES
            and self._guest.hints.keys() <= {'group'}
            and not shape.spec.pci_requests.requests
            and numa.Request(shape.spec).fits_anywhere
            and smt.wants_smt(request.once(demand.thread_policy)) is None
            and all(_judges(each) is Judges.ROOM for each in self._changing)
        )

    def _grants_alone(self, name: str, amount: int, host: model.Host) -> bool:
        """Whether only the compute node has the class, in units that fit."""
        serving = self._state.serving(host.uuid)
        own = self._state.inventory(host.uuid, name)
        return bool(
            own
            and own.min_unit <= amount <= own.max_unit
            and not amount % own.step_size
            and sum(name in each.inventories for each in serving) == 1
        )

    def _by_query(self, generator: Generator) -> Mask:
        query = generator.query
        without_amounts = [
            (
                suffix,
                dataclasses.replace(
                    g, resources=dict.fromkeys(g.resources, 1)
                ),
            )
            for suffix, g in query.groups.items()
        ]
        key = repr((query.root, query.group_policy, without_amounts))
        return self._table.where(key, generator.may_suit)

    def _by_setup(self) -> Mask:
        shape, table, spec = self._shape, self._table, self._shape.spec
        found = table.where(
            ('cell', shape.cell), lambda host: not shape.by_cell(host)
        )
        for each in shape.loaded.manager.enabled_filters:
            if noop_filters.is_idle(each, spec):
                continue
            if not self._is_fixed(each):
                self._changing.append(each)
                continue
            name = type(each).__name__
            key = name, _read_by(name, shape)
            passes = functools.partial(shape.passes, each)
            found = found & table.where(key, passes)
        return found

    def _is_fixed(self, each: Any) -> bool:
        name, fixed = type(each).__name__, (Judges.SETUP, Judges.REPORTS)
        if _judges(each) not in fixed or not self._state.hosts:
            return False
        # A flavor may ask for a capability that changes, like free_ram_mb.
        host = self._shape.loaded.host_states.of(self._state.hosts[0])
        return (
            name != 'ComputeCapabilitiesFilter'
            or filter_facts.describe(name, host, self._shape.spec).lasting
        )
