"""Hosts on which nova and Placement disagree, and undeclared disk pools."""

import collections
from collections.abc import Iterator
import itertools
import shlex

import os_traits

from nova_sched_ext.checks import base
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import storage

OLD_UUID = base.Problem(
    'provider-has-old-uuid',
    base.FAILURE,
    'host',
    'Disable the host, since it will look empty for a while, and rename the '
    'old providers with the commands that "nova-sched-ext audit" prints. '
    'nova-compute then creates new ones within minutes. Audit again for the '
    "commands that move the guests' allocations, and enable the host.",
)
PROVIDER_MISSING = base.Problem(
    'provider-missing',
    base.WARNING,
    'host',
    "Restart the host's nova-compute, which creates the provider or logs why "
    'it cannot.',
)
PROVIDER_WITHOUT_HOST = base.Problem(
    'provider-without-host',
    base.WARNING,
    'provider',
    'If the host exists, run "nova-manage cell_v2 discover_hosts '
    '--by-service". Otherwise release any allocation on the provider, and '
    'delete it with the commands that "nova-sched-ext audit" prints.',
)
NOT_MAPPED = base.Problem(
    'host-not-mapped',
    base.FAILURE,
    'host',
    'Run "nova-manage cell_v2 discover_hosts --by-service".',
)
NOT_MIRRORED = base.Problem(
    'aggregate-not-mirrored',
    base.WARNING,
    'aggregate',
    'Run "nova-manage placement sync_aggregates".',
)
POOL_UNDECLARED = base.Problem(
    'disk-pool-undeclared',
    base.WARNING,
    'host',
    'If the hosts do share their disks, say so with the command that '
    '"nova-sched-ext audit" prints. Otherwise accept this finding.',
)
_LEAVE_AGGREGATE = (
    'If the hosts belong in the aggregate, add them in nova. Otherwise list '
    'each provider\'s aggregates with "openstack resource provider aggregate '
    'list", and give it only the others with "aggregate set".'
)
_CLIENT = 'openstack', 'resource', 'provider'


class ProviderCheck(base.Check):
    title = 'Providers'

    def cannot_run_without(self, cloud: index.Index) -> tuple[str, ...]:
        return ()

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        if cloud.lacks('api-database', 'placement'):
            return
        for name in cloud.cloud.unmapped_hosts:
            yield NOT_MAPPED.at(
                name,
                'It is mapped to no cell, so each boot that the scheduler '
                'sends there fails.',
            )
        yield from _unmatched(cloud)
        yield from _unmirrored(cloud)
        for pool in storage.suspected_pools(cloud):
            yield POOL_UNDECLARED.at(
                pool.hosts[0],
                pool.sentence,
                hosts=list(pool.hosts),
                commands=[pool.command],
            )


def _unmatched(cloud: index.Index) -> Iterator[base.Finding]:
    """A compute node and its root provider must have the same UUID."""
    hostless = {
        provider.name: provider
        for provider in cloud.providers.values()
        if not provider.parent and provider.uuid not in cloud.host_names
    }
    for host in cloud.hosts:
        if host.uuid in cloud.providers:
            continue
        if old := hostless.pop(host.node, None):
            yield OLD_UUID.at(
                host.name,
                f'Its compute node has the UUID {host.uuid}, and Placement '
                f'has a provider of its name under {old.uuid}. So '
                'nova-compute cannot report, and the host takes no guests.',
                uuid=host.uuid,
                old_uuid=old.uuid,
                commands=[_renaming(p) for p in cloud.trees[old.uuid]],
            )
        else:
            yield PROVIDER_MISSING.at(
                host.name,
                f'Placement has no provider for its compute node {host.node}, '
                'so it takes no guests.',
                uuid=host.uuid,
            )
    # The providers of a cell that is down would all seem to have no host.
    for root in () if cloud.lacks('cell') else hostless.values():
        if os_traits.COMPUTE_NODE in root.traits:
            yield PROVIDER_WITHOUT_HOST.at(
                root.name,
                'Nova lists no compute node for it. The host was deleted, or '
                'is mapped to no cell.',
                uuid=root.uuid,
                commands=list(_deleting(cloud, root)),
            )


def _renaming(provider: model.Provider) -> str:
    # Names are unique in Placement, and the new provider needs this one.
    name = f'--name=old-{provider.uuid}'
    return shlex.join((*_CLIENT, 'set', name, provider.uuid))


def _deleting(cloud: index.Index, provider: model.Provider) -> Iterator[str]:
    """Placement deletes a provider only after its children."""
    for child in cloud.trees[provider.root]:
        if child.parent == provider.uuid:
            yield from _deleting(cloud, child)
    yield shlex.join((*_CLIENT, 'delete', provider.uuid))


def _unmirrored(cloud: index.Index) -> Iterator[base.Finding]:
    in_nova = collections.defaultdict(set)
    for aggregate in cloud.cloud.aggregates:
        for name in aggregate.hosts:
            in_nova[name].add(aggregate.uuid)
    only_in = collections.defaultdict(list)
    # Nova finds a provider by its host's name, so it mirrors no Ironic node.
    for host in cloud.hypervisors:
        if root := cloud.providers.get(host.uuid):
            for uuid in in_nova[host.name] - root.aggregates:
                only_in[uuid, 'nova'].append(host.name)
            for uuid in root.aggregates - in_nova[host.name]:
                only_in[uuid, 'Placement'].append(host.name)
    for aggregate, service in itertools.product(
        cloud.cloud.aggregates, ('nova', 'Placement')
    ):
        if hosts := only_in.get((aggregate.uuid, service)):
            problem = NOT_MIRRORED
            # sync_aggregates only ever adds a provider to an aggregate.
            if service != 'nova':
                problem = problem.but(remedy=_LEAVE_AGGREGATE)
            yield problem.at(
                aggregate.name,
                f'It has {base.first_few(hosts)} only in {service}. Zones and '
                "the isolation of tenants and traits go by Placement's copy.",
                hosts=hosts,
                only_in=service.lower(),
            )
