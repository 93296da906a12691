"""Extra specs that nova refuses or ignores, and uses of COMPUTE_SMT."""

from collections.abc import Iterator, Mapping
import functools
import re

from nova_sched_ext.checks import base
from nova_sched_ext.checks.config import ignored_lines
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.evaluator.to_nova import flavors
from nova_sched_ext.policy import smt
from nova_sched_ext.policy import spread

FLAVOR_INVALID = base.Problem(
    'flavor-invalid', base.WARNING, 'flavor', 'Correct the extra specs.'
)
FLAVOR_MISSPELT = base.Problem(
    'flavor-misspelt',
    base.WARNING,
    'flavor',
    'Correct the key. Existing servers keep their old copy until resized.',
)
_STANDARD_NAME = (
    'Keep the hook on, or write HW_CPU_HYPERTHREADING instead. Do so before '
    'you remove the plugin.'
)
FLAVOR_USES_ALIAS = base.Problem(
    'flavor-uses-compute-smt', base.WARNING, 'flavor', _STANDARD_NAME
)
SERVER_USES_ALIAS = base.Problem(
    'server-uses-compute-smt',
    base.WARNING,
    'server',
    'Keep the hook on, or resize or rebuild the server with '
    'HW_CPU_HYPERTHREADING instead. Do so before you remove the plugin.',
)

_TRAITS = f'trait:{smt.ALIAS}', f'trait:{smt.STANDARD_TRAIT}'
#: Nova or the plugin reads these keys, though they have no validator.
_UNLISTED = ('hw:maxphysaddr_bits', 'hw:maxphysaddr_mode', spread.CAP_SPEC)
#: In these scopes nova's API refuses a key that it does not know.
_CLOSED = re.compile(r'(accel|hw|pci_passthrough|resources[\w-]*):[^:]*')
#: In these scopes any key is passed on to a filter or to Placement.
_OPEN = ('aggregate_instance_extra_specs', 'capabilities', 'trait')
# These allow about two typing mistakes in a key, and one in its scope.
_SIMILAR_KEY, _SIMILAR_SCOPE = 0.86, 0.8


class FlavorCheck(base.Check):
    title = 'Flavors'

    def cannot_run_without(self, cloud: index.Index) -> tuple[str, ...]:
        return (base.IMAGES,)

    def needs(self, cloud: index.Index) -> tuple[str, ...]:
        return ('cell',)

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        yield from _alias_users(cloud)
        # A key that an aggregate has is for AggregateInstanceExtraSpecsFilter.
        matched = {k for a in cloud.cloud.aggregates for k in a.metadata}
        for flavor in cloud.cloud.flavors:
            for why in _contradictions(cloud, flavor):
                yield FLAVOR_INVALID.at(flavor.name, why)
            for key in sorted(flavor.extra_specs.keys() - matched):
                if is_mistake(key):
                    right = meant(key)
                    guess = f' It may mean {right}.' if right else ''
                    yield FLAVOR_MISSPELT.at(
                        flavor.name,
                        f'Nova ignores {key!r}.{guess}',
                        key=key,
                        meant=right,
                    )


def _contradictions(cloud: index.Index, flavor: model.Flavor) -> Iterator[str]:
    specs = flavor.extra_specs
    try:
        policy = flavors.cpu_demand(flavor).thread_policy
        flavors.check_hardware(flavor)
    except flavors.Invalid as error:
        yield f'Nova refuses it: {error}'
        policy = None
    wants_smt = {smt.wants_smt(policy)}
    for name, value in guests.requested(specs, 'trait'):
        if name in (smt.ALIAS, smt.STANDARD_TRAIT, cloud.smt_trait):
            by_trait = guests.smt_by_trait({name: value}, cloud.smt_trait)
            wants_smt.add(smt.wants_smt(by_trait))
        if value not in ('required', 'forbidden'):
            yield f'{name} is {value!r}, not required or forbidden.'
    for name, value in guests.requested(specs, 'resources'):
        if not _is_amount(value):
            yield f'{name} is {value!r}, not a whole number.'
    if {True, False} <= wants_smt:
        yield 'It both requires and forbids SMT.'
    if spread.read_cap({}, specs).invalid:
        yield f'{spread.CAP_SPEC} is not a positive whole number.'


def _is_amount(text: str) -> bool:
    try:
        return int(text) >= 0
    except ValueError:
        return False


def _uses_alias(specs: Mapping[str, str]) -> bool:
    return any(n == smt.ALIAS for n, _ in guests.requested(specs, 'trait'))


def _why_hook_is_off(cloud: index.Index) -> str | None:
    if not cloud.settings.placement_hook:
        return 'placement_hook is false'
    if cloud.cloud.hook_mismatches:
        return 'it does not fit this nova'
    # Loading any of the plugin's classes installs the hook. A cloud file that
    # lists no classes at all is taken to load the plugin.
    loaded = [
        path
        for name in ('available_filters', 'weight_classes')
        for path in cloud.listed('filter_scheduler', name)
    ]
    if loaded and not any(p.startswith('nova_sched_ext.') for p in loaded):
        return 'the scheduler does not load the plugin'
    return None


def _alias_users(cloud: index.Index) -> Iterator[base.Finding]:
    off = _why_hook_is_off(cloud)

    def finding(problem: base.Problem, name: str, who: str) -> base.Finding:
        if not off:
            return problem.at(
                name, f'{who} uses {smt.ALIAS}, which only the hook knows.'
            )
        return problem.but(severity=base.FAILURE).at(
            name,
            f'{who} uses {smt.ALIAS}, and cannot be scheduled, because the '
            f'hook is off: {off}.',
        )

    for flavor in cloud.cloud.flavors:
        if _uses_alias(flavor.extra_specs):
            yield finding(FLAVOR_USES_ALIAS, flavor.name, 'It')
    for guest in cloud.cloud.guests:
        # A server whose boot found no host is never scheduled again.
        if guest.vm_state == 'error' and not guest.host:
            continue
        if smt.ALIAS in guests.traits(guest):
            in_flavor = _uses_alias(guest.flavor.extra_specs)
            who = 'Its flavor' if in_flavor else 'Its image'
            yield finding(SERVER_USES_ALIAS, guest.uuid, who)


def is_mistake(key: str) -> bool:
    return not _is_read(key) and bool(_CLOSED.fullmatch(key) or meant(key))


@functools.lru_cache(4096)
def meant(key: str) -> str | None:
    scope, *rest = re.split('[:.]', key.strip(), maxsplit=1)
    if rest and (
        right := ignored_lines.nearest(scope, _scopes(), _SIMILAR_SCOPE)
    ):
        whole = f'{right}:{rest[0]}'
        if whole != key and _is_read(whole):
            return whole
    return ignored_lines.nearest(key.strip(), _keys(), _SIMILAR_KEY)


def _is_read(key: str) -> bool:
    scope, colon, name = key.partition(':')
    if flavors.known_extra_specs().fullmatch(key) or key in _UNLISTED:
        return True
    if scope.startswith('trait'):
        return name == smt.ALIAS
    return bool(colon) and scope in _OPEN


@functools.cache
def _keys() -> set[str]:
    # Placement refuses any other wrong trait, and the fit check says so.
    novas = (n.replace('{group}', '') for n in flavors.extra_specs())
    return {*_TRAITS, *_UNLISTED} | {
        name for name in novas if '{' not in name and 'trait:' not in name
    }


@functools.cache
def _scopes() -> set[str]:
    return {*_OPEN, *(key.partition(':')[0] for key in _keys() if ':' in key)}
