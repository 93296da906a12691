"""Placement's books: more in use than there is, and leaks."""

from collections.abc import Iterator
import dataclasses
import shlex

from nova_sched_ext.checks import base
from nova_sched_ext.checks.hosts import problems
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import charges
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.policy import overcommit

_Hosts = dict[str, model.Host]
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
            yield from _ownerless(cloud, hosts)
            for guest in cloud.cloud.guests:
                yield from _left_behind(cloud, guest, hosts)


def _over_capacity(
    cloud: index.Index, hosts: _Hosts
) -> Iterator[base.Finding]:
    for provider in cloud.providers.values():
        host = hosts.get(provider.uuid)
        # Ironic reserves the whole of a node that is in use.
        if host and host.hypervisor_type == 'ironic':
            continue
        problem, subject = problems.OVER_CAPACITY, provider.name
        if host and host.uuid == provider.uuid:
            subject = host.name
        else:
            problem = dataclasses.replace(problem, kind='provider')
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


def _ownerless(cloud: index.Index, hosts: _Hosts) -> Iterator[base.Finding]:
    for consumer, allocations in cloud.cloud.other_allocations.items():
        # What is held outside the computes is another service's affair.
        if held := {p: n for p, n in allocations.items() if p in hosts}:
            yield problems.LEAKED_ALLOCATION.at(
                consumer,
                'It is neither a server nor a move in progress, yet it holds '
                f'{_describe(cloud, held)}.',
                hosts=sorted({hosts[provider].name for provider in held}),
                commands=[
                    f'{_CLIENT} allocation delete {shlex.quote(consumer)}'
                ],
            )


def _left_behind(
    cloud: index.Index, guest: model.Guest, hosts: _Hosts
) -> Iterator[base.Finding]:
    home = cloud.host_of(guest)
    if guests.why_busy(guest) or (guest.host and not home):
        return
    held = {
        provider: amounts
        for provider, amounts in guest.allocations.items()
        # A host that was evacuated releases its share when it comes back.
        if (host := hosts.get(provider))
        and host.up
        and not (home and home.uuid == host.uuid)
    }
    if not held:
        return
    where = f'on {home.name}' if home else 'on no host'
    words = ['allocation', 'unset', guest.uuid]
    words += [f'--provider={provider}' for provider in sorted(held)]
    yield dataclasses.replace(problems.LEAKED_ALLOCATION, kind='server').at(
        guest.uuid,
        f'It is {where}, yet it holds {_describe(cloud, held)}.',
        hosts=sorted({hosts[provider].name for provider in held}),
        commands=[f'{_CLIENT} {shlex.join(words)}'],
    )


def _describe(cloud: index.Index, held: model.Allocations) -> str:
    return ' and '.join(
        f'{charges.describe(dict(sorted(amounts.items())))} on '
        f'{cloud.providers[provider].name}'
        for provider, amounts in sorted(held.items())
    )
