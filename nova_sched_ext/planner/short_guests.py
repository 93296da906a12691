"""Guests in short form, put on their hosts as stock nova would have."""

from collections.abc import Callable, Iterator
import dataclasses
from typing import Any

from nova.scheduler import utils as scheduler_utils
import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.cloud.file import mistakes
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.model import Owner
from nova_sched_ext.planner import ledger
from nova_sched_ext.planner import tracker
from nova_sched_ext.planner.to_nova import options
from nova_sched_ext.planner.to_nova import specs
from nova_sched_ext.policy import ownership

#: Who is to serve it, the resource class and the amount.
_Need = tuple[Owner, str, int]


def settle(
    given: scenario.Scenario, progress: Callable[[str, int, int], None]
) -> scenario.Scenario:
    """The scenario with its residents in its cloud. Raises Invalid."""
    if not given.residents:
        return given
    cloud = given.cloud
    hosts = {(host.name, host.node): host for host in cloud.hosts}
    book = ledger.Ledger(cloud)
    total = sum(len(entry.guests) for entry in given.residents)
    guests: list[model.Guest] = []
    with options.applied(cloud):
        for entry in given.residents:
            try:
                for guest in _settle(entry, cloud, hosts, book):
                    guests.append(guest)
                    progress('Placing existing guests', len(guests), total)
            except mistakes.Invalid as error:
                raise error.under(*entry.place) from None
    cloud = dataclasses.replace(
        cloud, hosts=tuple(hosts.values()), guests=(*cloud.guests, *guests)
    )
    return dataclasses.replace(given, cloud=cloud, residents=())


def _settle(
    entry: scenario.Residents,
    cloud: model.Cloud,
    hosts: dict[Any, model.Host],
    book: ledger.Ledger,
) -> Iterator[model.Guest]:
    spec = specs.build(entry.guests[0], cloud.device_profiles)
    needs = {pcpu: list(_needs(spec, pcpu)) for pcpu in (True, False)}
    # Equal hosts fill up equally, and a fit takes milliseconds.
    fits: dict[Any, Any] = {}
    for guest in entry.guests:
        key = guest.host, guest.node
        host = hosts[key]
        has_pcpu = book.inventory(host.uuid, orc.PCPU) is not None
        try:
            allocations = _allocate(needs[has_pcpu], host, book)
            nameless = dataclasses.replace(host, uuid='', name='', node='')
            state = repr(nameless) if host.pci_pools else nameless
            if state not in fits:
                fits[state] = tracker.claim(nameless, guest, spec)
        except tracker.Refused as refused:
            raise mistakes.Invalid(
                f'{guest.name} cannot be on {host.name}: {refused}'
            ) from None
        used, fitted = fits[state]
        hosts[key] = dataclasses.replace(
            used, uuid=host.uuid, name=host.name, node=host.node
        )
        yield dataclasses.replace(
            guest, numa_cells=fitted.numa_cells, allocations=allocations
        )


def _needs(spec: Any, has_pcpu: bool) -> Iterator[_Need]:
    """On a host without PCPU, a pinned guest holds what nova falls back to."""
    request = scheduler_utils.ResourceRequest.from_request_spec(spec, has_pcpu)
    amounts = request.merged_resources()
    for group in spec.requested_resources:
        if group.requester_id.startswith(specs.PROFILE_PREFIX):
            for name, amount in group.resources.items():
                amounts[name] -= amount
                yield Owner.CYBORG, name, amount
    for name, amount in amounts.items():
        if amount:
            yield Owner.NOVA, name, amount


def _allocate(
    needs: list[_Need], host: model.Host, book: ledger.Ledger
) -> model.Allocations:
    allocations: dict[str, dict[str, int]] = {}
    for owner, name, amount in needs:
        for provider in book.serving(host.uuid):
            inventory = provider.inventories.get(name)
            if not inventory:
                continue
            free = index.capacity(inventory) - book.usage[provider.uuid, name]
            rival = provider.parent and devices.owner_of(
                book, provider
            ) is ownership.rival(owner)
            if amount <= free and not rival:
                held = allocations.setdefault(provider.uuid, {})
                held[name] = held.get(name, 0) + amount
                book.add({provider.uuid: {name: amount}})
                break
        else:
            raise tracker.Refused(f'the host has no room for {amount} {name}')
    return allocations
