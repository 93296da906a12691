"""Completes a cloud from the APIs with the hardware of an earlier snapshot.

The snapshot gives each host's NUMA nodes as they would be when empty. What is
used of them is worked out from today's guests, as a compute does. A host for
which that is not certain gets no NUMA nodes, and so is not judged.
"""

import collections
from collections.abc import Mapping, Sequence
import dataclasses
import datetime

import os_resource_classes as orc
import os_traits
from oslo_utils import timeutils

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import wording
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.evaluator import host_usage

_replace = dataclasses.replace
_OPTIONS_KEEP_DAYS = 7


class _Uncertain(Exception):
    """Why a host is not judged, as a phrase that follows its name."""


def check(earlier: model.Cloud) -> None:
    """Raises an Error if the snapshot has no hardware to give."""
    if index.Index(earlier).lacks('host-topology', 'hardware'):
        raise errors.Error(
            'it was itself read through the APIs. Take it on a controller, '
            'without --os-cloud.'
        )


def merged(cloud: model.Cloud, earlier: model.Cloud) -> model.Cloud:
    """:param cloud: as the APIs show it now."""
    then = index.Index(earlier)
    known = {(h.uuid, h.name, h.node): h for h in earlier.hosts}
    old_hosts = {
        host.uuid: old
        for host in cloud.hosts
        if (old := known.get((host.uuid, host.name, host.node)))
    }
    if not old_hosts:
        raise errors.Error(
            "it has none of this cloud's hosts. It is of another cloud or "
            'region, or it was anonymized.'
        )
    old_guests = {guest.uuid: guest for guest in earlier.guests}
    today = {
        guest.uuid: _remembered(guest, old_guests.get(guest.uuid))
        for guest in cloud.guests
    }
    now = index.Index(_replace(cloud, guests=tuple(today.values())))
    cells, unsettled = _cell_names(cloud, old_hosts), _unsettled(now)
    hosts, unjudged = [], collections.defaultdict[str, list[str]](list)
    for host in cloud.hosts:
        old = old_hosts.get(host.uuid)
        host = _replace(host, cell=old.cell if old else cells[host.cell])
        try:
            if not old:
                raise _Uncertain('new')
            # A service's version never falls, so the old one is safe to use.
            host = _replace(host, service_version=old.service_version)
            if _inventories(now, host) != _inventories(then, old):
                raise _Uncertain('inventory changed')
            if host.name in unsettled:
                raise _Uncertain('a guest with NUMA nodes is on its way')
            host, residents = _refilled(now, host, old, old_guests)
            today.update((guest.uuid, guest) for guest in residents)
        except _Uncertain as cause:
            unjudged[str(cause)].append(host.name)
        hosts.append(host)
    recent = _is_recent(earlier, cloud)
    cloud = _replace(
        cloud,
        hosts=tuple(hosts),
        guests=tuple(today.values()),
        disabled_cells=earlier.disabled_cells,
        gaps=_gaps(now, then, unjudged, recent),
    )
    if not recent:
        return cloud
    return _replace(
        cloud,
        options=earlier.options,
        nova_version=earlier.nova_version,
        config_problems=earlier.config_problems,
        hook_mismatches=earlier.hook_mismatches,
    )


def _is_recent(earlier: model.Cloud, cloud: model.Cloud) -> bool:
    """Whether to trust the old nova.conf, since no API shows its changes."""
    if not earlier.read_at:
        return True
    try:
        then = timeutils.parse_isotime(earlier.read_at)
        now = timeutils.utcnow(with_timezone=True)
        if cloud.read_at:
            now = timeutils.parse_isotime(cloud.read_at)
    except ValueError as error:
        raise errors.Error(f'read_at: {error}') from None
    return bool(now - then <= datetime.timedelta(days=_OPTIONS_KEEP_DAYS))


def _remembered(guest: model.Guest, old: model.Guest | None) -> model.Guest:
    """The guest, with what only the earlier snapshot shows of it."""
    if not old:
        return guest
    if guest.ports is None:
        guest = _replace(
            guest,
            accelerated_ports=old.accelerated_ports,
            pci_ports=old.pci_ports,
        )
    if guest.has_shares is None:
        guest = _replace(guest, has_shares=old.has_shares)
    # A rebuild gives a guest another image.
    is_same = guest.volume_backed or guest.image.id == old.image.id
    if is_same and not guest.image.was_read:
        guest = _replace(
            guest,
            image=_replace(old.image, exists=guest.image.exists),
            image_properties=old.image_properties,
        )
    # A cold move gives a guest the CPU model of its new host.
    return _replace(guest, cpu=old.cpu) if guest.host == old.host else guest


def _cell_names(
    cloud: model.Cloud, old_hosts: Mapping[str, model.Host]
) -> dict[str, str]:
    """The real name of each cell that the API reader told apart.

    Where the snapshot does not settle it, new hosts get a cell of their own.
    """
    names = collections.defaultdict[str, set[str]](set)
    for host in cloud.hosts:
        if old := old_hosts.get(host.uuid):
            names[host.cell].add(old.cell)
    return {
        cell: min(names[cell]) if len(names[cell]) == 1 else f'unknown-{cell}'
        for cell in {host.cell for host in cloud.hosts}
    }


def _inventories(cloud: index.Index, host: model.Host) -> object:
    """What shows a change of hardware. Disk does not: Ceph's size varies."""
    threads = os_traits.HW_CPU_HYPERTHREADING in cloud.traits_of(host)
    return threads, {
        (provider.name, name): inventory
        for provider in cloud.trees.get(host.uuid, ())
        for name, inventory in provider.inventories.items()
        if name != orc.DISK_GB
    }


def _unsettled(cloud: index.Index) -> set[str | None]:
    """The hosts on which a guest holds NUMA nodes that the APIs do not show.

    A moving guest has them on two hosts, and the APIs show only one set.
    """
    names: set[str | None] = set()
    for guest in cloud.cloud.guests:
        if guests.in_flux(guest) or guest.vm_state == 'resized':
            held = [p for each in guests.holdings(guest) for p in each]
            move = guest.migration
            # A resize may give a guest NUMA nodes, or take them away.
            if guests.may_have_cells(guest) or move and move.kind == 'resize':
                names.update(map(cloud.host_names.get, held), [guest.host])
    return names


def _refilled(
    cloud: index.Index,
    host: model.Host,
    old: model.Host,
    old_guests: Mapping[str, model.Guest],
) -> tuple[model.Host, list[model.Guest]]:
    """The host with its NUMA nodes, and the guests that are bound to them."""
    filled = _replace(
        host, numa_cells=tuple(map(host_usage.emptied_node, old.numa_cells))
    )
    legacy = not cloud.inventory(host.uuid, orc.PCPU)
    residents = []
    for guest in cloud.guests_on(host):
        if not guest.numa_cells:
            continue
        _check_fits(guest, filled)
        before = old_guests.get(guest.uuid)
        if before and before.host == guest.host and _same_pins(guest, before):
            guest = _replace(guest, numa_cells=before.numa_cells)
        elif legacy and not before and _may_isolate_unseen(guest, filled):
            raise _Uncertain("a guest's thread policy is unknown")
        residents.append(guest)
        filled = host_usage.with_guest(filled, guest)
    _check_emulator_threads(residents)
    for position, guest in enumerate(residents):
        if _lacks_emulator_cpu(guest):
            if legacy:
                # The advice on a legacy host's CPU sets needs the exact CPU.
                raise _Uncertain("an emulator thread's CPU is unknown")
            filled = host_usage.without_guest(filled, guest, ())
            guest = residents[position] = _with_emulator_cpu(guest, filled)
            filled = host_usage.with_guest(filled, guest)
    return _replace(
        host,
        numa_cells=filled.numa_cells,
        pci_pools=old.pci_pools,
        supported_instances=old.supported_instances,
    ), residents


def _check_fits(guest: model.Guest, host: model.Host) -> None:
    """Raises _Uncertain if the host's CPU sets or page sizes have changed.

    That can happen while its inventory stays equal.
    """
    cells = {cell.id: cell for cell in host.numa_cells}
    for part in guest.numa_cells:
        cell = cells.get(part.id)
        if (
            not cell
            or not cell.pcpuset.issuperset(part.pinning.values())
            or part.pagesize_kb not in (None, *(p.size_kb for p in cell.pages))
        ):
            raise _Uncertain('a guest uses CPUs or pages that it did not have')


def _same_pins(guest: model.Guest, before: model.Guest) -> bool:
    shown = tuple(
        _replace(cell, reserved_cpus=frozenset(), thread_policy=None)
        for cell in before.numa_cells
    )
    same_specs = guest.flavor.extra_specs == before.flavor.extra_specs
    return same_specs and guest.numa_cells == shown


def _may_isolate_unseen(guest: model.Guest, host: model.Host) -> bool:
    """Whether its volume's image may keep the siblings of its pins idle."""
    if (
        guest.image.was_read
        or not guest.volume_backed
        or guests.thread_policy(guest)
    ):
        return False
    pins = guests.cpus_taken(guest, host)
    return guests.whole_cores(pins, host) != pins


def _check_emulator_threads(residents: Sequence[model.Guest]) -> None:
    """Raises _Uncertain if a remembered emulator CPU is now pinned."""
    cells = [cell for guest in residents for cell in guest.numa_cells]
    pins = {cpu for cell in cells for cpu in cell.pinning.values()}
    if any(pins & cell.reserved_cpus for cell in cells):
        raise _Uncertain("an emulator thread's CPU is unknown")


def _lacks_emulator_cpu(guest: model.Guest) -> bool:
    policy = guest.flavor.extra_specs.get('hw:emulator_threads_policy')
    return (
        policy == 'isolate'
        and guests.is_pinned(guest)
        and not guest.numa_cells[0].reserved_cpus
    )


def _with_emulator_cpu(guest: model.Guest, host: model.Host) -> model.Guest:
    """The APIs do not say which CPU it is, so take one that costs the most.

    Nova takes it from the guest's first NUMA node. Free CPUs there differ only
    in whether their whole core is free, and no choice leaves fewer such cores.
    """
    first, *others = guest.numa_cells
    (cell,) = (cell for cell in host.numa_cells if cell.id == first.id)
    free = cell.pcpuset - cell.pinned_cpus - guests.cpus_taken(guest, host)
    whole = [min(core) for core in cell.siblings if core and core <= free]
    if not whole and len(free) != 1:
        raise _Uncertain("an emulator thread's CPU is unknown")
    first = _replace(first, reserved_cpus=frozenset({min(whole or free)}))
    return _replace(guest, numa_cells=(first, *others))


def _gaps(
    now: index.Index,
    then: index.Index,
    unjudged: Mapping[str, list[str]],
    with_options: bool,
) -> tuple[model.Gap, ...]:
    filled = (
        ('host-topology', 'options') if with_options else ('host-topology',)
    )
    gaps = [gap for gap in now.cloud.gaps if gap.kind not in filled]
    when = then.cloud.read_at
    taken = 'and nova.conf are those' if with_options else 'is that'
    cause = (
        f"Hosts' hardware {taken} of the snapshot"
        f'{f" of {when}" if when else ""}. Which PCI devices '
        'are free is unknown, so guests that need them are not judged.'
    )
    if not with_options:
        cause += (
            f' The snapshot is over {_OPTIONS_KEEP_DAYS} days old, so its '
            'nova.conf is not used. Take a new one.'
        )
    gaps.append(model.Gap('hardware', 'snapshot', cause))
    if unjudged:
        listed = '; '.join(
            f'{wording.first_few(names)} ({why})'
            for why, names in unjudged.items()
        )
        cause = f'The NUMA nodes of some hosts are not judged: {listed}.'
        gaps.append(model.Gap('host-topology', 'hosts', cause))
    return tuple(gaps)
