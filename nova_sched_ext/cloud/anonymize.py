"""Replaces a cloud's names, and keeps what scheduling depends on."""

from collections.abc import Iterable, Mapping
import dataclasses
import os
import re

from oslo_utils import uuidutils

from nova_sched_ext import reasons
from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import spread

_replace = dataclasses.replace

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
# Those of AggregateInstanceExtraSpecsFilter.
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
    return _Anonymizer(cloud).cloud()


def _fault(fault: model.Fault) -> model.Fault:
    """Its text may name anything, so only the plugin's code is kept."""
    codes = (f'[{code}]' for code in reasons.FAULT_SENTENCES)
    kept = ' '.join(code for code in codes if code in fault.message)
    return _replace(fault, message=kept or redact.REMOVED)


def _reason(reason: str | None) -> str | None:
    """Only who disabled a host is kept: these tools, nova or a person."""
    if disabling.is_automatic(reason):
        return f'AUTO: {redact.REMOVED}'
    return reason if disabling.disabled_by_us(reason) else None


class _Anonymizer:
    """Equal names get equal stand-ins, since filters compare them."""

    def __init__(self, cloud: model.Cloud) -> None:
        self._cloud = cloud
        self._names: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        indexed = index.Index(cloud)
        self._segments = indexed.segments
        self._place_keys = (
            'availability_zone',
            indexed.settings.failure_domain_key,
        )
        # Numbered in order, so that the findings come in the same order.
        self._number('host', (host.name for host in cloud.hosts))
        self._number('flavor', (flavor.name for flavor in cloud.flavors))
        self._number('project', (guest.project_id for guest in cloud.guests))
        self._provider_names = {
            provider.uuid: self._name('node', provider.name)
            for provider in cloud.providers
            if provider.uuid == provider.root
        }
        self._uuids: dict[str, str] = {}
        roots = {p.uuid: p.name for p in cloud.providers if p.uuid == p.root}
        for provider in cloud.providers:
            if provider.uuid not in roots:
                self._name_child(provider, roots.get(provider.root))

    def _number(self, kind: str, names: Iterable[str]) -> None:
        for name in sorted(set(names)):
            self._name(kind, name)

    def _fresh(self, kind: str) -> str:
        self._counts[kind] = self._counts.get(kind, 0) + 1
        return f'{kind}-{self._counts[kind]:05}'

    def _name(self, kind: str, name: str) -> str:
        if name not in self._names:
            self._names[name] = self._fresh(kind)
        return self._names[name]

    def _optional(self, kind: str, name: str | None) -> str | None:
        return name and self._name(kind, name)

    def _name_child(self, provider: model.Provider, root: str | None) -> None:
        match = _DEVICE_SUFFIX.search(provider.name)
        if match and provider.name[: match.start()] == root:
            stem = self._provider_names[provider.root]
        else:
            stem = self._fresh('provider')
        name = stem + (match[0] if match else '')
        self._provider_names[provider.uuid] = name
        # The old UUID would give the old name away, and proves the owner.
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
        """People name keys too, and Blazar makes keys of projects' IDs."""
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

    def _port(self, port: model.Port) -> model.Port:
        return _replace(
            port, segment=port.segment and self._segment(port.segment)
        )

    def _hints(self, guest: model.Guest) -> dict[str, tuple[str, ...]]:
        kept = {k: v for k, v in guest.hints.items() if k in _HINTS_KEPT}
        if pools := guest.hints.get('reservation'):
            kept['reservation'] = tuple(self._name('pool', p) for p in pools)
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

    def _flavor(self, flavor: model.Flavor) -> model.Flavor:
        name = self._name('flavor', flavor.name)
        return _replace(
            flavor,
            name=name,
            flavorid=flavor.flavorid and name,
            extra_specs=self._pairs(flavor.extra_specs),
        )

    def _guest(self, guest: model.Guest) -> model.Guest:
        move = guest.migration
        return _replace(
            guest,
            name=self._fresh('server'),
            flavor=self._flavor(guest.flavor),
            project_id=self._name('project', guest.project_id),
            user_id=self._name('user', guest.user_id),
            host=self._optional('host', guest.host),
            node=self._optional('node', guest.node),
            zone=self._optional('zone', guest.zone),
            hints=self._hints(guest),
            ports=guest.ports and tuple(map(self._port, guest.ports)),
            forced_host=self._optional('host', guest.forced_host),
            forced_node=self._optional('node', guest.forced_node),
            image_properties=self._pairs(guest.image_properties),
            allocations=self._allocations(guest.allocations),
            migration=move
            and _replace(
                move,
                source_host=self._optional('host', move.source_host),
                dest_host=self._optional('host', move.dest_host),
                allocations=self._allocations(move.allocations),
                old_flavor=move.old_flavor and self._flavor(move.old_flavor),
                new_flavor=move.new_flavor and self._flavor(move.new_flavor),
            ),
            fault=guest.fault and _fault(guest.fault),
        )

    def _options(self) -> dict[str, Mapping[str, object]]:
        options = dict(self._cloud.options)
        if 'DEFAULT' in options:
            options['DEFAULT'] = {
                name: self._name('zone', str(value))
                if name.endswith('_zone')
                else value
                for name, value in options['DEFAULT'].items()
            }
        section = dict(options.get('filter_scheduler', {}))
        if isinstance(isolated := section.get('isolated_hosts'), list):
            section['isolated_hosts'] = [
                self._name('host', host) for host in isolated
            ]
            options['filter_scheduler'] = section
        return options

    def _problem(self, problem: model.ConfigProblem) -> model.ConfigProblem:
        file = self._name('file', problem.file) + '.conf'
        # The texts may name other files, whose paths may name the site.
        paths = re.compile(rf'\S*{os.sep}\S*\.conf')
        return _replace(
            problem,
            file=file,
            message=paths.sub(redact.REMOVED, problem.message),
            remedy=paths.sub(redact.REMOVED, problem.remedy),
        )

    def cloud(self) -> model.Cloud:
        cloud = self._cloud
        return _replace(
            cloud,
            hosts=tuple(
                _replace(
                    host,
                    name=self._name('host', host.name),
                    node=self._name('node', host.node),
                    cell=self._name('cell', host.cell),
                    disabled_reason=_reason(host.disabled_reason),
                    host_ip=None,
                )
                for host in cloud.hosts
            ),
            providers=tuple(
                _replace(
                    provider,
                    uuid=self._uuid(provider.uuid),
                    parent=provider.parent and self._uuid(provider.parent),
                    name=self._provider_names[provider.uuid],
                )
                for provider in cloud.providers
            ),
            aggregates=tuple(
                _replace(
                    aggregate,
                    name=self._aggregate_name(aggregate),
                    hosts=tuple(
                        self._name('host', h) for h in aggregate.hosts
                    ),
                    metadata=self._pairs(aggregate.metadata),
                )
                for aggregate in cloud.aggregates
            ),
            flavors=tuple(map(self._flavor, cloud.flavors)),
            groups=tuple(
                _replace(
                    group,
                    name=self._fresh('group'),
                    project_id=self._optional('project', group.project_id),
                )
                for group in cloud.groups
            ),
            guests=tuple(map(self._guest, cloud.guests)),
            other_allocations={
                consumer: self._allocations(held)
                for consumer, held in cloud.other_allocations.items()
            },
            device_profiles={
                self._name('profile', name): tuple(map(self._pairs, groups))
                for name, groups in cloud.device_profiles.items()
            },
            disabled_cells=frozenset(
                self._name('cell', name)
                for name in sorted(cloud.disabled_cells)
            ),
            unmapped_hosts=frozenset(
                self._name('host', name)
                for name in sorted(cloud.unmapped_hosts)
            ),
            options=self._options(),
            config_problems=tuple(map(self._problem, cloud.config_problems)),
            gaps=tuple(
                model.Gap(gap.kind, self._name('cell', gap.name))
                if gap.kind == 'cell'
                else model.Gap(gap.kind, gap.name)
                for gap in cloud.gaps
            ),
        )
