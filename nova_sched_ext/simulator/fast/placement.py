"""The part of Placement's API that scheduling uses, answered from memory."""

from collections.abc import Callable, Iterable, Mapping
import dataclasses
import functools
import re
from typing import Any, NamedTuple
from urllib import parse

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from nova_sched_ext.evaluator.candidates import causes
from nova_sched_ext.evaluator.candidates.generator import Generator
from nova_sched_ext.evaluator.candidates.generator import known_traits
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.summaries import Summaries
from nova_sched_ext.scheduler import query_string

_PROVIDER_PART = re.compile(r'/resource_providers/([^/]+)/(\w+)(?:/(\w+))?')
_CONSUMER = '/allocations/'
_OWNER = {'project_id': 'any', 'user_id': 'any', 'consumer_generation': None}


class Reply(NamedTuple):
    """As much of a ``requests.Response`` as nova's report client reads."""

    status_code: int
    body: Any = None

    def __bool__(self) -> bool:
        return self.status_code < 400

    @property
    def text(self) -> str:
        return str(self.body)

    def json(self) -> Any:
        return self.body

    def raise_for_status(self) -> None:
        if not self:
            raise OSError(self.text)


def _error(status: int, detail: object) -> Reply:
    error = {'code': 'placement.undefined_code', 'detail': str(detail)}
    return Reply(status, {'errors': [error]})


class Placement:
    """Stands in for the keystoneauth adapter of nova's report client.

    :param cannot_play: is called with the reason if real Placement might
        answer differently. An exception would not do, as the plugin catches
        them all.
    """

    def __init__(
        self, cloud: model.Cloud, cannot_play: Callable[[str], None]
    ) -> None:
        # Claims reach Placement before the conductor records them, so it
        # needs a State of its own.
        self._state = State(cloud)
        self._summaries = Summaries(self._state)
        self._generator = functools.cache(
            lambda text: Generator(text, self._state, needs_root=False)
        )
        self._cannot_play = cannot_play
        #: Allocations by consumer.
        self._held = dict(cloud.other_allocations)
        for guest in cloud.guests:
            self._held[guest.uuid] = guest.allocations
            if move := guest.migration:
                self._held[move.uuid] = move.allocations

    def get(self, url: str, **_: object) -> Reply:
        path, _mark, query = url.partition('?')
        if path == '/allocation_candidates':
            return self._candidates(query)
        if path.startswith(_CONSUMER):
            held = self._held.get(path.removeprefix(_CONSUMER), {})
            shares = {p: {'resources': dict(a)} for p, a in held.items()}
            return Reply(200, {'allocations': shares, **_OWNER})
        if path == '/resource_providers':
            return self._providers(query)
        if path == '/traits':
            return self._traits(query)
        if found := _PROVIDER_PART.fullmatch(path):
            return self._provider_part(*found.groups())
        return self._unknown(path)

    def put(self, url: str, json: Any, **_: object) -> Reply:
        return self.post(url, {url.removeprefix(_CONSUMER): json})

    def post(self, url: str, json: Any, **_: object) -> Reply:
        """Replaces the allocations of all these consumers, or of none."""
        state = self._state
        wanted = {uuid: placement.amounts(body) for uuid, body in json.items()}
        pools = {
            (provider, name)
            for allocations in wanted.values()
            for provider, amounts in allocations.items()
            for name in amounts
        }
        before, mark = {p: state.usage[p] for p in pools}, state.mark()
        for consumer in wanted:
            state.hold(_negated(self._held.get(consumer, {})))
        for allocations in wanted.values():
            if refusal := self._why_no_room(allocations, before):
                state.undo(mark)
                return _error(409, refusal)
            state.hold(allocations)
        state.forget_undo()
        self._held.update(wanted)
        return Reply(204)

    def delete(self, url: str, **_: object) -> Reply:
        if not self._held.get(url.removeprefix(_CONSUMER)):
            return _error(404, 'No allocations')
        return self.put(url, {'allocations': {}})

    def _why_no_room(
        self,
        allocations: model.Allocations,
        used_before: Mapping[tuple[str, str], int],
    ) -> object:
        state = self._state
        for uuid, amounts in allocations.items():
            for name, amount in amounts.items():
                # A provider that is over its capacity may keep what it has.
                grows = (
                    state.usage[uuid, name] + amount > used_before[uuid, name]
                )
                if grows and (
                    refusal := causes.judge_amount(
                        state, state.providers[uuid], name, amount
                    )
                ):
                    return refusal
        return None

    def _candidates(self, query: str) -> Reply:
        state, generator = self._state, self._generator(query)
        if generator.rejected:
            return _error(400, generator.rejected)
        named = self._roots(g.in_tree for g in generator.query.groups.values())
        found = [
            candidate
            for host in state.hosts
            if not named or host.uuid in named
            for candidate in generator.candidates(host)
        ]
        if (limit := generator.query.limit) and len(found) > limit > 1:
            self._cannot_play(
                f'Placement would choose {limit} of {len(found)} candidates; '
                f'raise [scheduler] max_placement_results in its options'
            )
        found = found[:limit]
        roots = self._roots(u for each in found for u in each['allocations'])
        summaries = {
            provider.uuid: self._summaries[provider.uuid]
            for root in sorted(roots)
            for provider in state.trees[root]
        }
        return Reply(
            200,
            {'allocation_requests': found, 'provider_summaries': summaries},
        )

    def _roots(self, uuids: Iterable[str | None]) -> set[str]:
        known = self._state.providers
        return {known[u].root if u in known else u for u in uuids if u}

    def _providers(self, query: str) -> Reply:
        wanted = query_string.Query(query).groups['']
        if unknown := set(wanted.required) - known_traits(self._state):
            return _error(400, f'No such traits: {sorted(unknown)}')
        named = self._roots([wanted.in_tree])
        found = [
            {
                'uuid': provider.uuid,
                'name': provider.name,
                'root_provider_uuid': provider.root,
                'parent_provider_uuid': provider.parent,
            }
            for provider in self._state.providers.values()
            if (not named or provider.root in named)
            and provider.traits.issuperset(wanted.required)
            and provider.traits.isdisjoint(wanted.forbidden)
            and all(provider.aggregates & one for one in wanted.member_of)
            and provider.aggregates.isdisjoint(wanted.not_member_of)
            and all(
                name in provider.inventories
                and not causes.judge_amount(self._state, provider, name, n)
                for name, n in wanted.resources.items()
            )
        ]
        return Reply(200, {'resource_providers': found})

    def _traits(self, query: str) -> Reply:
        (listed,) = parse.parse_qs(query)['name']
        asked = listed.removeprefix('in:').split(',')
        known = known_traits(self._state)
        return Reply(200, {'traits': [t for t in asked if t in known]})

    def _provider_part(self, uuid: str, part: str, name: str | None) -> Reply:
        if not (provider := self._state.providers.get(uuid)):
            return _error(404, 'No such provider')
        inventories = {
            key: dataclasses.asdict(inventory)
            for key, inventory in provider.inventories.items()
        }
        if name:
            found = inventories.get(name)
            return Reply(200, found) if found else _error(404, 'No inventory')
        parts = {
            'aggregates': sorted(provider.aggregates),
            'inventories': inventories,
            'traits': sorted(provider.traits),
            'usages': {n: self._state.usage[uuid, n] for n in inventories},
        }
        if part not in parts:
            return self._unknown(f'/resource_providers/UUID/{part}')
        return Reply(200, {part: parts[part]})

    def _unknown(self, path: str) -> Reply:
        self._cannot_play(f'the scheduler asks Placement for {path}')
        return _error(501, path)


def _negated(allocations: model.Allocations) -> model.Allocations:
    return {
        uuid: {name: -amount for name, amount in amounts.items()}
        for uuid, amounts in allocations.items()
    }
