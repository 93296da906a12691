"""The findings about flavors."""

from nova_sched_ext.checks.base import WARNING
from nova_sched_ext.checks.base import Problem

# Flavors

FLAVOR_INVALID = Problem(
    'flavor-invalid', WARNING, 'flavor', 'Correct the extra specs.'
)
FLAVOR_MISSPELT = Problem(
    'flavor-misspelt',
    WARNING,
    'flavor',
    'Correct the key. Existing servers keep their old copy until resized.',
)
_STANDARD_NAME = (
    'Keep the hook on, or write HW_CPU_HYPERTHREADING instead. Do so before '
    'you remove the plugin.'
)
FLAVOR_USES_ALIAS = Problem(
    'flavor-uses-compute-smt', WARNING, 'flavor', _STANDARD_NAME
)
SERVER_USES_ALIAS = Problem(
    'server-uses-compute-smt',
    WARNING,
    'server',
    'Keep the hook on, or resize or rebuild the server with '
    'HW_CPU_HYPERTHREADING instead. Do so before you remove the plugin.',
)

# Fit

FLAVOR_FITS_NOWHERE = Problem(
    'flavor-fits-nowhere',
    WARNING,
    'flavor',
    'Replace the flavor, or provide a host for it. "nova-sched-ext explain '
    '--flavor" shows what each host lacks.',
)
