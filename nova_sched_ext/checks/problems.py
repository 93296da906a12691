"""Every finding's code, severity and remedy. The codes are stable."""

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
HOST_STARVED = Problem(
    'host-starved',
    WARNING,
    'host',
    'Mend what failed the builds, then restart nova-compute or boot one '
    'server on the host. Either resets the count.',
)

# CPUs

LEGACY_HOST = Problem(
    'legacy-host',
    WARNING,
    'host',
    'Replace vcpu_pin_set with the [compute] CPU sets that "nova-sched-ext '
    'audit" proposes, restart nova-compute, and run "nova-sched-ext heal '
    '--apply".',
)
PINNED_FLOATING_CONFLICT = Problem(
    reasons.PINNED_FLOATING_CONFLICT,
    FAILURE,
    'host',
    'Give the host CPU sets that keep the two kinds apart, or migrate one '
    'kind away.',
)
CPU_PINNED_TWICE = Problem(
    'cpu-pinned-twice',
    FAILURE,
    'host',
    'Migrate all but one of the servers, which pins them anew.',
)
PINNED_HOLDS_VCPU = Problem(
    reasons.PINNED_HOLDS_VCPU,
    WARNING,
    'server',
    'Run "nova-sched-ext heal --apply".',
)
CPUS_UNDERCOUNTED = Problem(
    reasons.CPUS_UNDERCOUNTED,
    WARNING,
    'server',
    'Run "nova-sched-ext heal --apply".',
)
FALLBACK_UNNEEDED = Problem(
    'vcpu-fallback-unneeded',
    WARNING,
    'option',
    'Set [workarounds] disable_fallback_pcpu_query = true for the schedulers.',
)

# SMT

_MIGRATE = 'Migrate the server to a host that suits it, or resize it.'
SMT_FORBIDDEN = Problem(reasons.SMT_FORBIDDEN, WARNING, 'server', _MIGRATE)
SMT_REQUIRED = Problem(reasons.SMT_REQUIRED, WARNING, 'server', _MIGRATE)
FLAVOR_STRANDED = Problem(
    'flavor-stranded',
    WARNING,
    'flavor',
    'Provide a host with enough dedicated CPUs and the right SMT setting, or '
    'replace the flavor.',
)
SMT_TRAIT_MISMATCH = Problem(
    'smt-trait-mismatch',
    WARNING,
    'host',
    'Put whole cores in the CPU sets, and correct the trait: "nova-sched-ext '
    'tag --apply" sets a custom one.',
)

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

# Owners

OWNER_MISSING = Problem(
    reasons.OWNER_MISSING,
    WARNING,
    'provider',
    'Run "nova-sched-ext tag --apply", and tag by hand what it cannot prove.',
)
OWNER_CONFLICT = Problem(
    reasons.OWNER_CONFLICT,
    FAILURE,
    'provider',
    'Remove the wrong owner trait from the provider.',
)
PCI_ADDRESS_SHARED = Problem(
    'pci-address-shared',
    FAILURE,
    'host',
    "Remove the device from nova's or from Cyborg's configuration.",
)
WRONG_OWNER = Problem(
    reasons.WRONG_OWNER,
    FAILURE,
    'server',
    'Enable ProviderOwnerFilter, then shelve and unshelve the server, or '
    'create it anew.',
)
MDEV_CLASS_SHARED = Problem(
    'mdev-class-shared',
    FAILURE,
    'host',
    "Give nova's devices an mdev_class = CUSTOM_* of their own, or leave the "
    "host's devices to one service.",
)

# Spread

OVERCOMMIT_LIMIT = Problem(
    reasons.OVERCOMMIT_LIMIT,
    WARNING,
    'host',
    "Migrate servers away, or raise the aggregate's ratio.",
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
_MOVES = 'Run the migrations that "nova-sched-ext audit" lists, in order.'
GROUP_OVER_CAP = Problem('group-over-cap', WARNING, 'group', _MOVES)
GROUP_CROWDED = Problem('group-crowded', WARNING, 'group', _MOVES)
