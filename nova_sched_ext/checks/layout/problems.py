"""The findings about how guests lie over hosts, racks and zones."""

from nova_sched_ext import reasons
from nova_sched_ext.checks.base import WARNING
from nova_sched_ext.checks.base import Problem

# Spread

OVERCOMMIT_LIMIT = Problem(
    reasons.OVERCOMMIT_LIMIT,
    WARNING,
    'host',
    'Run "nova-sched-ext plan mend", or raise the aggregate\'s ratio.',
)
INVALID_RATIO = Problem(
    'invalid-ratio',
    WARNING,
    'aggregate',
    'Set a number above 0, or remove the key.',
)
INVALID_HINT = Problem(
    reasons.INVALID_HINT,
    WARNING,
    'server',
    'A stored hint cannot be changed. Create the server anew if the cap '
    'matters.',
)
_MOVES = 'Run "nova-sched-ext plan mend", and apply the plan.'
GROUP_OVER_CAP = Problem('group-over-cap', WARNING, 'group', _MOVES)
GROUP_CROWDED = Problem('group-crowded', WARNING, 'group', _MOVES)
GROUP_IN_ONE_RACK = Problem(
    'group-in-one-rack',
    WARNING,
    'group',
    'Run "nova-sched-ext plan mend", which moves other guests out of the way '
    'if it can. Otherwise add a host that suits the group to another rack.',
)

# Balance

ZONE_LOPSIDED = Problem(
    'zone-lopsided',
    WARNING,
    'zone',
    'Run "nova-sched-ext plan rebalance", and apply the plan.',
)
