"""Replaces a cloud's names, and keeps what scheduling depends on."""

import collections
from collections.abc import Callable, Iterable, Mapping
import functools
import os
import re
from typing import Any

from oslo_utils import uuidutils

from nova_sched_ext import reasons
from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import spread

#: The fields that hold names, by the kind of thing that they name. A field
#: is given with its class, or alone if it means the same in every class.
_NAMES = {
    'cell': ('cell', 'disabled_cells'),
    'flavor': ('Flavor.name', 'flavorid'),
    'group': ('Group.name',),
    'host': (
        'Aggregate.hosts',
        'Host.name',
        'dest_host',
        'forced_host',
        'host',
        'source_host',
        'unmapped_hosts',
    ),
    'node': ('forced_node', 'node'),
    'project': ('project_id',),
    'user': ('user_id',),
    'zone': ('zone',),
}
_NAMING_OPTIONS = {
    'default_availability_zone': 'zone',
    'default_schedule_zone': 'zone',
    'isolated_hosts': 'host',
}
# The text of a problem may name other files, whose paths may name the site.
_CONF_PATH = re.compile(rf'\S*{os.sep}\S*\.conf')
# Keys whose values are nova's vocabulary and nobody's name.
_NOVA_KEY = re.compile(
    r'(hw|hw_\w+|os|quota|spread|capabilities|pci_passthrough|vmware'
    r'|(trait|resources)[\w-]*):|(hw|os|img)_'
    r'|(group_policy|architecture|hypervisor_type|vm_mode)$'
)
# Other keys that nova, the plugin or Blazar reads.
_KNOWN_KEY = re.compile(
    r'availability_zone|instance_type|shared_disk_pool|filter_tenant_id'
    r'|max_(instances|io_ops)_per_host|\w+_(weight_multiplier|allocation_ratio)'
    r'|accel:device_profile|blazar:owner|reservation'
)
_METADATA_SCOPE = 'aggregate_instance_extra_specs:'
_TENANT_KEY = 'filter_tenant_id'
# The names by which Blazar and Neutron find their aggregates.
_KNOWN_AGGREGATE = re.compile(
    rf'freepool|preemptibles|{index.SEGMENT_PREFIX}[0-9a-f-]{{36}}'
)
_WORD = re.compile(r'[^\s,]+')
_BOOLEAN = re.compile('true|false|yes|no', re.IGNORECASE)
# The comparison operators of AggregateInstanceExtraSpecsFilter.
_OPERATOR = re.compile(r's?[=!<>]=?|<[a-z-]+>')
_HINTS_KEPT = (
    'group',
    'same_host',
    'different_host',
    spread.CAP_HINT,
    spread.DIFFERENT_HINT,
)
# The end of a provider's name, which tells who made it.
_DEVICE_SUFFIX = re.compile(
    r'_(pci_[0-9a-f_]+|amd_sev(_[a-z]+)?|[0-9a-fA-F]{4}:[0-9a-fA-F:.]+)$'
)


def anonymize(cloud: model.Cloud) -> model.Cloud:
    anonymous: model.Cloud = _Anonymizer(cloud).walk(cloud)
    return anonymous


def _fault(message: str) -> str:
    """A fault may quote any name, so only the plugin's reason code is kept."""
    codes = (f'[{code}]' for code in reasons.FAULT_SENTENCES)
    return (
        ' '.join(code for code in codes if code in message) or redact.REMOVED
    )


def _reason(reason: str) -> str | None:
    """Only who disabled a host is kept: these tools, nova or a person."""
    if disabling.is_automatic(reason):
        return f'AUTO: {redact.REMOVED}'
    return reason if disabling.disabled_by_us(reason) else None


class _Anonymizer:
    """A name always gets the same stand-in, because filters compare names."""

    def __init__(self, cloud: model.Cloud) -> None:
        self._names: dict[str, str] = {}
        self._counts = collections.Counter[str]()
        indexed = index.Index(cloud)
        self._segments = indexed.segments
        self._place_keys = (
            'availability_zone',
            indexed.settings.failure_domain_key,
        )
        # These are numbered in sorted order, so that findings keep their
        # order.
        self._each('host', frozenset(host.name for host in cloud.hosts))
        self._each('flavor', frozenset(each.name for each in cloud.flavors))
        self._each('project', frozenset(g.project_id for g in cloud.guests))
        roots = {p.uuid: p.name for p in cloud.providers if p.uuid == p.root}
        self._providers = {u: self._name('node', n) for u, n in roots.items()}
        self._uuids: dict[str, str] = {}
        for provider in cloud.providers:
            if provider.uuid not in roots:
                self._name_child(provider, roots.get(provider.root))
        without_paths = functools.partial(_CONF_PATH.sub, redact.REMOVED)
        #: What becomes of each field that is not None.
        self._rules: dict[str, Callable[[Any], Any]] = {
            'ConfigProblem.message': without_paths,
            'ConfigProblem.remedy': without_paths,
            'Fault.message': _fault,
            'Gap.cause': lambda cause: '',
            'Guest.name': lambda name: self._fresh('server'),
            'Provider.uuid': self._uuid,
            'allocations': self._allocations,
            'device_profiles': self._profiles,
            'disabled_reason': _reason,
            'extra_specs': self._pairs,
            'file': lambda path: self._name('file', path) + '.conf',
            'hints': self._hints,
            'host_ip': lambda address: None,
            'image_properties': self._pairs,
            'metadata': self._pairs,
            'options': self._options,
            'other_allocations': lambda held: {
                consumer: self._allocations(held[consumer])
                for consumer in held
            },
            'parent': self._uuid,
            'segment': self._segment,
        }
        for kind, fields in _NAMES.items():
            for field in fields:
                self._rules[field] = functools.partial(self._each, kind)

    def walk(self, value: Any) -> Any:
        """A copy of a record or a tuple, with the rules applied to it."""
        if isinstance(value, tuple):
            return tuple(map(self.walk, value))
        if not hasattr(value, '__dataclass_fields__'):
            return value
        fields, rule = {}, self._rules.get
        for name in value.__dataclass_fields__:
            old = getattr(value, name)
            change = rule(f'{type(value).__name__}.{name}') or rule(name)
            fields[name] = None if old is None else (change or self.walk)(old)
        # What these names become depends on the rest of the record.
        if isinstance(value, model.Provider):
            fields['name'] = self._providers[value.uuid]
        elif isinstance(value, model.Aggregate):
            fields['name'] = self._aggregate_name(value)
        elif isinstance(value, model.Gap) and value.kind == 'cell':
            fields['name'] = self._name('cell', value.name)
        return type(value)(**fields)

    def _fresh(self, kind: str) -> str:
        self._counts[kind] += 1
        return f'{kind}-{self._counts[kind]:05}'

    def _name(self, kind: str, name: str) -> str:
        if name not in self._names:
            self._names[name] = self._fresh(kind)
        return self._names[name]

    def _each(self, kind: str, names: Any) -> Any:
        """The stand-in for one name, or those for a collection of names."""
        if isinstance(names, str):
            return self._name(kind, names)
        return type(names)(self._name(kind, name) for name in sorted(names))

    def _name_child(self, provider: model.Provider, root: str | None) -> None:
        match = _DEVICE_SUFFIX.search(provider.name)
        if match and provider.name[: match.start()] == root:
            stem = self._providers[provider.root]
        else:
            stem = self._fresh('provider')
        name = stem + (match[0] if match else '')
        self._providers[provider.uuid] = name
        # Cyborg derives a UUID from the name. The old one would reveal that
        # name, and "tag" needs the link, so it is derived anew.
        if provider.uuid == devices.cyborg_uuid(provider.name):
            self._uuids[provider.uuid] = devices.cyborg_uuid(name)

    def _uuid(self, uuid: str) -> str:
        return self._uuids.get(uuid, uuid)

    def _word(self, word: str, *, is_name: bool) -> str:
        is_plain = _BOOLEAN.fullmatch(word) or (
            overcommit.parse_number(word) is not None
        )
        if _OPERATOR.fullmatch(word) or (is_plain and not is_name):
            return word
        return self._name('word', word)

    def _pairs(self, pairs: Mapping[str, str]) -> dict[str, str]:
        return {
            self._key(key): self._value(key, value)
            for key, value in pairs.items()
        }

    def _key(self, key: str) -> str:
        """Hides a key that an operator chose, or that holds a project's ID."""
        if key.startswith(_METADATA_SCOPE):
            return _METADATA_SCOPE + self._key(
                key.removeprefix(_METADATA_SCOPE)
            )
        plain = key.strip().lower()
        if (
            key in self._place_keys
            or _NOVA_KEY.match(plain)
            or _KNOWN_KEY.fullmatch(plain)
        ):
            return key
        if key.startswith(_TENANT_KEY):
            return f'{_TENANT_KEY}_{self._name("key", key)}'
        # Filters treat a key with a scope differently from one without.
        return ':'.join(self._name('key', part) for part in key.split(':'))

    def _aggregate_name(self, aggregate: model.Aggregate) -> str:
        if _KNOWN_AGGREGATE.fullmatch(aggregate.name):
            return aggregate.name
        if segment := self._segments.get(aggregate.uuid):
            return index.SEGMENT_PREFIX + self._segment(segment)
        # A guest's hint names the pool that it has reserved.
        if 'blazar:owner' in aggregate.metadata:
            return self._name('pool', aggregate.name)
        return self._fresh('aggregate')

    def _segment(self, segment: str) -> str:
        if uuidutils.is_uuid_like(segment):
            return segment
        return self._name('segment', segment)

    def _hints(
        self, hints: Mapping[str, tuple[str, ...]]
    ) -> dict[str, tuple[str, ...]]:
        kept = {k: v for k, v in hints.items() if k in _HINTS_KEPT}
        if pools := hints.get('reservation'):
            kept['reservation'] = self._each('pool', pools)
        # The hosts' addresses are removed. Keeping a hint with a dummy address
        # makes the tools answer "not judged" for this guest, and not "yes".
        if any(hints.get('build_near_host_ip', ())):
            kept['build_near_host_ip'] = ('192.0.2.1',)
        return kept

    def _value(self, key: str, value: str) -> str:
        if key == 'accel:device_profile':
            return self._name('profile', value)
        if key in self._place_keys and value.strip():
            kind = 'zone' if key == 'availability_zone' else 'rack'
            return self._name(kind, value.strip())
        if _NOVA_KEY.match(key.strip().lower()):
            return value
        # A rack or a project may be named like a number.
        is_name = key.rpartition(':')[2].startswith(
            ('filter_tenant_id', 'instance_type', *self._place_keys)
        )
        return _WORD.sub(
            lambda match: self._word(match[0], is_name=is_name), value
        )

    def _allocations(self, held: model.Allocations) -> model.Allocations:
        return {self._uuid(uuid): amounts for uuid, amounts in held.items()}

    def _profiles(
        self, profiles: Mapping[str, Iterable[Mapping[str, str]]]
    ) -> dict[str, Any]:
        return {
            self._name('profile', name): tuple(map(self._pairs, groups))
            for name, groups in profiles.items()
        }

    def _options(
        self, options: Mapping[str, Mapping[str, object]]
    ) -> dict[str, dict[str, object]]:
        return {
            section: {
                name: self._each(_NAMING_OPTIONS[name], value)
                if name in _NAMING_OPTIONS and isinstance(value, str | list)
                else value
                for name, value in values.items()
            }
            for section, values in options.items()
        }
