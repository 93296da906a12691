"""What a run left behind: the hosts' loads, and what the checks find."""

import collections
from collections.abc import Iterator, Sequence, Set
import dataclasses
import logging
from typing import Any

from nova_sched_ext.checks import base
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_allocations
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.simulator import results

LOG = logging.getLogger(__name__)

MDEV_CLASS_SHARED = 'mdev-class-shared'

#: The checks that judge where a guest is, and what it holds.
_CHECKS = ('cpus', 'owners', 'smt', 'spread')
_SERVICES = {'OWNER_NOVA': "nova's", 'OWNER_CYBORG': "Cyborg's"}


def loads(cloud: index.Index) -> Iterator[results.HostLoad]:
    for host in cloud.cloud.hosts:
        used, capacity = collections.Counter[str](), collections.Counter[str]()
        for provider in cloud.trees.get(host.uuid, ()):
            for name, inventory in provider.inventories.items():
                used[name] += cloud.usage[provider.uuid, name]
                capacity[name] += index.capacity(inventory)
        yield results.HostLoad(
            host.name,
            host.node,
            len(cloud.guests_on(host)),
            {name: results.Pool(used[name], capacity[name]) for name in used},
        )


def problems(cloud: index.Index, placed: Set[str]) -> list[results.Problem]:
    """The findings that these guests have a part in."""
    new = collections.defaultdict[Any, list[model.Guest]](list)
    for guest, host in cloud.placed:
        if guest.uuid in placed:
            new['server', guest.uuid].append(guest)
            new['host', host.name].append(guest)
            new['group', guest.group].append(guest)
    # Leave out the other groups, for which the checks would plan moves.
    groups = [g for g in cloud.cloud.groups if ('group', g.uuid) in new]
    judged = dataclasses.replace(cloud.cloud, groups=tuple(groups))
    names = collections.defaultdict(list)
    for finding in _findings(judged, _CHECKS) if new else ():
        for guest in new.get((finding.kind, finding.subject), ()):
            place = finding.name if finding.kind == 'group' else guest.host
            for message in _in_brief(cloud, finding, guest):
                names[finding.code, place or '', message].append(guest.name)
    return [
        results.Problem(*problem, tuple(sorted(involved)))
        for problem, involved in sorted(names.items())
    ]


def failing_spawns(
    cloud: model.Cloud, guest: model.Guest
) -> dict[str, results.Stop]:
    """The hosts, by name, that take the guest but cannot start it."""
    classes = _profile_classes(cloud, guest)
    return {
        found.subject: results.Stop('spawn', found.code, found.facts)
        for found in (_findings(cloud, ['owners']) if classes else ())
        if found.code == MDEV_CLASS_SHARED
        and found.facts['resource_class'] in classes
    }


def _findings(
    cloud: model.Cloud, checks: Sequence[str]
) -> Iterator[base.Finding]:
    for result in runner.run(cloud, checks):
        for finding in result.findings:
            if finding.code in runner.ERROR_CODES:
                LOG.warning('%s: %s', result.title, finding.message)
            yield finding


def _in_brief(
    cloud: index.Index, finding: base.Finding, guest: model.Guest
) -> Iterator[str]:
    """What a finding says of one guest, if it concerns that guest.

    The text names the flavor and not the guest, so that guests with the same
    problem share one line of the output.
    """
    facts: Any = finding.facts
    flavor = guest.flavor.name
    match finding.code:
        case 'pinned-floating-conflict':
            host = cloud.host_of(guest)
            present = cloud.guests_on(host) if host else ()
            vcpus = sum(map(guests.floating_vcpus, present))
            yield f'{vcpus} floating vCPUs run on pinned CPUs {facts["cpus"]}'
        case 'pinned-holds-vcpu' | 'cpus-undercounted':
            yield (
                f'{flavor} holds {cpu_allocations.describe(facts["held"])} '
                f'but takes {cpu_allocations.describe(facts["due"])}'
            )
        case 'smt-forbidden':
            yield f'{flavor} forbids SMT, and the host has it'
        case 'smt-required':
            yield f'{flavor} requires SMT, and the host lacks it'
        case 'wrong-owner':
            yield (
                f'{flavor} took {_SERVICES[facts["owner"]]} '
                f'{facts["resource_class"]}, which it cannot use'
            )
        case 'mdev-class-shared':
            name = facts['resource_class']
            if name in _profile_classes(cloud.cloud, guest):
                yield (
                    f"{flavor} would fail to spawn: nova's devices and "
                    f"Cyborg's both use {name}"
                )
        case 'overcommit-limit':
            host = cloud.host_of(guest)
            held = guest.allocations.get(host.uuid, {}) if host else {}
            if facts['resource'] in held:
                yield (
                    f'{facts["used"]} {facts["resource"]} in use; its '
                    f"aggregate's ratio allows {facts['limit']}"
                )
        case 'group-over-cap':
            yield from facts['breaches']


def _profile_classes(cloud: model.Cloud, guest: model.Guest) -> set[str]:
    """The resource classes that a guest asks of Cyborg."""
    profile = guest.flavor.extra_specs.get(scenario.DEVICE_PROFILE, '')
    return {
        name
        for group in cloud.device_profiles.get(profile, ())
        for name, _ in guests.requested(group, 'resources')
    }
