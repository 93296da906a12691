"""Pinned CPUs that their guests do not have to themselves."""

from collections.abc import Sequence
from typing import NamedTuple

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.policy import cpu


class Clash(NamedTuple):
    cpus: frozenset[int]
    #: The guests that are pinned to any of these CPUs, sorted by UUID.
    pinned: Sequence[model.Guest]
    #: The floating guests that may run on these CPUs.
    floating: Sequence[model.Guest] = ()


def pinned_twice(cloud: index.Index, host: model.Host) -> Clash | None:
    holders = _holders(cloud, host)
    twice = frozenset(c for c, holding in holders.items() if len(holding) > 1)
    return Clash(twice, _pinning(holders, twice)) if twice else None


def contended(cloud: index.Index, host: model.Host) -> Clash | None:
    """Pinned CPUs on which floating guests may run."""
    holders = _holders(cloud, host)
    cpus = frozenset(
        taken
        for cell in host.numa_cells
        for taken in cell.cpuset & holders.keys()
    )
    floating = [g for g in cloud.guests_on(host) if guests.floating_vcpus(g)]
    if cpus and cpu.judge_sharing(
        True, has_pinned=True, has_floating=bool(floating)
    ):
        return Clash(cpus, _pinning(holders, cpus), floating)
    return None


def _holders(
    cloud: index.Index, host: model.Host
) -> dict[int, list[model.Guest]]:
    holders: dict[int, list[model.Guest]] = {}
    for guest in cloud.guests_on(host):
        # While a guest moves, its stored pins may be the other host's.
        if guest.numa_cells and not guests.in_flux(guest):
            for taken in guests.cpus_taken(guest, host):
                holders.setdefault(taken, []).append(guest)
    return holders


def _pinning(
    holders: dict[int, list[model.Guest]], cpus: frozenset[int]
) -> list[model.Guest]:
    found = {guest.uuid: guest for taken in cpus for guest in holders[taken]}
    return [found[uuid] for uuid in sorted(found)]
