"""Moves that nova would carry out, and that a plan must not propose."""

import collections

from nova_sched_ext import reasons
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import pages
from nova_sched_ext.cloud.analysis import storage
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.model import Refusal


class Cautions:
    """Keeps the caps and hints of the guests that stay.

    The scheduler looks only at those of the guest that is moving.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        #: For a guest's UUID, those whose hint keeps them off its host.
        self._shunned_by = collections.defaultdict[str, list[str]](list)
        #: For a guest's UUID, those whose hint keeps them beside it.
        self._followed_by = collections.defaultdict[str, list[str]](list)
        for guest in state.guests.values():
            for uuid in guest.hints.get('same_host', ()):
                self._followed_by[uuid].append(guest.uuid)
            for uuid in guest.hints.get('different_host', ()):
                self._shunned_by[uuid].append(guest.uuid)

    def against(
        self,
        guest: model.Guest,
        layout: groups.Layout | None,
        host: model.Host,
        may_leave_zone: bool,
    ) -> Refusal | None:
        state = self._state
        zone = state.zone_of(host.name)
        if zone != state.home_zone(guest) and not may_leave_zone:
            return Refusal('other-zone', {'zone': zone}, lasting=True)
        if layout and layout.host_is_full(host.name):
            return Refusal(reasons.ANTI_AFFINITY_FULL)
        if (
            layout
            and layout.domain_is_full(host.name)
            and not layout.stays_in_domain(host.name)
        ):
            if state.domains_of(host.name):
                return Refusal(reasons.FAILURE_DOMAIN_FULL)
            return Refusal(reasons.FAILURE_DOMAIN_MISSING, lasting=True)
        for uuid in self._shunned_by.get(guest.uuid, ()):
            if uuid in state.guests and state.guests[uuid].host == host.name:
                return Refusal('hint-unmet', {'different_host': uuid})
        return None

    def against_leaving(self, guest: model.Guest) -> Refusal | None:
        now = self._state.guests
        for uuid in self._followed_by.get(guest.uuid, ()):
            if uuid in now and now[uuid].host == guest.host:
                return Refusal('hint-unmet', {'same_host': uuid})
        return None


def against_disk_pool(
    state: State, guest: model.Guest, host: model.Host
) -> Refusal | None:
    """Placement takes each host's view of a pool for a disk of its own."""
    pool = state.disk_pool_of(host.name)
    if not pool or pool == state.disk_pool_of(guest.host or ''):
        return None
    if storage.local_gb(guest) > max(0, storage.free_gb(state, pool)):
        return Refusal('disk-pool-full', {'pool': pool})
    return None


def against_memory(
    state: State, guest: model.Guest, host: model.Host
) -> Refusal | None:
    """:param guest: with the NUMA cells that it would have there."""
    small = pages.small_pages(state, host, guest)
    if small and small.used_mb > small.room_mb and guest in small.users:
        return Refusal('small-pages-exhausted')
    return None
