"""Hosts that max_placement_results hides from the scheduler."""

import collections
from collections.abc import Iterator

import os_resource_classes as orc
import os_traits

from nova_sched_ext.checks import base
from nova_sched_ext.checks.flavors import aliases
from nova_sched_ext.checks.flavors import emptied
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.policy import ownership

PLACEMENT_LIMIT = base.Problem(
    'placement-limit-hides-hosts',
    base.WARNING,
    'option',
    'Raise [scheduler] max_placement_results to the number of providers or '
    'more. Each request then takes longer.',
)

_OPTION = 'max_placement_results'
_DEFAULT = 1000
_EFFECT = 'so it spreads badly and may refuse a guest that fits.'


def findings(cloud: index.Index) -> Iterator[base.Finding]:
    limit = cloud.option('scheduler', _OPTION, _DEFAULT, int)
    if found := _by_providers(cloud, limit) or _by_choices(cloud, limit):
        yield found


def _is_enabled(cloud: index.Index, root: str) -> bool:
    provider = cloud.providers.get(root)
    return provider is not None and (
        os_traits.COMPUTE_STATUS_DISABLED not in provider.traits
    )


def _by_providers(cloud: index.Index, limit: int) -> base.Finding | None:
    # A host with four GPUs is four candidates for a request with one. No
    # request is for memory or disk alone.
    offers = collections.Counter(
        resource_class
        for root, tree in cloud.trees.items()
        if _is_enabled(cloud, root)
        for provider in tree
        for resource_class in provider.inventories
        if resource_class not in (orc.MEMORY_MB, orc.DISK_GB)
    )
    for resource_class, count in offers.most_common(1):
        if count > limit:
            return PLACEMENT_LIMIT.at(
                _OPTION,
                f'It is {limit}, and {count} providers offer '
                f'{resource_class}. The scheduler sees only {limit} of them, '
                f'{_EFFECT}',
                limit=limit,
                candidates=count,
            )
    return None


def _asks_for_devices(cloud: index.Index, flavor: model.Flavor) -> bool:
    specs = flavor.extra_specs
    return (
        'accel:device_profile' in specs
        or (
            aliases.SPEC in specs
            and cloud.enabled('filter_scheduler', 'pci_in_placement')
        )
        or any(
            ownership.is_device_class(name)
            for name, _ in guests.requested(specs, 'resources')
        )
    )


def _by_choices(cloud: index.Index, limit: int) -> base.Finding | None:
    """Each way to give a flavor a host's devices is a candidate."""
    flavors = [f for f in cloud.cloud.flavors if _asks_for_devices(cloud, f)]
    if not flavors or all(len(tree) < 3 for tree in cloud.trees.values()):
        return None
    alike = {
        hosts[0].uuid: sum(_is_enabled(cloud, host.uuid) for host in hosts)
        for hosts in emptied.kinds(cloud)
    }
    with evaluator.opened(emptied.of(cloud)) as asking:
        for flavor in flavors:
            guest = emptied.guest(flavor)
            for generator in asking.ask(guest).shape.generators:
                hosts = count = 0
                for uuid, host in asking.state.nodes.items():
                    if offered := len(generator.candidates(host)):
                        hosts += alike[uuid]
                        count += alike[uuid] * offered
                if hosts > 1 and count > limit:
                    return _too_many_choices(flavor, limit, count)
    return None


def _too_many_choices(
    flavor: model.Flavor, limit: int, count: int
) -> base.Finding:
    return PLACEMENT_LIMIT.but(
        remedy=f'Raise [scheduler] {_OPTION}, or set [placement] '
        'allocation_candidates_generation_strategy = breadth-first in '
        'placement.conf and accept this finding.',
    ).at(
        _OPTION,
        f'It is {limit}, and empty hosts have at least {count} ways to give '
        f'{flavor.name} its devices. The scheduler may see only the first '
        f'hosts, {_EFFECT}',
        limit=limit,
        candidates=count,
        flavor=flavor.name,
    )
