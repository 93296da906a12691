"""Hosts that are down with guests on them, or that these tools disabled."""

import collections
from collections.abc import Iterator, Sequence
import dataclasses
import shlex

from nova_sched_ext.checks import base
from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model

HOST_DOWN = base.Problem(
    'host-down',
    base.FAILURE,
    'host',
    "Bring the host's nova-compute back. If the host is dead, power it off, "
    'and restart its servers elsewhere with "nova-sched-ext plan evacuate".',
)
HOST_LEFT_DISABLED = base.Problem(
    'host-left-disabled',
    base.WARNING,
    'host',
    'When the work on the host is done, enable it with the command that '
    '"nova-sched-ext audit" prints. If "nova-sched-ext maintain" stopped '
    'there, run it again instead. If the host is to stay off, give it a '
    'reason of your own with --disable --disable-reason.',
)

#: A guest in one of these states needs nothing from its host any more.
_GONE = ('deleted', 'soft-delete', 'shelved_offloaded')
#: Nobody expects a guest in one of these states to be running.
_AT_REST = ('stopped', 'suspended', 'shelved')


class ServiceCheck(base.Check):
    title = 'Services'

    def needs(self, cloud: index.Index) -> tuple[str, ...]:
        return ('cell',)

    def cannot_run_without(self, cloud: index.Index) -> tuple[str, ...]:
        return ()

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        # Ironic nodes share one service, which is reported once.
        services = {host.name: host for host in cloud.hosts}
        on_host = collections.defaultdict[str, list[model.Guest]](list)
        for guest in cloud.cloud.guests:
            if guest.host and guest.vm_state not in _GONE:
                on_host[guest.host].append(guest)
        names = base.Names(cloud)
        for name, guests in on_host.items():
            if name in services and not services[name].up:
                yield _down(name, 'Its nova-compute is down', guests, names)
            elif name not in services and not cloud.lacks('cell'):
                cause = 'Nova has no compute node for it'
                yield _down(name, cause, guests, names)
        for host in services.values():
            if host.disabled and disabling.disabled_by_us(
                host.disabled_reason
            ):
                yield _left_disabled(host)


def _down(
    host: str, cause: str, guests: Sequence[model.Guest], names: base.Names
) -> base.Finding:
    servers = sorted(guest.uuid for guest in guests)
    finding = HOST_DOWN.at(
        host,
        f'{cause}. Servers on it: {len(servers)}, namely '
        f'{names.servers(servers)}.',
        servers=servers,
    )
    if all(guest.vm_state in _AT_REST for guest in guests):
        return dataclasses.replace(finding, severity=base.WARNING)
    return finding


def _left_disabled(host: model.Host) -> base.Finding:
    enable = 'openstack', 'compute', 'service', 'set', '--enable'
    return HOST_LEFT_DISABLED.at(
        host.name,
        f'It takes no guests. Its reason is "{host.disabled_reason}", and '
        f'its nova-compute is {"up" if host.up else "down"}.',
        reason=host.disabled_reason,
        up=host.up,
        commands=[shlex.join((*enable, host.name, 'nova-compute'))],
    )
