"""Builds a cloud from the short entries that people write by hand."""

import collections
from collections.abc import Iterable, Sequence
import dataclasses
from typing import Any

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


def expand(given: document.Document) -> scenario.Scenario:
    """Raises Invalid."""
    base = given.snapshot or model.Cloud()
    if base.options:
        raise location.Invalid(
            'options belong at the top level', ('snapshot', 'options')
        )
    _check_size(given, base)
    cloud = dataclasses.replace(base, options=given.options)
    hosts = names.Index[model.Host](
        'host', ((host, host.name, host.node) for host in base.hosts)
    )
    cloud = _with_flavors(_with_hosts(cloud, given, hosts), given)
    cloud = _with_groups(cloud, given)
    catalog = servers.Catalog(cloud, hosts)
    residents, requests = [], []
    for index, guests in enumerate(given.guests):
        with location.under('guests', index):
            residents.append(catalog.residents(guests, ('guests', index)))
    for index, request in enumerate(given.requests):
        with location.under('requests', index):
            requests.append(catalog.request(request, ('requests', index)))
    return scenario.Scenario(
        cloud,
        given.description.strip(),
        given.snapshot is not None,
        tuple(residents),
        tuple(requests),
    )


def _check_size(given: document.Document, base: model.Cloud) -> None:
    """Refuse a cloud that is too large before any of it is built."""
    named = collections.Counter(host.name for host in base.hosts)
    for entry in given.hosts:
        named[entry.name] += entry.count or 1
    providers = len(base.providers) + sum(
        (entry.count or 1)
        * (1 + len(entry.bandwidth) + sum(gpus.count for gpus in entry.gpus))
        for entry in given.hosts
    )
    guests = sum((g.count or 1) * (named[g.host] or 1) for g in given.guests)
    guests += sum(request.count or 1 for request in given.requests)
    for what, count, limit, key in (
        ('hosts', named.total(), limits.HOSTS, 'hosts'),
        ('providers', providers, limits.PROVIDERS, 'hosts'),
        ('guests', len(base.guests) + guests, limits.GUESTS, 'guests'),
    ):
        if count > limit:
            raise location.Invalid(
                f'the cloud would have {count:,} {what}; the limit is '
                f'{limit:,}',
                (key,),
            )


def _with_hosts(
    base: model.Cloud, given: document.Document, index: names.Index[model.Host]
) -> model.Cloud:
    """:param index: the hosts by name. The new ones are added to it."""
    aggregates = _Aggregates(base, given.aggregates)
    hosts, providers = list(base.hosts), list[model.Provider]()
    for position, entry in enumerate(given.hosts):
        with location.under('hosts', position):
            machine = hardware.Machine(entry)
            added = machine.hosts()
            for host in added:
                index.define(host.name, [host])
                providers += machine.providers(host)
            if entry.count:
                index.define(entry.name, added)
            aggregates.add_hosts(entry, added)
            hosts += added
    for position, aggregate in enumerate(given.aggregates):
        for name in aggregate.hosts:
            members = index.all(name, 'aggregates', position, 'hosts')
            aggregates.join(aggregate.name, members)
    cells = {host.cell for host in hosts}
    traits = {trait for provider in providers for trait in provider.traits}
    return dataclasses.replace(
        base,
        hosts=tuple(hosts),
        providers=aggregates.mirrored([*base.providers, *providers]),
        aggregates=aggregates.with_members(),
        custom_traits=base.custom_traits | _custom(traits),
        disabled_cells=base.disabled_cells.union(
            names.choose('cell', name, cells, 'disabled_cells')
            for name in given.disabled_cells
        ),
    )


class _Aggregates:
    """The aggregates that a file lists, and those that its hosts imply."""

    def __init__(
        self, base: model.Cloud, declared: Sequence[document.Aggregate]
    ) -> None:
        self._all = list(base.aggregates)
        self._by_name = {each.name: each for each in base.aggregates}
        self._joined: dict[str, list[model.Host]] = {}
        options = base.options.get('nova_sched_ext', {})
        self._rack = str(options.get('failure_domain_key') or 'failure_domain')
        _check_new('aggregates', declared, base.aggregates)
        for entry in declared:
            zone = {_ZONE: entry.zone} if entry.zone else {}
            self.join(entry.name, [], **{**entry.metadata, **zone})

    def join(
        self, name: str, hosts: list[model.Host], /, **metadata: str
    ) -> None:
        """Add hosts to an aggregate. A new one gets this metadata."""
        if name not in self._by_name:
            uuid = names.uuid_of('aggregate', name)
            self._by_name[name] = model.Aggregate(uuid, name, (), metadata)
            self._all.append(self._by_name[name])
        self._joined.setdefault(name, []).extend(hosts)

    def add_hosts(
        self, entry: document.Hosts, hosts: list[model.Host]
    ) -> None:
        if entry.zone:
            self.join(f'zone:{entry.zone}', hosts, **{_ZONE: entry.zone})
        if entry.rack:
            self.join(f'rack:{entry.rack}', hosts, **{self._rack: entry.rack})
        for segment in entry.segments:
            self.join(f'{SEGMENT_PREFIX}{segment}', hosts)
        for name in entry.aggregates:
            known = names.choose(
                'aggregate', name, self._by_name, 'aggregates'
            )
            self.join(known, hosts)

    def with_members(self) -> tuple[model.Aggregate, ...]:
        found = []
        for each in self._all:
            if joined := [h.name for h in self._joined.get(each.name, ())]:
                hosts = tuple(dict.fromkeys([*each.hosts, *joined]))
                each = dataclasses.replace(each, hosts=hosts)
            found.append(each)
        return tuple(found)

    def mirrored(
        self, providers: list[model.Provider]
    ) -> tuple[model.Provider, ...]:
        """Nova's API copies each membership to Placement, so this does too."""
        joined = collections.defaultdict(set)
        zones: dict[str, str] = {}
        for name, hosts in self._joined.items():
            aggregate = self._by_name[name]
            zone = aggregate.metadata.get(_ZONE)
            for host in hosts:
                joined[host.uuid].add(aggregate.uuid)
                if zone and zones.setdefault(host.name, zone) != zone:
                    raise location.Invalid(
                        f'the host {host.name} would be in the zones '
                        f'{zones[host.name]} and {zone}',
                        ('aggregates',),
                    )
        return tuple(
            dataclasses.replace(p, aggregates=p.aggregates | joined[p.uuid])
            if p.uuid in joined
            else p
            for p in providers
        )


def _with_flavors(base: model.Cloud, given: document.Document) -> model.Cloud:
    _check_new('flavors', given.flavors, base.flavors)
    flavors = tuple(model.Flavor(**vars(entry)) for entry in given.flavors)
    keys = (key for flavor in flavors for key in flavor.extra_specs)
    traits = (key.partition(':')[2] for key in keys if key.startswith('trait'))
    return dataclasses.replace(
        base,
        flavors=base.flavors + flavors,
        device_profiles={**base.device_profiles, **given.device_profiles},
        custom_traits=base.custom_traits | _custom(traits),
    )


def _with_groups(base: model.Cloud, given: document.Document) -> model.Cloud:
    _check_new('groups', given.groups, base.groups)
    groups = list(base.groups)
    for index, entry in enumerate(given.groups):
        if entry.max_server_per_host and entry.policy != 'anti-affinity':
            raise location.Invalid(
                'only the policy anti-affinity takes this key',
                ('groups', index, 'max_server_per_host'),
            )
        uuid = names.uuid_of('group', entry.name)
        groups.append(model.Group(uuid, **vars(entry)))
    return dataclasses.replace(base, groups=tuple(groups))


def _custom(traits: Iterable[str]) -> set[str]:
    """A custom trait that the file mentions is taken to exist in Placement."""
    return {trait for trait in traits if trait.startswith('CUSTOM_')}


def _check_new(key: str, new: Sequence[Any], old: Sequence[Any]) -> None:
    index = names.Index[None](key[:-1], ((None, each.name) for each in old))
    for position, entry in enumerate(new):
        with location.under(key, position):
            index.define(entry.name, ())
