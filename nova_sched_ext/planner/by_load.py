"""The pools and racks of the hosts, and their loads as a State changes."""

import collections
from collections.abc import Iterable
import functools
from typing import Any, TypeAlias

import numpy
from numpy.typing import NDArray

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_models
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import ideal_load
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.evaluator.evaluator import Evaluator
from nova_sched_ext.evaluator.host_table import Column
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.model import FailureDomain

#: A number for each host, in the order of the evaluator's table.
Numbers: TypeAlias = NDArray[Any]


class ByLoad:
    def __init__(self, evaluator: Evaluator) -> None:
        self._state = state = evaluator.state
        self._table = table = evaluator.table
        self._classes = [c for c in load.CLASSES if c in table.classes]
        self._columns = list(map(table.classes.index, self._classes))
        self.loads = Column(state, functools.partial(load.load, state), float)
        #: Whether a host keeps its room for guests that need its free devices.
        self.kept = Column(
            state, functools.partial(load.is_kept_for_devices, state), bool
        )
        self._shares = Column(state, self._shares_and_steps, float)
        pools = load.pools(state)
        #: The hosts in service.
        self.pools = {
            pool: table.mask(host.uuid for host in hosts)
            for pool, hosts in sorted(pools.items())
        }
        #: The different sets of failure domains that each pool's hosts have.
        self.racks = {
            pool: list(dict.fromkeys(state.domains_of(h.name) for h in hosts))
            for pool, hosts in pools.items()
        }
        self._named = collections.defaultdict[str, list[int]](list)
        by_domains = collections.defaultdict(list)
        by_cpu = collections.defaultdict(list)
        for number, host in enumerate(state.hosts):
            self._named[host.name].append(number)
            by_domains[state.domains_of(host.name)].append(number)
            by_cpu[cpu_models.of(host)].append(host.uuid)
        #: For each kind of CPU, one host that has it and all that do.
        self.cpus = [
            (state.nodes[uuids[0]], table.mask(uuids))
            for uuids in by_cpu.values()
        ]
        # For each domain, and None for no domain: its hosts, in sets that have
        # all their domains in common.
        self._alike: dict[FailureDomain | None, list[Numbers]] = {}
        for domains, numbers in by_domains.items():
            for domain in domains or [None]:
                self._alike.setdefault(domain, []).append(numpy.array(numbers))

    def in_pools(self, pools: Iterable[load.Pool]) -> Mask:
        found = self._table.mask(())
        for pool in pools:
            found |= self.pools.get(pool, False)
        return found

    def emptiest(self, hosts: Mask) -> list[str]:
        """The UUIDs of these hosts, the emptiest first."""
        return [self._table.uuids[n] for n in ordered(hosts, self.loads())]

    def loads_with(self, needs: Numbers) -> Numbers:
        """Each host's load if it took a guest with this ``Screen.needs``."""
        both = self._shares()
        loads = numpy.zeros(len(both))
        for n, column in enumerate(self._columns):
            loads = numpy.maximum(
                loads, both[:, 0, n] + both[:, 1, n] * needs[column]
            )
        return loads

    def ranks(self, layout: groups.Layout) -> tuple[Numbers, Numbers]:
        """Both parts of ``layout.rank``, for all hosts."""
        hosts = self._state.hosts
        on_host, in_rack = numpy.zeros((2, len(hosts)), int)
        for name in layout.per_host:
            on_host[self._named[name]] = layout.rank(name)[0]
        for domain in *layout.per_domain, None:
            for alike in self._alike.get(domain, ()):
                in_rack[alike] = layout.rank(hosts[alike[0]].name)[1]
        return on_host, in_rack

    def _shares_and_steps(self, host: model.Host) -> list[list[float]]:
        return [
            [each.get(name, 0) for name in self._classes]
            for each in (
                load.shares(self._state, host),
                ideal_load.steps(self._state, host),
            )
        ]


def ordered(hosts: Mask, key: Numbers) -> Numbers:
    """The hosts' places in the table, by the key and then by name."""
    numbers = numpy.flatnonzero(hosts)
    return numbers[numpy.argsort(key[numbers], kind='stable')]
