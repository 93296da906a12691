"""What Placement knows, in as few calls as its API allows.

Inventories and allocations cost one call a provider each. Traits and
aggregates come from filtered listings, one for each trait or aggregate.
"""

import collections
from collections.abc import Collection, Iterable, Iterator
import dataclasses
import functools
from typing import Any

import os_traits

from nova_sched_ext.cloud import http
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from nova_sched_ext.progress import Progress

_Replies = Iterator[tuple[str, Any]]
_PROVIDERS = '/resource_providers'


class ProviderReader:
    def __init__(self, client: placement.Client, progress: Progress) -> None:
        self._client = client
        self._progress = progress

    def providers(self, aggregates: Iterable[str]) -> list[model.Provider]:
        """:param aggregates: the UUIDs of nova's aggregates."""
        listed = {
            entry['uuid']: entry
            for entry in self._client.get(_PROVIDERS)['resource_providers']
        }
        in_use = self._client.get('/traits?associated=true')['traits']
        traits = self._memberships('traits', 'required', in_use, listed)
        # Placement cannot list its aggregates. Of those that nova does not
        # mirror, only a sharing provider's bear on scheduling, and those of a
        # network's segment, which is a root without traits.
        sharing = [
            uuid
            for uuid, entry in listed.items()
            if os_traits.MISC_SHARES_VIA_AGGREGATE in traits[uuid]
            or not (traits[uuid] or entry['parent_provider_uuid'])
        ]
        known = set(aggregates)
        for _, reply in self._of_each('aggregates', sharing):
            known.update(reply['aggregates'])
        member_of = self._memberships('aggregates', 'member_of', known, listed)
        return [
            model.Provider(
                uuid=uuid,
                name=listed[uuid]['name'],
                root=listed[uuid]['root_provider_uuid'],
                parent=listed[uuid]['parent_provider_uuid'],
                traits=frozenset(traits[uuid]),
                aggregates=frozenset(member_of[uuid] & known),
                inventories={
                    name: _inventory(fields)
                    for name, fields in sorted(reply['inventories'].items())
                },
            )
            for uuid, reply in self._of_each('inventories', listed)
        ]

    def allocations(
        self, providers: Iterable[model.Provider]
    ) -> dict[str, model.Allocations]:
        """By consumer UUID."""
        stocked = [p.uuid for p in providers if p.inventories]
        held: dict[str, dict[str, dict[str, int]]] = {}
        for uuid, reply in self._of_each('allocations', stocked):
            for consumer, amounts in placement.amounts(reply).items():
                held.setdefault(consumer, {})[uuid] = amounts
        return dict(held)

    def _memberships(
        self,
        what: str,
        parameter: str,
        names: Collection[str],
        providers: Collection[str],
    ) -> dict[str, set[str]]:
        """Asks about each name or about each provider, whichever are fewer."""
        found = collections.defaultdict(set)
        if len(names) > len(providers):
            for uuid, reply in self._of_each(what, providers):
                found[uuid] = set(reply[what])
            return found
        paths = {name: f'{_PROVIDERS}?{parameter}={name}' for name in names}
        for name, reply in self._get_all(what, paths):
            for entry in reply['resource_providers']:
                found[entry['uuid']].add(name)
        return found

    def _of_each(self, what: str, providers: Iterable[str]) -> _Replies:
        paths = {uuid: f'{_PROVIDERS}/{uuid}/{what}' for uuid in providers}
        return self._get_all(what, paths)

    def _get_all(self, what: str, paths: dict[str, str]) -> _Replies:
        progress = functools.partial(self._progress, f'Reading {what}')
        get = self._client.get
        return http.ask_each(lambda key: get(paths[key]), paths, progress)


def _inventory(fields: dict[str, Any]) -> model.Inventory:
    return model.Inventory(
        **{f.name: fields[f.name] for f in dataclasses.fields(model.Inventory)}
    )
