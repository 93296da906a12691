"""The least harmful way to mend what a failed move leaves behind."""

import shlex

from nova_sched_ext.cloud import model


def still_runs(power_state: model.PowerState | None) -> bool:
    """Whether a guest in ERROR runs on, as after an aborted live move."""
    return power_state in ('running', 'paused')


def command(server: str, power_state: model.PowerState | None) -> str:
    """The shell line that takes a guest out of ERROR."""
    cure = ['reboot', '--hard']
    if still_runs(power_state):
        cure = ['set', '--state', 'active']
    return shlex.join(('openstack', 'server', *cure, server))


def from_error(
    server: str, power_state: model.PowerState | None, host_is_up: bool
) -> str:
    cure = command(server, power_state)
    if not host_is_up:
        return (
            'Its host is down. If the host is dead, power it off and use '
            f'"plan evacuate". If not, bring it back, and then run: {cure}'
        )
    if still_runs(power_state):
        return (
            'Nova last saw it running, so it needs no reboot. Reset its '
            f'state with: {cure}'
        )
    return f'It is not running. Remove the cause, and start it with: {cure}'


def unfinished_evacuation(host: str, servers: str) -> str:
    return (
        f'DO NOT START {host}: nova has an unfinished evacuation of '
        f'{servers}, so its nova-compute would destroy the only copy, with '
        'its disks.'
    )


def evacuated_twice(host: str) -> str:
    return (
        f'Nova has two records of one evacuation from {host}, and closes one '
        'each time that its nova-compute starts. Once the host is back, '
        'restart its nova-compute again before you enable it.'
    )
