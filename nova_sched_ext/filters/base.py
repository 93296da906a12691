"""What the rule filters share."""

from collections.abc import Iterable
from typing import Any

from nova.scheduler import filters
from nova.scheduler import utils as scheduler_utils
from oslo_log import log as logging

from nova_sched_ext import model
from nova_sched_ext import prefilters
from nova_sched_ext import reasons
from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler import fallback
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.hook import summary
from nova_sched_ext.scheduler.hook import wrappers
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules.base import Rule
from nova_sched_ext.scheduler.weighing import build_failures

LOG = logging.getLogger(__name__)

_BROKEN = model.Refusal(reasons.INTERNAL_ERROR)


class RuleFilter(filters.BaseHostFilter):
    """Runs a Rule over the hosts, in the configured mode."""

    # A rebuild stays on its host and claims nothing.
    RUN_ON_REBUILD = False

    rule: type[Rule]

    def __init__(self) -> None:
        # nova.conf may name this class directly, so all_filters never runs.
        wrappers.install(prefilters.all_prefilters())

    def host_passes(self, host_state: Any, spec_obj: Any) -> bool:
        return bool(self.filter_all([host_state], spec_obj))

    def filter_all(
        self, filter_obj_list: Iterable[Any], spec_obj: Any
    ) -> list[Any]:
        states = list(filter_obj_list)
        if not states or scheduler_utils.request_is_rebuild(spec_obj):
            return states
        name = type(self).__name__
        request = current.request_for(spec_obj, states, name)
        hosts = request.hosts(states)
        build_failures.forgive(request, hosts)
        refused = self._refusals(request, hosts)
        if not (request.facts.supervised or request.settings.enforcing):
            request.once(summary.log_judged)
        if not refused:
            return states

        if not request.choosing_alternates:
            for host, refusal in refused.items():
                request.refusals.setdefault(host.uuid, refusal)
        if LOG.isEnabledFor(logging.DEBUG):
            for host, refusal in refused.items():
                LOG.debug('%s refuses %s: %s', name, host.name, refusal)
        if not request.facts.supervised:
            fallback.safely(summary.log_filter, request, name, hosts, refused)
        if not request.settings.enforcing:
            return states
        return [host.state for host in hosts if host not in refused]

    def _refusals(
        self, request: Request, hosts: list[Host]
    ) -> dict[Host, model.Refusal]:
        """It never raises, or nova would leak a multi-create's claims."""
        try:
            rule = request.once(self.rule)
            if not rule.applies:
                return {}
        except Exception:
            LOG.exception('%s cannot read the request', type(self).__name__)
            return dict.fromkeys(hosts, _BROKEN)
        request.rules[type(self).__name__] = rule

        refused = _judge(rule, hosts)
        guests = len(request.guests) or field(request.spec, 'num_instances')
        # Refusals that may rest on old data are slow to confirm, so that is
        # done only if the request would otherwise run short of hosts.
        if refused and len(hosts) - len(refused) < (guests or 1):
            doubtful = fallback.safely(rule.hosts_to_rejudge) or ()
            again = [host for host in doubtful if refused.pop(host, None)]
            refused.update(_judge(rule, again))
        return refused


def _judge(rule: Rule, hosts: list[Host]) -> dict[Host, model.Refusal]:
    refused = {}
    passed, logged = rule.passed, False
    if passed and not rule.spans_hosts:
        hosts = [host for host in hosts if passed.get(host) != host.picks]
    for host in hosts:
        try:
            refusal = rule.judge(host)
        except Exception:
            # One odd host must not cost the request all the others.
            if not logged:
                LOG.exception('Cannot judge host %s', host.name)
            refusal, logged = _BROKEN, True
        if refusal is None:
            passed[host] = host.picks
        else:
            refused[host] = refusal
    return refused
