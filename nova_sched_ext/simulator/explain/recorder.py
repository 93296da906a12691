"""Watches one request go through an embedded scheduler.

Only this scheduler's own objects are wrapped, never nova's classes. The one
thing that it changes is to keep guests off the hosts that cannot be judged.
"""

from collections.abc import Iterable, Mapping, Set
import dataclasses
import itertools
from typing import Any
from urllib import parse

from nova import context as nova_context

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.filters import base as rule_filters
from nova_sched_ext.model import Refusal
from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler import weighing_loop
from nova_sched_ext.scheduler.weighing import fullness
from nova_sched_ext.simulator import results
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.explain import filter_refusals


@dataclasses.dataclass
class Answer:
    """A query for allocation candidates, and what came of it."""

    query: str
    #: Why it got no answer; None if it got one.
    failure: Refusal | None = None
    providers: frozenset[str] = frozenset()
    candidates: int = 0


class Recorder:
    """What the scheduler did with each host, by compute node UUID."""

    def __init__(
        self, nova: services.Embedded, scheduler: Any, unjudged: Set[str]
    ) -> None:
        self.unjudged = unjudged
        self.answers: list[Answer] = []
        #: The hosts that the scheduler went on with after Placement's answer.
        self.loaded: set[str] = set()
        #: For each host that a filter removed, how many of the request's
        #: guests were placed by then, and why it was removed.
        self.filtered: dict[str, tuple[int, Stop]] = {}
        #: What the plugin would have refused, were it not in report mode.
        self.reported: dict[str, Stop] = {}
        self.claimed: list[model.Allocations] = []
        #: The providers of the claims that failed, with our rules' reason.
        self.unclaimed: dict[str, Refusal | None] = {}
        self.ranking: list[results.Ranked] = []
        self._nova = nova
        self._manager = manager = scheduler.host_manager
        self._originals: dict[str, Any] = {}
        for owner, name, watcher in (
            (nova.placement, 'get_allocation_candidates', self._ask),
            (nova.placement, 'claim_resources', self._claim),
            (manager.filter_handler, 'get_filtered_objects', self._filter),
            (manager.weight_handler, 'get_weighed_objects', self._weigh),
        ):
            self._originals[name] = getattr(owner, name)
            setattr(owner, name, watcher)

    def unsuitable(self, spec: Any) -> dict[str, Stop]:
        """The hosts that would refuse the request even if they had room.

        The scheduler never shows a full host to its filters.
        """
        context = nova_context.get_admin_context()
        states = self._manager.get_host_states_by_uuids(context, None, spec)
        found: dict[str, Stop] = {}
        for state, each in itertools.product(
            states, self._manager.enabled_filters
        ):
            name = type(each).__name__
            if (
                name in filter_facts.BY_SETUP
                and state.uuid not in found
                and not each.host_passes(state, spec)
            ):
                refusal = filter_refusals.describe(each, state, spec)
                found[state.uuid] = Stop(name, refusal)
        return found

    def _ask(self, context: Any, resources: Any) -> Any:
        # The prefilters still amend the query, so note what Placement gets.
        heard: list[Any] = []
        self._nova.listeners.append(lambda _, reply: heard.append(reply))
        try:
            return self._originals['get_allocation_candidates'](
                context, resources
            )
        finally:
            self._nova.listeners.pop()
            self.answers.append(_answer(heard, resources))

    def _claim(
        self, context: Any, guest: str, candidate: Any, *args: Any, **kw: Any
    ) -> Any:
        claimed = self._originals['claim_resources'](
            context, guest, candidate, *args, **kw
        )
        if claimed:
            self.claimed.append(placement.amounts(candidate))
            # A forced host is claimed without passing any filter.
            self.loaded.update(candidate['allocations'])
        else:
            request = current.request()
            refusals = request.refusals if request else {}
            for uuid in candidate['allocations']:
                self.unclaimed[uuid] = refusals.get(uuid)
        return claimed

    def _filter(
        self, filters: Any, states: Iterable[Any], spec: Any, index: int = 0
    ) -> list[Any]:
        remaining = list(states)
        self.loaded.update(state.uuid for state in remaining)
        for each in filters:
            if not remaining:
                break
            name, before = type(each).__name__, remaining
            remaining = list(
                self._originals['get_filtered_objects'](
                    [each], before, spec, index
                )
                or ()
            )
            ours: Mapping[str, Refusal] = {}
            if isinstance(each, rule_filters.RuleFilter):
                ours = current.request_for(
                    spec, before, f'{name}:{index}'
                ).refusals
            kept = {state.uuid for state in remaining}
            for state in before:
                refusal = ours.get(state.uuid)
                if state.uuid not in kept:
                    refusal = refusal or filter_refusals.describe(
                        each, state, spec
                    )
                    self.filtered[state.uuid] = index, Stop(name, refusal)
                elif refusal and not index:
                    self.reported.setdefault(state.uuid, Stop(name, refusal))
        return [s for s in remaining if s.uuid not in self.unjudged]

    def _weigh(self, weighers: Any, states: Any, spec: Any) -> Any:
        if self.ranking:
            weigh = self._originals['get_weighed_objects']
            return weigh(weighers, states, spec)
        states = list(states)
        shares: dict[Any, dict[str, float]] = {state: {} for state in states}

        def note(weigher: Any, added: list[float]) -> None:
            for state, share in zip(states, added, strict=True):
                # Adding zero turns -0.0 into 0.0.
                shares[state][type(weigher).__name__] = share + 0.0

        weighed = weighing_loop.weigh(weighers, states, spec, listener=note)
        request = current.request_for(spec, states, type(self).__name__)
        hosts = request.hosts([each.obj for each in weighed])
        self.ranking = [
            results.Ranked(
                host.name,
                host.state.nodename,
                each.weight,
                shares[host.state],
                tuple(map(str, fullness.last_room_taken(request, host))),
            )
            for each, host in zip(weighed, hosts, strict=True)
        ]
        return weighed


def _answer(heard: list[Any], resources: Any) -> Answer:
    if not heard:
        # The plugin sends no query that both requires and forbids a trait.
        refusal = Refusal('traits-contradict')
        return Answer(resources.to_querystring(), refusal)
    reply = heard[0]
    query, body = parse.urlsplit(reply.url).query, reply.json()
    if not reply.ok:
        lines = body['errors'][0]['detail'].strip().splitlines()
        facts = {'status': reply.status_code, 'detail': lines[-1].strip()}
        return Answer(query, Refusal('query-rejected', facts))
    candidates = body['allocation_requests']
    providers = frozenset(u for c in candidates for u in c['allocations'])
    return Answer(query, None, providers, len(candidates))
