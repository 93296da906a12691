"""Codes, severities and remedies. The codes are stable.

Each package of checks has a module of this name for its own findings.
"""

from nova_sched_ext import reasons
from nova_sched_ext.checks.base import FAILURE
from nova_sched_ext.checks.base import WARNING
from nova_sched_ext.checks.base import Problem

# Any check

CONFIG_UNUSABLE = Problem(
    'config-unusable', FAILURE, 'service', 'Mend the file and run this again.'
)
API_DATABASE_DOWN = Problem(
    'api-database-down',
    FAILURE,
    'service',
    'Check [api_database] connection and the database, and run this again.',
)
CELL_DOWN = Problem(
    'cell-down',
    FAILURE,
    'cell',
    "Bring the cell's database back, and run this again.",
)
PLACEMENT_UNAVAILABLE = Problem(
    reasons.PLACEMENT_UNAVAILABLE,
    FAILURE,
    'service',
    'Check the Placement service and [placement], and run this again.',
)
CHECK_BROKEN = Problem(
    'check-broken',
    FAILURE,
    'check',
    'Mend the cause, or report it to the package that provides the check.',
)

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
