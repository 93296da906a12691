"""From a cloud file's short forms to a cloud with nothing left implicit."""

import collections
from collections.abc import Iterator, Mapping, Sequence
import contextlib
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import hardware
from nova_sched_ext.cloud.file import limits
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import names
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.cloud.file import servers
from nova_sched_ext.cloud.index import SEGMENT_PREFIX

_ZONE = 'availability_zone'


@contextlib.contextmanager
def _at(*steps: str | int) -> Iterator[None]:
    try:
        yield
    except location.Invalid as error:
        raise error.under(*steps) from None


def expand(given: document.Document) -> scenario.Scenario:
    """Raises Invalid."""
    base = given.snapshot or model.Cloud()
    if base.options:
        raise location.Invalid(
            'options belong at the top level', ('snapshot', 'options')
        )
    _check_size(given, base)
    builder = _Builder(dataclasses.replace(base, options=given.options))
    cloud = builder.build(given)
    catalog = servers.Catalog(cloud, builder.hosts)
    residents, requests = [], []
    for index, guests in enumerate(given.guests):
        with _at('guests', index):
            residents.append(catalog.residents(guests, ('guests', index)))
    for index, request in enumerate(given.requests):
        with _at('requests', index):
            requests.append(catalog.request(request, ('requests', index)))
    return scenario.Scenario(
        cloud,
        given.description.strip(),
        given.snapshot is not None,
        tuple(residents),
        tuple(requests),
    )


def _check_size(given: document.Document, base: model.Cloud) -> None:
    """Count before anything is made."""
    named = collections.Counter(host.name for host in base.hosts)
    for entry in given.hosts:
        named[entry.name] += entry.count or 1
    providers = sum(
        (entry.count or 1)
        * (1 + len(entry.bandwidth) + sum(gpus.count for gpus in entry.gpus))
        for entry in given.hosts
    )
    guests = sum((g.count or 1) * (named[g.host] or 1) for g in given.guests)
    guests += sum(request.count or 1 for request in given.requests)
    for what, count, limit, key in (
        ('hosts', named.total(), limits.HOSTS, 'hosts'),
        (
            'providers',
            len(base.providers) + providers,
            limits.PROVIDERS,
            'hosts',
        ),
        ('guests', len(base.guests) + guests, limits.GUESTS, 'guests'),
    ):
        if count > limit:
            raise location.Invalid(
                f'the cloud would have {count:,} {what}; the limit is '
                f'{limit:,}',
                (key,),
            )


class _Builder:
    def __init__(self, base: model.Cloud) -> None:
        self._base = base
        self._hosts = list(base.hosts)
        self._providers = list(base.providers)
        #: By name, and by the name of the entry that declared several.
        self.hosts = names.Index[model.Host]('host')
        for host in base.hosts:
            self.hosts.add(host, host.name, host.node)
        self._aggregates = {a.name: a for a in base.aggregates}
        self._joined: dict[str, list[model.Host]] = {}

    def build(self, given: document.Document) -> model.Cloud:
        for index, aggregate in enumerate(given.aggregates):
            with _at('aggregates', index):
                self._declare_aggregate(aggregate)
        for index, hosts in enumerate(given.hosts):
            with _at('hosts', index):
                self._add_hosts(hosts)
        for index, aggregate in enumerate(given.aggregates):
            for name in aggregate.hosts:
                self._joined[aggregate.name] += self.hosts.all(
                    name, 'aggregates', index, 'hosts'
                )
        self._mirror_aggregates()
        base = self._base
        flavors = _flavors(given.flavors, base.flavors)
        return dataclasses.replace(
            base,
            hosts=tuple(self._hosts),
            providers=tuple(self._providers),
            aggregates=tuple(
                self._with_members(aggregate)
                for aggregate in self._all_aggregates()
            ),
            flavors=(*base.flavors, *flavors),
            groups=(*base.groups, *_groups(given.groups, base.groups)),
            device_profiles={**base.device_profiles, **given.device_profiles},
            custom_traits=base.custom_traits | self._new_traits(flavors),
            disabled_cells=base.disabled_cells | self._cells(given),
        )

    def _cells(self, given: document.Document) -> set[str]:
        """Those that the file disables."""
        cells = names.Index[str]('cell')
        for cell in sorted({host.cell for host in self._hosts}):
            cells.add(cell, cell)
        return {cells.one(n, 'disabled_cells') for n in given.disabled_cells}

    def _all_aggregates(self) -> list[model.Aggregate]:
        known = {aggregate.name for aggregate in self._base.aggregates}
        added = [a for a in self._aggregates.values() if a.name not in known]
        return [*self._base.aggregates, *added]

    def _declare_aggregate(self, entry: document.Aggregate) -> None:
        if entry.name in self._aggregates:
            raise location.Invalid(
                f'there is an aggregate named {location.quote(entry.name)} '
                f'already',
                ('name',),
            )
        zone = {_ZONE: entry.zone} if entry.zone else {}
        self._join(entry.name, [], {**entry.metadata, **zone})

    def _join(
        self, name: str, hosts: list[model.Host], metadata: Mapping[str, str]
    ) -> None:
        if name not in self._aggregates:
            self._aggregates[name] = model.Aggregate(
                names.uuid_of('aggregate', name), name, metadata=metadata
            )
        self._joined.setdefault(name, []).extend(hosts)

    def _add_hosts(self, entry: document.Hosts) -> None:
        machine = hardware.Machine(entry)
        hosts = [
            machine.host(name, number)
            for number, name in enumerate(
                names.numbered(entry.name, entry.count)
            )
        ]
        for host in hosts:
            self.hosts.define(host.name, [host])
            self._providers += machine.providers(host)
        if entry.count:
            self.hosts.define(entry.name, hosts)
        self._hosts += hosts
        if entry.zone:
            self._join(f'zone:{entry.zone}', hosts, {_ZONE: entry.zone})
        if entry.rack:
            options = self._base.options.get('nova_sched_ext', {})
            key = str(options.get('failure_domain_key') or 'failure_domain')
            self._join(f'rack:{entry.rack}', hosts, {key: entry.rack})
        for segment in entry.segments:
            self._join(f'{SEGMENT_PREFIX}{segment}', hosts, {})
        for name in entry.aggregates:
            if name not in self._aggregates:
                raise location.Invalid(
                    f'there is no aggregate {location.quote(name)}'
                    f'{location.suggest(name, self._aggregates)}',
                    ('aggregates',),
                )
            self._join(name, hosts, {})

    def _with_members(self, aggregate: model.Aggregate) -> model.Aggregate:
        joined = [host.name for host in self._joined.get(aggregate.name, ())]
        if not joined:
            return aggregate
        hosts = tuple(dict.fromkeys([*aggregate.hosts, *joined]))
        return dataclasses.replace(aggregate, hosts=hosts)

    def _mirror_aggregates(self) -> None:
        """Nova's API copies each membership to Placement."""
        mirrored = collections.defaultdict(set)
        zones: dict[str, str] = {}
        for name, hosts in self._joined.items():
            aggregate = self._aggregates[name]
            zone = aggregate.metadata.get(_ZONE)
            for host in hosts:
                mirrored[host.uuid].add(aggregate.uuid)
                if zone and zones.setdefault(host.name, zone) != zone:
                    raise location.Invalid(
                        f'the host {host.name} would be in the zones '
                        f'{zones[host.name]} and {zone}',
                        ('aggregates',),
                    )
        self._providers = [
            dataclasses.replace(p, aggregates=p.aggregates | mirrored[p.uuid])
            if p.uuid in mirrored
            else p
            for p in self._providers
        ]

    def _new_traits(self, flavors: Sequence[model.Flavor]) -> set[str]:
        """A short form creates the custom traits that it mentions."""
        added = self._providers[len(self._base.providers) :]
        traits = set().union(*{provider.traits for provider in added})
        for flavor in flavors:
            traits.update(
                key.partition(':')[2]
                for key in flavor.extra_specs
                if key.startswith('trait')
            )
        return {trait for trait in traits if trait.startswith('CUSTOM_')}


def _check_unique(key: str, new: Sequence[str], old: Sequence[str]) -> None:
    index = names.Index[None](key.removesuffix('s'))
    index.add(None, *old)
    for position, name in enumerate(new):
        with _at(key, position):
            index.define(name, ())


def _flavors(
    entries: Sequence[document.Flavor], known: Sequence[model.Flavor]
) -> list[model.Flavor]:
    _check_unique(
        'flavors', [e.name for e in entries], [f.name for f in known]
    )
    return [model.Flavor(**vars(entry)) for entry in entries]


def _groups(
    entries: Sequence[document.Group], known: Sequence[model.Group]
) -> list[model.Group]:
    _check_unique('groups', [e.name for e in entries], [g.name for g in known])
    for index, entry in enumerate(entries):
        if entry.max_server_per_host and entry.policy != 'anti-affinity':
            raise location.Invalid(
                'only the policy anti-affinity takes this key',
                ('groups', index, 'max_server_per_host'),
            )
    return [
        model.Group(names.uuid_of('group', entry.name), **vars(entry))
        for entry in entries
    ]
