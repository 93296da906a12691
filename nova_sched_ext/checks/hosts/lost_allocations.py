"""How to give a guest back the allocation that it has lost."""

from collections.abc import Mapping
import dataclasses
import shlex

import os_resource_classes as orc

from nova_sched_ext.checks import base
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_allocations
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.evaluator.to_nova import flavors

_HEAL_ALLOCATIONS = (
    'Run "nova-manage placement heal_allocations --instance UUID", then '
    '"nova-sched-ext heal --apply".'
)
_BY_HAND = (
    'Nova cannot heal this allocation. Write it with the command that '
    '"nova-sched-ext audit" prints.'
)
_ADD_DEVICES = (
    ' Add "--allocation rp=PROVIDER,CLASS=AMOUNT" for each device that the '
    'server uses, or else shelve and unshelve it.'
)


def with_remedy(
    finding: base.Finding,
    cloud: index.Index,
    guest: model.Guest,
    host: model.Host,
    cpus: Mapping[str, int],
) -> base.Finding:
    """The finding, with the way to create the guest's allocation.

    :param cpus: the VCPU and PCPU that the guest should hold.
    """
    asked = flavors.resources(guest)
    root = cloud.providers.get(host.uuid)
    offered = root.inventories if root else {}
    has_profile = guest.accelerated_ports or bool(
        guest.flavor.extra_specs.get('accel:device_profile')
    )
    # heal_allocations puts all that the flavor asks for, PCPU included, on
    # the root provider. It skips a guest that holds anything at all.
    if not (has_profile or guest.allocations or orc.VGPU in asked) and (
        asked.keys() <= offered.keys()
        and (orc.PCPU in offered or not guests.is_pinned(guest))
    ):
        return dataclasses.replace(finding, remedy=_HEAL_ALLOCATIONS)

    allocations = {
        uuid: dict(amounts)
        for uuid, amounts in guest.allocations.items()
        if uuid in cloud.providers and cloud.providers[uuid].root == host.uuid
    }
    holds_devices = bool(allocations)
    allocations[host.uuid] = dict(cpus)
    pools = [p for p in cloud.serving(host.uuid) if p in cloud.sharing]
    unplaced = False
    for name, amount in asked.items():
        is_held = any(name in amounts for amounts in allocations.values())
        if is_held or name in cpu_allocations.CPU_CLASSES:
            continue
        if name in offered:
            allocations[host.uuid][name] = amount
        elif pool := next((p for p in pools if name in p.inventories), None):
            allocations.setdefault(pool.uuid, {})[name] = amount
        else:
            unplaced = True
    lacks_devices = unplaced or (has_profile and not holds_devices)
    return dataclasses.replace(
        finding,
        remedy=_BY_HAND + (_ADD_DEVICES if lacks_devices else ''),
        facts={**finding.facts, 'commands': [command(guest, allocations)]},
    )


def command(guest: model.Guest, allocations: model.Allocations) -> str:
    """The command line that replaces all of a guest's allocations."""
    words = [
        *('openstack', '--os-placement-api-version', '1.28'),
        *('resource', 'provider', 'allocation', 'set', guest.uuid),
        f'--project-id={guest.project_id}',
        f'--user-id={guest.user_id}',
    ]
    for uuid, amounts in allocations.items():
        pairs = (f'{name}={amount}' for name, amount in amounts.items())
        words += ['--allocation', ','.join((f'rp={uuid}', *pairs))]
    return shlex.join(words)
