"""The findings about compute services."""

from nova_sched_ext.checks.base import FAILURE
from nova_sched_ext.checks.base import WARNING
from nova_sched_ext.checks.base import Problem

HOST_DOWN = Problem(
    'host-down',
    FAILURE,
    'host',
    "Bring the host's nova-compute back. If the host is dead, power it off, "
    'and restart its servers elsewhere with "nova-sched-ext plan evacuate".',
)
HOST_LEFT_DISABLED = Problem(
    'host-left-disabled',
    WARNING,
    'host',
    'When the work on the host is done, enable it with the command that '
    '"nova-sched-ext audit" prints. If "nova-sched-ext maintain" stopped '
    'there, run it again instead. If the host is to stay off, give it a '
    'reason of your own with --disable --disable-reason.',
)
