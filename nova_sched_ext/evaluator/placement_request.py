"""One guest's request, answered for the State as it is at each call."""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
import dataclasses
from typing import Any

from nova.scheduler import utils as scheduler_utils

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from nova_sched_ext.evaluator import facts
from nova_sched_ext.evaluator import ranking
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.evaluator import verdicts
from nova_sched_ext.evaluator.host_table import HostTable
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.evaluator.screen import Screen
from nova_sched_ext.evaluator.shape import Shape
from nova_sched_ext.evaluator.to_nova import convert
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.evaluator.verdicts import Verdict
from nova_sched_ext.model import Depends
from nova_sched_ext.model import Refusal
from nova_sched_ext.policy import spread

_SOURCE = Stop('request', Refusal('source-host', lasting=True))
_SOFT_WEIGHERS = 'nova.scheduler.weights.affinity'
#: The conductor refuses a policy unless the scheduler has this class.
_NEEDED_BY_POLICY = {
    'affinity': 'ServerGroupAffinityFilter',
    'anti-affinity': 'ServerGroupAntiAffinityFilter',
    'soft-affinity': f'{_SOFT_WEIGHERS}.ServerGroupSoftAffinityWeigher',
    'soft-anti-affinity': (
        f'{_SOFT_WEIGHERS}.ServerGroupSoftAntiAffinityWeigher'
    ),
}


class PlacementRequest:
    def __init__(
        self,
        shape: Shape,
        guest: model.Guest,
        source: model.Host | None,
        table: HostTable,
    ) -> None:
        self.shape = shape
        self.guest = guest
        self._source, self.table = source, table
        self._state = shape.loaded.state
        self._group = self._state.groups.get(guest.group or '')

    @property
    def screen(self) -> Screen:
        shape = self.shape
        screen = shape.screen or Screen(shape, self.guest, self.table)
        shape.screen = screen
        return screen

    def hopeful(self) -> Mask:
        """For all hosts at once: False where the guest is sure to be refused.

        Only the other hosts need to be shown to the filters.
        """
        found, table = self.screen.hopeful(), self.table
        if self._source:
            found[table.position[self._source.uuid]] = False
        if not (group := self._group):
            return found
        state = self._state
        members = collections.Counter(
            host.uuid
            for member in state.members_of(group.uuid)
            if (host := state.host_of(member))
        )
        if limit := spread.host_limit(group.policy, group.max_server_per_host):
            found &= ~table.mask(u for u, n in members.items() if n >= limit)
        if group.policy == 'affinity' and members:
            names = {state.nodes[uuid].name for uuid in members}
            found &= [host.name in names for host in state.hosts]
        return found

    def certain(self) -> Mask:
        """The hosts that surely take the guest if ``hopeful`` is true of them.

        That still holds after other such guests have arrived. So a caller can
        pack them by ``screen.needs`` and group limits, without the filters.
        """
        guest, group = self.guest, self._group
        if group and (
            group.policy == 'affinity'
            or self.unsupported_policy()
            or spread.read_cap(guest.hints, guest.flavor.extra_specs).limit
        ):
            return self.table.mask(())
        return self.screen.certain()

    def verdicts(
        self, hosts: Iterable[str] | None = None
    ) -> dict[str, Verdict]:
        """By compute node UUID. Only hosts that changed are judged again."""
        state, known = self._state, self.shape.known
        versions, setting = state.versions, self._setting()
        keys = {
            uuid: (uuid, versions[uuid], setting(uuid))
            for uuid in (state.nodes if hosts is None else hosts)
        }
        source = self._source.uuid if self._source else ''
        new = [
            u for u, key in keys.items() if key not in known and u != source
        ]
        if new:
            self.shape.loaded.kept += len(new)
            # A refusal of this guest alone says nothing about its shape.
            is_typical = not (self._group or self.beyond_hosts())
            for uuid, verdict in self.judge(new).items():
                known[keys[uuid]] = verdict
                if (
                    is_typical
                    and self.shape.screen
                    and isinstance(verdict, Stop)
                ):
                    self.screen.note_refusal(uuid)
        return {
            uuid: _SOURCE if uuid == source else known[key]
            for uuid, key in keys.items()
        }

    def judge(self, hosts: Sequence[str]) -> dict[str, Verdict]:
        """Like ``verdicts``, but the answers are not remembered."""
        if stop := self.unsupported_policy():
            return dict.fromkeys(hosts, stop)
        nodes = [self._state.nodes[uuid] for uuid in hosts]
        return self.shape.judge(self.guest, self._nova_group(), nodes)

    def fitting(self) -> list[Fit]:
        return [v for v in self.verdicts().values() if isinstance(v, Fit)]

    def ranked(self, hosts: Iterable[str] | None = None) -> list[Fit]:
        """The hosts that fit, in the order of the cloud's weighers."""
        found = self.verdicts(hosts)
        return ranking.rank(self.shape, self.guest, self._nova_group(), found)

    def place(self, fit: Fit) -> model.Guest | Stop:
        """Boot or move the guest, unless the compute would refuse it."""
        try:
            cells, pci_pools = self.shape.claim(fit)
        except resource_claim.Refused as refused:
            return verdicts.claim_refused(refused)
        host, guest = self._state.nodes[fit.host], self.guest
        if self._source:
            self._state.remove(guest.uuid)
        placed = dataclasses.replace(
            guest,
            host=host.name,
            node=host.node,
            vm_state=guest.vm_state if self._source else 'active',
            numa_cells=cells,
            allocations=placement.amounts(fit.candidate),
        )
        self._state.place(placed, pci_pools)
        return placed

    def beyond_hosts(self) -> Hashable:
        """What verdicts depend on besides the host and the guest's group."""
        state = self._state
        if self.shape.loaded.spans_hosts:
            return state.version, self.guest.uuid
        # A hint may name a guest. Two equal guests can swap hosts without
        # changing any version, so the named guest's host is part of the key.
        named = tuple(
            state.guests[uuid].host if uuid in state.guests else None
            for values in self.guest.hints.values()
            for uuid in values
        )
        if Depends.GUEST in self.shape.loaded.foreign_depends_on:
            named += (self.guest.uuid, self.guest.host)
        # Whether each shared pool has room matters, and not how much.
        return named + tuple(
            min(state.free(pool.uuid, name), amount)
            for pool in state.sharing
            for generator in self.shape.generators
            for name, amount in generator.query.totals.items()
        )

    def _setting(self) -> Callable[[str], Hashable]:
        """For each host, all but its version that its verdict depends on."""
        state, group, common = self._state, self._group, self.beyond_hosts()
        if not group:
            return lambda uuid: common
        foreign = self.shape.loaded.foreign_depends_on
        if group.policy == 'affinity' or Depends.GROUP in foreign:
            common = common, group, state.versions[group.uuid], self.guest.uuid
            return lambda uuid: common
        tally = spread.Tally(state.domains_of)
        for hosts in facts.members(state, self.guest).hosts.values():
            tally.add(hosts)
        home = state.domains_of(self.guest.host or '')

        def members_nearby(uuid: str) -> Hashable:
            name = state.nodes[uuid].name
            in_domains = frozenset(
                (domain, tally.per_domain[domain], domain in home)
                for domain in state.domains_of(name)
            )
            return common, group.uuid, tally.per_host[name], in_domains

        return members_nearby

    def unsupported_policy(self) -> Stop | None:
        needed = self._group and _NEEDED_BY_POLICY.get(self._group.policy)
        if not needed or (
            scheduler_utils.validate_weigher(needed)
            if '.' in needed
            else scheduler_utils.validate_filter(needed)
        ):
            return None
        name = needed.rpartition('.')[2]
        return verdicts.request_refused(f'{name} not configured')

    def _nova_group(self) -> Any:
        if not self._group:
            return None
        members = self._state.members_of(self._group.uuid)
        group = convert.group(self._group, members)
        # Nova's API adds a new guest to its group before it is scheduled.
        group.members = list({self.guest.uuid, *group.members})
        return group
