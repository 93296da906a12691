"""The findings that any check may have. The codes are stable.

Each package of checks has a module of this name for its own.
"""

from nova_sched_ext import reasons
from nova_sched_ext.checks.base import FAILURE
from nova_sched_ext.checks.base import Problem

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
