"""The findings about hosts and their guests."""

from nova_sched_ext import reasons
from nova_sched_ext.checks.base import FAILURE
from nova_sched_ext.checks.base import WARNING
from nova_sched_ext.checks.base import Problem

MEND = 'Run "nova-sched-ext plan mend", and apply the plan.'

# CPUs

LEGACY_HOST = Problem(
    'legacy-host',
    WARNING,
    'host',
    'Remove vcpu_pin_set and reserved_host_cpus, and set the [compute] CPU '
    'sets that "nova-sched-ext audit" proposes. Try the file with '
    '"nova-sched-ext check-config --host", restart nova-compute, and run '
    '"nova-sched-ext heal --apply".',
)
PINNED_FLOATING_CONFLICT = Problem(
    reasons.PINNED_FLOATING_CONFLICT,
    FAILURE,
    'host',
    'Give the host CPU sets that keep the two kinds apart, or move one kind '
    'away with "nova-sched-ext plan mend".',
)
CPU_PINNED_TWICE = Problem(
    'cpu-pinned-twice',
    FAILURE,
    'host',
    'Move all but one of the servers, which pins them anew: "nova-sched-ext '
    'plan mend" finds the moves.',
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

_MIGRATE = 'Move the server with "nova-sched-ext plan mend", or resize it.'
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
#: Goes first where the wrong trait may be nova's.
LEAVE_PROVIDER_YAML = (
    'Nova puts OWNER_NOVA back on every provider that a provider.yaml names '
    '([compute] provider_config_location, /etc/nova/provider_config/ by '
    "default). Take Cyborg's providers out of that file on the host, and "
    'restart nova-compute.'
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
    "Leave the host's devices to one service, or give nova's a class of "
    'their own: create flavors that ask for a CUSTOM_* class, resize or move '
    "the host's vGPU guests away, and only then set mdev_class in "
    '[mdev_<type>]. Guests of the old flavors cannot use the host afterwards. '
    'See "Giving nova\'s vGPUs their own class" in the manual.',
)
MDEV_CLASS_UNUSED = Problem(
    'mdev-class-unused',
    WARNING,
    'host',
    'Create a flavor with resources:CLASS=1, and resize the vGPU guests of '
    'the old class to it.',
)
MDEV_CLASS_STRANDED = Problem(
    'mdev-class-stranded',
    WARNING,
    'server',
    'Resize the server to a flavor that asks for the new class, before the '
    'last host of the old class changes. A shelved server must be unshelved '
    'first, on a host that has the old class.',
)

# Allocations

OVER_CAPACITY = Problem(
    'over-capacity',
    WARNING,
    'host',
    'Release any leaked allocation. Then raise the allocation ratio again, '
    'or move guests away with "nova-sched-ext plan mend".',
)
LEAKED_ALLOCATION = Problem(
    'leaked-allocation',
    WARNING,
    'consumer',
    'Unless another service, such as Zun, made the allocation, release it '
    'with the command that "nova-sched-ext audit" prints.',
)

# Memory

SMALL_PAGES_EXHAUSTED = Problem(
    'small-pages-exhausted',
    FAILURE,
    'host',
    'Keep such guests off the host with an aggregate or a trait, or give '
    'their flavors hw:mem_page_size=small, which makes nova count them. '
    '"nova-sched-ext plan drain" moves those that are there.',
)
HUGE_PAGES_EXHAUSTED = Problem(
    'huge-pages-exhausted',
    WARNING,
    'host',
    'Give the host its pages back, lower reserved_huge_pages, or move guests '
    'away with "nova-sched-ext plan drain".',
)

# Services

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
