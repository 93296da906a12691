"""What the weighers share."""

import abc
from collections.abc import Sequence
from typing import Any

import nova.conf
from nova.scheduler import utils as scheduler_utils
from nova.scheduler import weights
from oslo_log import log as logging

from nova_sched_ext import conf
from nova_sched_ext import prefilters
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler.hook import wrappers
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request

LOG = logging.getLogger(__name__)


class RankWeigher(weights.BaseHostWeigher):
    """Scores all hosts at once, and is neutral if it cannot."""

    minval = 0
    maxval = 1

    #: The name of the option, and of the aggregate key that overrides it.
    multiplier_name: str

    def __init__(self) -> None:
        # For a nova.conf that names this class instead of all_weighers.
        wrappers.install(prefilters.all_prefilters())

    @abc.abstractmethod
    def score(self, request: Request, hosts: list[Host]) -> list[float] | None:
        """From 0 to 1 for each host, or None for no opinion."""

    def weight_multiplier(self, host_state: Any) -> float:
        name, request = self.multiplier_name, current.request()
        # Nova asks once per host and pass, so take what shortcuts there are.
        default: float = (
            getattr(request.settings, name)
            if request
            else conf.value(nova.conf.CONF, name)
        )
        if request and not request.facts.may_have_metadata(name):
            return default
        return aggregates.multiplier(host_state, name, default)

    def weigh_objects(
        self, weighed_obj_list: Sequence[Any], weight_properties: Any
    ) -> list[float]:
        states = [weighed.obj for weighed in weighed_obj_list]
        return self._weigh(states, weight_properties) or [0.0] * len(states)

    def _weigh_object(self, obj: Any, weight_properties: Any) -> float:
        """Scores are ranks, and a host alone has none."""
        return 0.0

    def _weigh(self, states: list[Any], spec: Any) -> list[float] | None:
        if not states or scheduler_utils.request_is_rebuild(spec):
            return None
        try:
            request = current.request_for(spec, states, type(self).__name__)
            if not request.settings.enforcing:
                return None
            return self.score(request, request.hosts(states))
        except Exception:
            # Raising would leak a multi-create's earlier claims.
            LOG.exception('%s is neutral: it failed', type(self).__name__)
            return None
