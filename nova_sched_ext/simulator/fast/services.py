"""Makes nova and the plugin read a State in place of nova's databases."""

from collections.abc import Iterator, Mapping
import contextlib
import dataclasses
import functools
from typing import Any, NoReturn

from nova import exception
from nova import objects
from nova.scheduler import host_manager
from nova.scheduler import manager
from nova.scheduler.client import report
import os_resource_classes as orc
from oslo_db.sqlalchemy import enginefacade

from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator import census as counted
from nova_sched_ext.evaluator import nova_queries
from nova_sched_ext.evaluator.facts import StateFacts
from nova_sched_ext.evaluator.offline_scheduler import OfflineScheduler
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.to_nova import convert
from nova_sched_ext.evaluator.to_nova import options
from nova_sched_ext.evaluator.to_nova import patching
from nova_sched_ext.evaluator.to_nova import plugin_switch
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler.facts import base
from nova_sched_ext.scheduler.facts import census
from nova_sched_ext.scheduler.facts.live import LiveFacts
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.simulator.embedded import scheduler
from nova_sched_ext.simulator.fast import hosts
from nova_sched_ext.simulator.fast.placement import Placement


@dataclasses.dataclass
class InMemory:
    cloud: model.Cloud
    placement: Any = None
    #: The computes update no databases, since the State has every record.
    databases: None = None
    _obstacle: str | None = None

    def cannot_play(self, why: str) -> None:
        self._obstacle = self._obstacle or why

    def refuse_transaction(self, *args: object) -> NoReturn:
        why = "one of its filters or weighers reads nova's databases"
        self.cannot_play(why)
        raise errors.Error(why)

    def cell_mapping(self, name: str) -> Any:
        return objects.CellMapping(uuid=names.uuid_of('cell', name))

    def check(self) -> None:
        """Raises if the real scheduler might have given another answer."""
        if self._obstacle:
            raise errors.Error(
                f'--fast cannot play this file: {self._obstacle}. Without '
                f'--fast the real scheduler plays it.'
            )


@contextlib.contextmanager
def running(state: State) -> Iterator[InMemory]:
    """While the block runs, a new scheduler serves the cloud of this State."""
    nova = InMemory(state.cloud)
    with contextlib.ExitStack() as stack:

        def replace(owner: object, **values: object) -> None:
            stack.enter_context(patching.replaced(owner, **values))

        stack.enter_context(options.applied(state.cloud))
        stack.enter_context(scheduler.own_cells_and_bus())
        loaded = OfflineScheduler(state)
        is_plugin = plugin_switch.kind_of(state.cloud) == 'plugin'
        if is_plugin and not loaded.settings.placement_hook:
            nova.cannot_play('[nova_sched_ext] placement_hook is off')
            nova.check()
        replace(
            enginefacade._TransactionContextManager,
            _transaction_scope=nova.refuse_transaction,
        )
        nova.placement = report.SchedulerReportClient(
            Placement(state.cloud, nova.cannot_play)
        )
        replace(report, PLACEMENTCLIENT=nova.placement)
        replace(
            host_manager,
            HostManager=functools.partial(hosts.HostManager, loaded),
        )
        # The only other work of this method is to send notifications.
        replace(
            manager.SchedulerManager,
            _select_destinations=manager.SchedulerManager._schedule,
        )
        stack.enter_context(nova_queries.reads_answered(loaded))
        replace(
            objects.InstanceGroup,
            get_by_uuid=lambda _, uuid: _group(state, uuid),
            get_by_instance_uuid=lambda _, uuid: _group(
                state, state.guests[uuid].group
            ),
            get_hosts=lambda group: group.hosts,
        )
        replace(LiveFacts, **_facts(loaded))
        replace(census, count_cells=lambda: {'': counted.count(state)})
        yield nova
        nova.check()


def _group(state: State, uuid: str | None) -> Any:
    if not (group := state.groups.get(uuid or '')):
        raise exception.InstanceGroupNotFound(group_uuid=uuid)
    return convert.group(group, state.members_of(group.uuid))


def _facts(loaded: OfflineScheduler) -> Mapping[str, Any]:
    """The methods of LiveFacts that read a database, by name."""

    def stored(live: Any) -> StateFacts:
        guest = loaded.state.guests[live._request.guest]
        return StateFacts(loaded, guest, [])

    def occupants(live: Any, host: Host) -> base.Occupants:
        found = stored(live).occupants(host)
        # The State gets a multi-create's claims only when it has ended.
        claimed = sum(
            candidates.held_on(pick.candidate, host.uuid).get(orc.VCPU, 0)
            for pick in live._request.picks
            if pick.guest != live._request.guest
        )
        return found._replace(vcpu=found.vcpu + claimed)

    def is_move(live: Any) -> bool:
        return bool(loaded.state.guests[live._request.guest].host)

    return {
        'occupants': occupants,
        'held_before': lambda live, host: stored(live).held_before(host),
        'members': lambda live: stored(live).members(),
        'is_move': is_move,
    }
