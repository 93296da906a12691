"""The ``[nova_sched_ext]`` options."""

import copy
import dataclasses
import math
from typing import Any

from oslo_config import cfg
from oslo_config import types

GROUP = 'nova_sched_ext'

OPTIONS: list[cfg.Opt] = [
    cfg.StrOpt(
        'mode',
        default='enforce',
        choices=[
            ('enforce', 'Apply the rules.'),
            (
                'report',
                'Change no decision, and log what enforce would have refused.',
            ),
        ],
        help='Whether the rules decide or only report. The COMPUTE_SMT '
        'renaming and FastNUMATopologyFilter act in both modes.',
    ),
    cfg.BoolOpt(
        'placement_hook',
        default=True,
        help="Wrap the scheduler's requests and its Placement calls. Without "
        'the hook the filters read Placement themselves, queries are not '
        'amended, COMPUTE_SMT is not understood, claims are not checked '
        'against parallel workers, and faults name no reason.',
    ),
    cfg.Opt(
        'smt_trait',
        type=types.String(
            regex=r'^(COMPUTE_SMT|HW_CPU_HYPERTHREADING|CUSTOM_[A-Z0-9_]+)$',
            max_length=255,
        ),
        default='COMPUTE_SMT',
        help='The trait that marks hosts with simultaneous multithreading. '
        'COMPUTE_SMT is sent to Placement as HW_CPU_HYPERTHREADING. A '
        'CUSTOM_* name is sent as it is, and must exist in Placement.',
    ),
    cfg.StrOpt(
        'unowned_providers',
        default='shared',
        choices=[
            ('shared', 'It serves flavors and device profiles alike.'),
            ('refuse', 'It serves nobody.'),
        ],
        help='What to do with a device provider that has neither OWNER_NOVA '
        'nor OWNER_CYBORG. Root providers, sharing providers and those with '
        'NET_* inventory are not device providers.',
    ),
    cfg.StrOpt(
        'failure_domain_key',
        default='failure_domain',
        help="The aggregate metadata key that names a host's failure domain, "
        'such as its rack.',
    ),
    cfg.BoolOpt(
        'reason_in_fault',
        default=True,
        help='Append a reason code and one sentence to the "No valid host" '
        'text that the user sees. Neither names a host, a rack or a count.',
    ),
    cfg.FloatOpt(
        'load_spread_weight_multiplier',
        default=1000.0,
        help="Multiplier of LoadSpreadWeigher. The default outvotes nova's "
        'default weighers, except BuildFailureWeigher and CrossCellWeigher. '
        'A negative value packs, and 0 turns the weigher off. While it is not '
        "set, it is negated where nova's RAM, CPU or disk multipliers say "
        'pack. Aggregate metadata of the same name overrides it; the lowest '
        'value wins, and the hosts of an aggregate with 0 tie with the best.',
    ),
    cfg.FloatOpt(
        'group_spread_weight_multiplier',
        default=120000.0,
        help='Multiplier of GroupSpreadWeigher. Keep it 120 times the load '
        "multiplier, so that a server group's policy comes before load, and "
        'well below build_failure_weight_multiplier. 0 turns the weigher '
        'off. Aggregate metadata of the same name overrides it; the lowest '
        'value wins.',
    ),
    cfg.BoolOpt(
        'keep_room',
        default=True,
        help="Avoid taking a host's last room for a larger guest of a size "
        'that the cloud runs, and pack by best fit. False ranks hosts by load '
        'alone.',
    ),
    cfg.BoolOpt(
        'protect_device_hosts',
        default=True,
        help='Send a guest that asks for no device to a host with free PCI '
        'devices, vGPUs or accelerators only once the other hosts are nearly '
        'full. Aggregate metadata of the same name overrides it.',
    ),
    cfg.IntOpt(
        'busy_host_percent',
        default=90,
        min=0,
        max=100,
        help='A floating guest avoids a host whose CPUs are busier than this, '
        "by nova's cpu.percent metric. The computes report that if they have "
        'compute_monitors = cpu.virt_driver. 0 turns this off.',
    ),
    cfg.IntOpt(
        'build_failure_memory',
        default=900,
        min=0,
        help='Seconds after which a host whose count of failed builds has '
        "not risen gets one build again. 0 leaves nova's behaviour, which "
        'avoids the host until a build succeeds there.',
    ),
    cfg.BoolOpt(
        'cache_hosts',
        default=False,
        help='Keep what nova parses from unchanged compute node rows between '
        'requests. Needs the hook and nova 31 to 34, and costs each worker '
        'memory for every host. See "The host cache" in the manual.',
    ),
    cfg.StrOpt(
        'metrics_dir',
        help="A folder for node_exporter's textfile collector, in which the "
        'workers count requests, refusals and time. Needs the hook.',
    ),
]


@dataclasses.dataclass(frozen=True)
class Settings:
    """The options' values, read once so that a request sees one set."""

    mode: str
    placement_hook: bool
    smt_trait: str
    unowned_providers: str
    failure_domain_key: str
    reason_in_fault: bool
    load_spread_weight_multiplier: float
    group_spread_weight_multiplier: float
    protect_device_hosts: bool = True
    build_failure_memory: int = 900
    cache_hosts: bool = False
    metrics_dir: str | None = None
    keep_room: bool = True
    busy_host_percent: int = 90

    @property
    def enforcing(self) -> bool:
        return self.mode == 'enforce'

    @property
    def refuse_unowned(self) -> bool:
        return self.unowned_providers == 'refuse'


def register_opts(config: cfg.ConfigOpts) -> None:
    """Register the options. Doing so again is harmless."""
    config.register_opts(OPTIONS, group=GROUP)


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    """The ``oslo.config.opts`` entry point."""
    return [(GROUP, copy.deepcopy(OPTIONS))]


def value(config: cfg.ConfigOpts, name: str) -> Any:
    """One option's value; a bad one raises ``cfg.ConfigFileValueError``."""
    found = config[GROUP][name]
    # oslo.config reads "option =" as None or ''.
    if found in (None, ''):
        return next(opt.default for opt in OPTIONS if opt.dest == name)
    if isinstance(found, float) and not math.isfinite(found):
        raise cfg.ConfigFileValueError(
            f'[{GROUP}] {name} must be a finite number, not {found}'
        )
    return found


def is_set(config: cfg.ConfigOpts, name: str) -> bool:
    """Whether the operator gave the option a value, even its default."""
    if config[GROUP][name] in (None, ''):
        return False
    where = config.get_location(name, GROUP)
    if where and where.location == cfg.Locations.set_override:
        # oslo.config keeps this location after the override is cleared.
        return 'override' in config._get_opt_info(name, GROUP)
    return where is not None and where.location != cfg.Locations.opt_default


def read(config: cfg.ConfigOpts) -> Settings:
    """Every option's value, registering the options first if need be."""
    if GROUP not in config:
        register_opts(config)
    return Settings(**{opt.dest: value(config, opt.dest) for opt in OPTIONS})
