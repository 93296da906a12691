"""The findings about the scheduler's configuration."""

from nova_sched_ext.checks.base import FAILURE
from nova_sched_ext.checks.base import WARNING
from nova_sched_ext.checks.base import Problem
from nova_sched_ext.checks.config import findings

# Wiring

PLUGIN_NOT_ENABLED = Problem(
    'plugin-not-enabled',
    WARNING,
    'option',
    "Add the plugin's filters to [filter_scheduler] enabled_filters, or give "
    "this command the scheduler's own files.",
)
HOOK_MISMATCH = Problem(
    'hook-mismatch',
    WARNING,
    'option',
    'Install a release of nova-sched-ext that supports this nova, or set '
    '[nova_sched_ext] placement_hook = false.',
)
PLACEMENT_TOO_OLD = Problem(
    'placement-too-old', FAILURE, 'service', 'Upgrade Placement.'
)
SMT_TRAIT_UNKNOWN = Problem(
    'smt-trait-unknown',
    FAILURE,
    'option',
    'Run "nova-sched-ext tag --apply", which creates the trait and sets it.',
)
HOST_SUBSET_SIZE = Problem(
    'host-subset-defeats-spreading',
    WARNING,
    'option',
    'Set [filter_scheduler] host_subset_size = 1. LoadSpreadWeigher keeps '
    'parallel requests apart without it.',
)
MULTIPLIER = Problem(
    'multiplier-defeats-spreading',
    WARNING,
    'option',
    'Return the multipliers to their defaults, or keep their proportions.',
)
WEIGHER_OUTVOTED = Problem(
    findings.WEIGHER_OUTVOTED,
    WARNING,
    'option',
    'Turn load spreading off, or raise the multiplier above it.',
)
HOST_STARVED = Problem(
    'host-starved',
    WARNING,
    'host',
    'Mend what failed the builds, then restart nova-compute or boot one '
    'server on the host. Either resets the count. With build_failure_memory, '
    'the plugin tries such a host again by itself.',
)

# Filters

_ENABLE = 'Add the filter to [filter_scheduler] enabled_filters.'
FLAVOR_FILTER_OFF = Problem('flavor-filter-off', WARNING, 'flavor', _ENABLE)
SERVER_FILTER_OFF = Problem('server-filter-off', WARNING, 'filter', _ENABLE)
OPTION_FILTER_OFF = Problem('option-filter-off', WARNING, 'option', _ENABLE)
AGGREGATE_FILTER_OFF = Problem(
    'aggregate-filter-off', WARNING, 'aggregate', _ENABLE
)
GROUP_FILTER_OFF = Problem(
    'group-filter-off',
    FAILURE,
    'group',
    'Add nova.scheduler.weights.all_weighers to [filter_scheduler] '
    'weight_classes.',
)
PLACEMENT_LIMIT = Problem(
    'placement-limit-hides-hosts',
    WARNING,
    'option',
    'Raise [scheduler] max_placement_results to the number of providers or '
    'more. Each request then takes longer.',
)
