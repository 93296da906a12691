"""Hosts that max_placement_results hides from the scheduler."""

import collections
from collections.abc import Iterator, Mapping

import os_resource_classes as orc
import os_traits

from nova_sched_ext.checks import base
from nova_sched_ext.checks.flavors import emptied
from nova_sched_ext.cloud import index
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
_OR_BREADTH_FIRST = (
    f'Raise [scheduler] {_OPTION}, or set [placement] '
    'allocation_candidates_generation_strategy = breadth-first in '
    'placement.conf and accept this finding.'
)
_EFFECT = 'so it spreads badly and may refuse a guest that fits.'


def findings(cloud: index.Index) -> Iterator[base.Finding]:
    limit = cloud.option('scheduler', _OPTION, 1000, int)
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
    resource_class, count = (offers.most_common(1) or [('', 0)])[0]
    if count > limit:
        yield PLACEMENT_LIMIT.at(
            _OPTION,
            f'It is {limit}, and {count} providers offer {resource_class}. '
            f'The scheduler sees only {limit} of them, {_EFFECT}',
            limit=limit,
            candidates=count,
        )
    elif found := _too_many_choices(cloud, limit):
        flavor, count = found
        yield PLACEMENT_LIMIT.but(remedy=_OR_BREADTH_FIRST).at(
            _OPTION,
            f'It is {limit}, and empty hosts have at least {count} ways to '
            f'give {flavor} its devices. The scheduler may see only the first '
            f'hosts, {_EFFECT}',
            limit=limit,
            candidates=count,
            flavor=flavor,
        )


def _is_enabled(cloud: index.Index, root: str) -> bool:
    disabled = os_traits.COMPUTE_STATUS_DISABLED
    return (
        root in cloud.providers
        and disabled not in cloud.providers[root].traits
    )


def _asks_for_devices(cloud: index.Index, specs: Mapping[str, str]) -> bool:
    classes = [name for name, _ in guests.requested(specs, 'resources')]
    pci = 'pci_passthrough:alias' in specs
    return (
        'accel:device_profile' in specs
        or (pci and cloud.enabled('filter_scheduler', 'pci_in_placement'))
        or any(map(ownership.is_device_class, classes))
    )


def _too_many_choices(
    cloud: index.Index, limit: int
) -> tuple[str, int] | None:
    """A flavor's name, and in how many ways hosts can give it its devices."""
    flavors = [
        f
        for f in cloud.cloud.flavors
        if _asks_for_devices(cloud, f.extra_specs)
    ]
    if not flavors or all(len(tree) < 3 for tree in cloud.trees.values()):
        return None
    alike = {
        hosts[0].uuid: sum(_is_enabled(cloud, host.uuid) for host in hosts)
        for hosts in emptied.kinds(cloud)
    }
    with evaluator.opened(emptied.of(cloud)) as asking:
        for flavor in flavors:
            for generator in asking.ask(
                emptied.guest(flavor)
            ).shape.generators:
                hosts = count = 0
                for uuid, host in asking.state.nodes.items():
                    if offered := len(generator.candidates(host)):
                        hosts += alike[uuid]
                        count += alike[uuid] * offered
                if hosts > 1 and count > limit:
                    return flavor.name, count
    return None
