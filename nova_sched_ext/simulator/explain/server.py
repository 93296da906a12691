"""Works out a server's last request, so that it can be made again."""

import collections
import dataclasses
import logging

from nova_sched_ext import errors
from nova_sched_ext import reasons
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.simulator import results

LOG = logging.getLogger(__name__)

_FOR_A_NAMED_HOST = reasons.REQUESTED_HOST_FULL, reasons.REQUESTED_HOST_REFUSED
_ACTIONS = {names.record: names.action for names in plan.KINDS.values()}


def describe(cloud: model.Cloud, asked: scenario.Change) -> results.Server:
    (guest,) = (g for g in cloud.guests if g.uuid in asked.guest_uuids)
    group = None
    for known in cloud.groups:
        if known.uuid == guest.group:
            members = collections.Counter(
                host.name
                for member, host in index.Index(cloud).placed
                if member.group == known.uuid
            )
            group = results.Group(
                known.uuid,
                known.name,
                known.policy,
                dict(sorted(members.items())),
            )
    return results.Server(
        uuid=guest.uuid,
        name=guest.name,
        project=guest.project_id,
        vm_state=guest.vm_state,
        host=guest.host,
        zone=guest.zone,
        fault=guest.fault,
        group=group,
    )


def lacks_request(
    cloud: index.Index, guest: model.Guest, to: model.Host | None
) -> bool:
    """Whether a part of a server's boot request cannot be read any more."""
    fault = guest.fault.message if guest.fault else ''
    named_a_host = any(f'[{code}]' in fault for code in _FOR_A_NAMED_HOST)
    if named_a_host and not (to or guest.forced_host or guest.forced_node):
        LOG.warning(
            'Its boot named a host, and nova does not store which. Give that '
            'host as --host.'
        )
        return True
    return guest.volume_backed and unjudged.lacks_image(cloud, guest)


def rewound(
    cloud: model.Cloud, asked: scenario.Change
) -> tuple[model.Cloud, model.Guest, str]:
    """The cloud as it was before a guest's last request, and that request."""
    (guest,) = (g for g in cloud.guests if g.uuid in asked.guest_uuids)
    others = [g for g in cloud.guests if g is not guest]
    host = index.Index(cloud).host_of(guest)
    if not guest.host or guest.vm_state in ('building', 'shelved_offloaded'):
        # Nova drops a forced host when it unshelves, as for any other move.
        if guest.vm_state == 'shelved_offloaded':
            guest = dataclasses.replace(
                guest, forced_host=None, forced_node=None
            )
        guest = dataclasses.replace(
            guest,
            flavor=asked.flavor or guest.flavor,
            host=None,
            node=None,
            vm_state='building',
            task_state=None,
            numa_cells=(),
            allocations={},
            migration=None,
        )
        return dataclasses.replace(cloud, guests=tuple(others)), guest, 'boot'
    if host is None:
        raise errors.Error(f'The host {guest.host} is not in the cloud.')
    action = 'live-migrate' if guest.vm_state == 'paused' else 'migrate'
    if not host.up:
        action = 'evacuate'
    if move := guest.migration:
        # A migration record without a task state is left from an old move.
        if guest.task_state:
            action = _ACTIONS.get(move.kind, action)
        roots = {provider.uuid: provider.root for provider in cloud.providers}
        held = {**guest.allocations, **move.allocations}
        at_home = move.allocations if host.uuid in move.allocations else held
        elsewhere = {each.uuid for each in cloud.hosts} - {host.uuid}
        guest = dataclasses.replace(
            guest,
            task_state=None,
            migration=None,
            allocations={
                uuid: amounts
                for uuid, amounts in at_home.items()
                if roots.get(uuid) not in elsewhere
            },
        )
    cloud = dataclasses.replace(cloud, guests=(*others, guest))
    return cloud, guest, 'resize' if asked.flavor else action
