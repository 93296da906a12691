"""Hosts that are down or left disabled, and what failed moves left behind."""

import collections
from collections.abc import Iterator, Sequence

from nova_sched_ext.checks import base
from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import recovery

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
HOST_AUTO_DISABLED = base.Problem(
    'host-auto-disabled',
    base.FAILURE,
    'host',
    "Start the host's libvirtd. Nova then enables the host by itself.",
)
GUEST_RUNS_IN_ERROR = base.Problem(
    'guest-runs-in-error',
    base.WARNING,
    'server',
    'Reset its state with the command that "nova-sched-ext audit" prints. It '
    'needs no reboot.',
)
EVACUATION_UNFINISHED = base.Problem(
    'evacuation-unfinished',
    base.FAILURE,
    'server',
    'If "nova-sched-ext apply" is at work on it, wait. Otherwise run "plan '
    'evacuate" and "apply" again, and start the host only after that.',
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
            host = services.get(name)
            if host and not host.up:
                yield _down(name, 'Its nova-compute is down', guests, names)
            elif not (host or cloud.lacks('cell')):
                cause = 'Nova has no compute node for it'
                yield _down(name, cause, guests, names)
            for guest in guests:
                yield from _after_a_move(guest, name, bool(host and host.up))
        for host in services.values():
            reason, owner = disabling.split(host.disabled_reason)
            if host.disabled and disabling.is_automatic(reason):
                yield HOST_AUTO_DISABLED.at(
                    host.name,
                    'Nova has lost its hypervisor, so its servers cannot be '
                    f'managed or moved. Its reason is "{reason}".',
                    reason=reason,
                )
            elif host.disabled and (disabling.disabled_by_us(reason) or owner):
                yield _left_disabled(host, bool(owner))


def _after_a_move(
    guest: model.Guest, host: str, is_up: bool
) -> Iterator[base.Finding]:
    move = guest.migration
    if move and (move.kind, move.source_host) == ('evacuation', host):
        yield EVACUATION_UNFINISHED.at(
            guest.uuid,
            recovery.unfinished_evacuation(host, 'this server'),
            host=host,
            migration=move.uuid,
        )
    elif (
        is_up
        and guest.vm_state == 'error'
        and recovery.still_runs(guest.power_state)
    ):
        yield GUEST_RUNS_IN_ERROR.at(
            guest.uuid,
            f'It is in ERROR, but nova last saw it running on {host}, as '
            'after a live move that failed. It cannot be moved like this.',
            host=host,
            commands=[recovery.command(guest.uuid, guest.power_state)],
        )


def _down(
    host: str, cause: str, guests: Sequence[model.Guest], names: base.Names
) -> base.Finding:
    servers = sorted(guest.uuid for guest in guests)
    problem = HOST_DOWN
    if all(guest.vm_state in _AT_REST for guest in guests):
        problem = problem.but(severity=base.WARNING)
    count, listed = len(servers), names.servers(servers)
    message = f'{cause}. Servers on it: {count}, namely {listed}.'
    return problem.at(host, message, servers=servers)


def _left_disabled(host: model.Host, is_owned: bool) -> base.Finding:
    # A run of "maintain" may still be at work on a host that it holds, so no
    # command is proposed that would enable such a host.
    problem = HOST_LEFT_DISABLED
    if is_owned:
        remedy = disabling.how_to_release(host.name, host.disabled_reason)
        problem = problem.but(remedy=remedy)
    return problem.at(
        host.name,
        f'It takes no guests. Its reason is "{host.disabled_reason}", and '
        f'its nova-compute is {"up" if host.up else "down"}.',
        reason=host.disabled_reason,
        up=host.up,
        commands=[] if is_owned else [disabling.command(host.name, None)],
    )
