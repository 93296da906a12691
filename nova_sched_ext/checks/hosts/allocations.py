"""Providers that are over their capacity, and leaked allocations."""

from collections.abc import Iterator, Mapping
import shlex

import os_resource_classes as orc
import os_traits

from nova_sched_ext.checks import base
from nova_sched_ext.checks.hosts import lost_allocations
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_allocations
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import nova_release
from nova_sched_ext.evaluator.to_nova import flavors
from nova_sched_ext.policy import overcommit

OVER_CAPACITY = base.Problem(
    'over-capacity',
    base.WARNING,
    'host',
    'Release any leaked allocation. Then raise the allocation ratio again, '
    'or move guests away with "nova-sched-ext plan mend".',
)
_RAISE_THE_RATIO = (
    'Release any leaked allocation. Then raise the allocation ratio until '
    'the guests fit. Placement before release 14 lets none of them move away '
    'until they do.'
)
LEAKED_ALLOCATION = base.Problem(
    'leaked-allocation',
    base.WARNING,
    'consumer',
    'Unless another service, such as Zun, made the allocation, release it '
    'with the command that "nova-sched-ext audit" prints.',
)

_Hosts = dict[str, model.Host]
_SERVER_LEAK = LEAKED_ALLOCATION.but(kind='server')
_GONE = ('shelved_offloaded', 'deleted')
_CLIENT = 'openstack --os-placement-api-version 1.28 resource provider'


class AllocationCheck(base.Check):
    title = 'Allocations'

    def cannot_run_without(self, cloud: index.Index) -> tuple[str, ...]:
        return ()

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        by_uuid = {host.uuid: host for host in cloud.hosts}
        hosts = {
            provider.uuid: by_uuid[provider.root]
            for provider in cloud.providers.values()
            if provider.root in by_uuid
        }
        yield from _over_capacity(cloud, hosts)
        # The guests of a cell that is down would all look like leaks.
        if not cloud.lacks('api-database', 'cell', 'placement'):
            places = _places(cloud, hosts)
            yield from _ownerless(cloud, places)
            for guest in cloud.cloud.guests:
                if not guests.why_busy(guest):
                    yield from _left_behind(cloud, guest, hosts, places)
                    yield from _oversized(cloud, guest)


def _over_capacity(
    cloud: index.Index, hosts: _Hosts
) -> Iterator[base.Finding]:
    over_capacity = OVER_CAPACITY
    if nova_release.holds_guests_over_capacity(nova_release.of(cloud)):
        over_capacity = over_capacity.but(remedy=_RAISE_THE_RATIO)
    for provider in cloud.providers.values():
        host = hosts.get(provider.uuid)
        # Ironic reserves the whole of a node that is in use.
        if host and host.is_bare_metal:
            continue
        problem, subject = over_capacity, provider.name
        if host and host.uuid == provider.uuid:
            subject = host.name
        else:
            problem = problem.but(kind='provider')
        for name, inventory in sorted(provider.inventories.items()):
            used = cloud.usage[provider.uuid, name]
            capacity = index.capacity(inventory)
            if overcommit.judge_capacity(
                name, used=used, wanted=0, capacity=capacity
            ):
                yield problem.at(
                    subject,
                    f'It has {used} {name} in use, and room for {capacity} '
                    f'({inventory.total} less {inventory.reserved} reserved, '
                    f'at a ratio of {inventory.allocation_ratio:g}). '
                    'Placement refuses every claim that adds to it.',
                    resource_class=name,
                    used=used,
                    capacity=capacity,
                )


def _places(cloud: index.Index, hosts: _Hosts) -> dict[str, str]:
    """The providers that serve guests, each with its host's or root's name.

    Allocations on any other provider belong to another service.
    """
    places = {uuid: host.name for uuid, host in hosts.items()}
    for uuid, tree in cloud.trees.items():
        root = cloud.providers.get(uuid)
        if not root or uuid in hosts:
            continue
        # A compute that was deleted leaves its providers behind.
        if (
            os_traits.COMPUTE_NODE in root.traits
            or orc.MEMORY_MB in root.inventories
            or (root in cloud.sharing and orc.DISK_GB in root.inventories)
        ):
            places.update((provider.uuid, root.name) for provider in tree)
    return places


def _ownerless(
    cloud: index.Index, places: dict[str, str]
) -> Iterator[base.Finding]:
    for consumer, allocations in cloud.cloud.other_allocations.items():
        if held := {p: n for p, n in allocations.items() if p in places}:
            yield LEAKED_ALLOCATION.at(
                consumer,
                'It is neither a server nor a move in progress, yet it holds '
                f'{_describe(cloud, held)}.',
                hosts=sorted({places[provider] for provider in held}),
                commands=[
                    f'{_CLIENT} allocation delete {shlex.quote(consumer)}'
                ],
            )


def _left_behind(
    cloud: index.Index,
    guest: model.Guest,
    hosts: _Hosts,
    places: dict[str, str],
) -> Iterator[base.Finding]:
    home = cloud.host_of(guest)
    if guest.host and not (home or guest.vm_state in _GONE):
        return

    def is_left(provider: str) -> bool:
        if host := hosts.get(provider):
            # Ironic's services hand nodes over to each other.
            if host.is_bare_metal and host.node == guest.node:
                return False
            # A host that was evacuated frees its allocation when it is back.
            return host.up and host is not home
        if provider not in places or not home:
            return provider in places
        # The provider has no host. If the guest holds nothing on its own host,
        # this is its only allocation, and must not be released.
        is_pool = cloud.providers[provider] in cloud.sharing
        return home.uuid in guest.allocations and not is_pool

    held = {p: n for p, n in guest.allocations.items() if is_left(p)}
    if not held:
        return
    where = f'on {home.name}' if home else 'on no host'
    words = ['allocation', 'unset', guest.uuid]
    words += [f'--provider={provider}' for provider in sorted(held)]
    yield _SERVER_LEAK.at(
        guest.uuid,
        f'It is {where}, yet it holds {_describe(cloud, held)}.',
        hosts=sorted({places[provider] for provider in held}),
        commands=[f'{_CLIENT} {shlex.join(words)}'],
    )


def _oversized(
    cloud: index.Index, guest: model.Guest
) -> Iterator[base.Finding]:
    """A resize that failed may leave the larger flavor's amounts behind."""
    home = cloud.host_of(guest)
    held = guest.allocations.get(home.uuid, {}) if home else {}
    memory_mb = held.get(orc.MEMORY_MB, 0)
    if not home or memory_mb <= guest.flavor.memory_mb:
        return
    due = flavors.resources(guest)
    if memory_mb <= due.get(orc.MEMORY_MB, memory_mb):
        return
    # A pinned guest may take more CPUs than its flavor has.
    taken = len(guests.cpus_taken(guest, home)) + guests.floating_vcpus(guest)
    due[orc.VCPU] = due[orc.PCPU] = max(taken, due.get(orc.VCPU, 0))
    right = {name: min(n, due.get(name, n)) for name, n in held.items()}
    serving = {provider.uuid for provider in cloud.serving(home.uuid)}
    kept = {p: n for p, n in guest.allocations.items() if p in serving}
    yield _SERVER_LEAK.at(
        guest.uuid,
        f'It holds {_describe(cloud, {home.uuid: held})}, and needs only '
        f'{_amounts(right)}.',
        hosts=[home.name],
        commands=[lost_allocations.command(guest, {**kept, home.uuid: right})],
    )


def _describe(cloud: index.Index, held: model.Allocations) -> str:
    return ' and '.join(
        f'{_amounts(held[uuid])} on {cloud.providers[uuid].name}'
        for uuid in sorted(held)
    )


def _amounts(amounts: Mapping[str, int]) -> str:
    return cpu_allocations.describe(dict(sorted(amounts.items())))
