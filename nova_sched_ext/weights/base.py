"""What the weighers share."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import nova.conf
from nova.scheduler import utils as scheduler_utils
from nova.scheduler import weights
from oslo_log import log as logging

from nova_sched_ext import conf
from nova_sched_ext import prefilters
from nova_sched_ext.policy import multipliers
from nova_sched_ext.policy import ranking
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler.hook import wrappers
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request

LOG = logging.getLogger(__name__)

_KEPT_ATTRIBUTE = '_nova_sched_ext_'


class RankWeigher(weights.BaseHostWeigher):
    """Scores all hosts at once, and is neutral if it cannot."""

    minval = 0
    maxval = 1

    #: The name of the option, and of the aggregate key that overrides it.
    multiplier_name: str
    # The other aggregate keys that bear on the multiplier.
    _other_keys: Sequence[str] = ()

    def __init__(self) -> None:
        # nova.conf may name this class directly, so all_weighers never runs.
        wrappers.install(prefilters.all_prefilters())

    @abc.abstractmethod
    def score(self, request: Request, hosts: list[Host]) -> list[float] | None:
        """From 0 to 1 for each host, or None for no opinion."""

    def weight_multiplier(self, host_state: Any) -> float:
        # Nova does not pass the request here, so ``_weigh`` has left the
        # answer on each host that it scored.
        name = self.multiplier_name
        kept: float | None = getattr(host_state, _KEPT_ATTRIBUTE + name, None)
        if kept is not None:
            return kept
        rule = self._multiplier_rule(conf.value(nova.conf.CONF, name))
        return rule(aggregates.checked(host_state.aggregates, name))

    def weigh_objects(
        self, weighed_obj_list: Sequence[Any], weight_properties: Any
    ) -> list[float]:
        states = [weighed.obj for weighed in weighed_obj_list]
        return self._weigh(states, weight_properties) or [0.0] * len(states)

    def rehearse(self, states: Sequence[Any], spec: Any) -> list[float]:
        """In report mode, what ``weigh_objects`` would give under enforce."""
        scores = self._weigh(list(states), spec, rehearsing=True)
        return scores or [0.0] * len(states)

    def _weigh_object(self, obj: Any, weight_properties: Any) -> float:
        """Nova requires this method, but one host alone has no rank."""
        return 0.0

    def _weigh(
        self, states: list[Any], spec: Any, rehearsing: bool = False
    ) -> list[float] | None:
        if not states or scheduler_utils.request_is_rebuild(spec):
            return None
        try:
            request = current.request_for(spec, states, type(self).__name__)
            by_state = request.once(self._multipliers)
            factors = [by_state[state] for state in states]
            attribute = _KEPT_ATTRIBUTE + self.multiplier_name
            for state, factor in zip(states, factors, strict=True):
                setattr(state, attribute, factor)
            if not (request.settings.enforcing or rehearsing):
                return None
            scores = self.score(request, request.hosts(states))
            if not scores or by_state.everywhere is not None:
                return scores
            return ranking.aligned(scores, factors)
        except Exception:
            # Raising would leak a multi-create's earlier claims.
            LOG.exception('%s is neutral: it failed', type(self).__name__)
            return None

    def _multiplier_rule(
        self, default: float
    ) -> Callable[[Sequence[Mapping[str, str]]], float]:
        """Gives a host's multiplier from the metadata of its aggregates."""

        def rule(metadata: Sequence[Mapping[str, str]]) -> float:
            found = multipliers.override(metadata, self.multiplier_name)
            return default if found is None else found

        return rule

    def _multipliers(self, request: Request) -> aggregates.PerHost[float]:
        name = self.multiplier_name
        rule = self._multiplier_rule(getattr(request.settings, name))
        keys = name, *self._other_keys
        return aggregates.PerHost(
            lambda of_host: rule(aggregates.checked(of_host, name)),
            overridden=any(map(request.facts.may_have_metadata, keys)),
        )
