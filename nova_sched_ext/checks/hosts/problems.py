"""The findings about hosts and their guests."""

from nova_sched_ext import reasons
from nova_sched_ext.checks.base import FAILURE
from nova_sched_ext.checks.base import WARNING
from nova_sched_ext.checks.base import Problem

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
