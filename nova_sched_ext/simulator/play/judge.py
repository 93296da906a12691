"""What a run left behind, judged as ``audit`` would judge it."""

import collections
from collections.abc import Iterable, Iterator, Set

from nova_sched_ext import reasons
from nova_sched_ext.checks import moves
from nova_sched_ext.checks import problems as findings
from nova_sched_ext.checks.hosts import cpus
from nova_sched_ext.checks.hosts import owners
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import charges
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import threads
from nova_sched_ext.policy import overcommit
from nova_sched_ext.simulator import results

_SERVICES = {'OWNER_NOVA': "nova's", 'OWNER_CYBORG': "Cyborg's"}

#: The code, the place, the message and one guest.
_Fault = tuple[str, str, str, model.Guest]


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
    """The broken rules that these guests have a part in."""
    new = [(g, host) for g, host in cloud.placed if g.uuid in placed]
    by_guest = {guest.uuid: (guest, host) for guest, host in new}
    grouped = collections.defaultdict(list)
    for *problem, guest in (
        *_shared_cpus(cloud, by_guest),
        *_wrong_devices(cloud, by_guest),
        *(fault for member in new for fault in _of_guest(cloud, *member)),
        *_broken_groups(cloud, new),
    ):
        grouped[tuple(problem)].append(guest.name)
    return [
        results.Problem(code, where, message, tuple(sorted(names)))
        for (code, where, message), names in sorted(grouped.items())
    ]


def _shared_cpus(
    cloud: index.Index, new: dict[str, moves.Member]
) -> Iterator[_Fault]:
    by_host = collections.defaultdict(list)
    for guest, host in new.values():
        by_host[host.name].append((guest, host))
    for found in cpus.CPUCheck().run(cloud):
        members = by_host.get(found.subject)
        if found.code == reasons.PINNED_FLOATING_CONFLICT and members:
            present = cloud.guests_on(members[0][1])
            floating = sum(map(guests.floating_vcpus, present))
            message = (
                f'{floating} floating vCPUs run on pinned CPUs '
                f'{found.facts["cpus"]}'
            )
            for guest, _ in members:
                yield found.code, found.subject, message, guest


def _wrong_devices(
    cloud: index.Index, new: dict[str, moves.Member]
) -> Iterator[_Fault]:
    for found in owners.OwnerCheck().run(cloud):
        if found.code == reasons.WRONG_OWNER and found.subject in new:
            guest, host = new[found.subject]
            message = (
                f'{guest.flavor.name} took '
                f'{_SERVICES[str(found.facts["owner"])]} '
                f'{found.facts["resource_class"]}, which it cannot use'
            )
            yield found.code, host.name, message, guest


def _of_guest(
    cloud: index.Index, guest: model.Guest, host: model.Host
) -> Iterator[_Fault]:
    flavor = guest.flavor.name
    charge = charges.judge(cloud, guest, host)
    for fault in charge.faults:
        message = (
            f'{flavor} holds {charges.describe(charge.held)} but takes '
            f'{charges.describe(charge.due)}'
        )
        yield fault.code, host.name, message, guest
    if refusal := threads.judge_guest(cloud, guest, host):
        message = (
            f'{flavor} forbids SMT, and the host has it'
            if refusal.code == reasons.SMT_FORBIDDEN
            else f'{flavor} requires SMT, and the host lacks it'
        )
        yield refusal.code, host.name, message, guest
    held = guest.allocations.get(host.uuid, {})
    for name, ratio in cloud.ratios_of(host).items():
        inventory = cloud.inventory(host.uuid, name)
        if not inventory or name not in held:
            continue
        if refusal := overcommit.judge_ratio(
            name,
            used=cloud.usage[host.uuid, name],
            wanted=0,
            usable=inventory.total - inventory.reserved,
            ratio=ratio,
        ):
            message = (
                f"{refusal.facts['used']} {name} in use; its aggregate's "
                f'ratio allows {refusal.facts["limit"]}'
            )
            yield refusal.code, host.name, message, guest


def _broken_groups(
    cloud: index.Index, new: Iterable[moves.Member]
) -> Iterator[_Fault]:
    members = collections.defaultdict(list)
    for guest, host in cloud.placed:
        members[guest.group].append((guest, host))
    joined = collections.defaultdict(list)
    for guest, _ in new:
        joined[guest.group].append(guest)
    for group in cloud.cloud.groups:
        if group.uuid in joined:
            layout = moves.Layout(cloud, group, members[group.uuid])
            for breach in layout.breaches():
                for guest in joined[group.uuid]:
                    yield (
                        findings.GROUP_OVER_CAP.code,
                        group.name,
                        breach,
                        guest,
                    )
