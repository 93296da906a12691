"""Installs the hook, and wraps the calls that the rules depend on.

Filters run after Placement has answered, with a limited list. They see
no traits, no live usage and no empty answer, and nova has no plug-in point
before the query. So this wraps the scheduler's request and its two Placement
calls. Outside a scheduling request the wrappers pass calls through.
"""

from collections.abc import Iterable, Sequence
import inspect
import time
from typing import Any

from nova import exception
import nova.conf
from nova.scheduler import manager
from nova.scheduler import utils as scheduler_utils
from nova.scheduler.client import report
from oslo_log import log as logging
import oslo_messaging

from nova_sched_ext import conf
from nova_sched_ext import reasons
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler import fallback
from nova_sched_ext.scheduler import query
from nova_sched_ext.scheduler.facts import census
from nova_sched_ext.scheduler.hook import claims
from nova_sched_ext.scheduler.hook import fast_paths
from nova_sched_ext.scheduler.hook import startup
from nova_sched_ext.scheduler.hook import summary
from nova_sched_ext.scheduler.hook.allocation_candidates import Amender
from nova_sched_ext.scheduler.hook.allocation_candidates import Candidates
from nova_sched_ext.scheduler.hook.diagnosis import Diagnosis
from nova_sched_ext.scheduler.hook.diagnosis import budget
from nova_sched_ext.scheduler.hook.patching import Given
from nova_sched_ext.scheduler.hook.patching import Proceed
from nova_sched_ext.scheduler.hook.patching import Target
from nova_sched_ext.scheduler.hook.report_mode import ReportMode
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.request_state import Pick
from nova_sched_ext.scheduler.weighing import inflight

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

# Nova cuts a fault's text at this length.
_FAULT_LENGTH = 255

# None while the hook is off.
_prefilters: Sequence[Amender] | None = None
_warned_of: list[str] = []


def install(prefilters: Sequence[Amender]) -> None:
    """Called whenever nova loads one of our classes. Repeats are harmless.

    A bad option raises, which stops the scheduler's start. If nova's methods
    have changed, the hook only stays off.
    """
    global _prefilters
    startup.route_logs()
    conf.register_opts(CONF)
    settings = conf.read(CONF)
    aggregates.forget_warnings()
    problems = mismatches() if settings.placement_hook else []
    hook, why_no_cache = settings.placement_hook and not problems, None
    if settings.placement_hook:
        _prefilters = prefilters if hook else None
    for target in (*_TARGETS, *fast_paths.TARGETS) if hook else ():
        if not target.mismatch():
            target.wrap()
    if hook and settings.cache_hosts:
        # Only a scheduler with cache_hosts loads the cache.
        from nova_sched_ext.scheduler.hook import cache

        why_no_cache = cache.install()
    starting = startup.is_first_load()
    if problems and (starting or problems != _warned_of):
        LOG.warning(
            'The Placement hook stays off, because it does not fit this '
            'nova: %s. The filters read Placement themselves.',
            '; '.join(problems),
        )
    _warned_of[:] = problems
    if starting:
        inflight.forget()
        census.forget()
        budget.forget()
        _announce(settings, hook, why_no_cache)


def _announce(
    settings: conf.Settings, hook: bool, why_no_cache: str | None
) -> None:
    cache = hook and settings.cache_hosts and not why_no_cache
    if why_no_cache:
        LOG.warning(
            'cache_hosts has no effect: %s. Nova loads the hosts itself.',
            why_no_cache,
        )
    if hook and settings.metrics_dir:
        # Only a scheduler with metrics_dir loads this and prometheus_client.
        from nova_sched_ext.scheduler.hook import metrics

        # Writing zeros now reveals a bad folder at start-up, and lets
        # Prometheus see each counter's first increase.
        metrics.add(settings.metrics_dir, {})
    try:
        startup.announce(settings, hook=hook, cache=cache)
    except Exception as error:
        # If a class cannot be loaded, nova is about to say so itself.
        LOG.warning('Cannot describe the configuration: %s', error)


def serves(loaded_classes: Iterable[type]) -> bool:
    """Whether the hook serves a scheduler that has loaded these classes.

    A process may hold several schedulers, and not all need use the plugin.
    """
    return (
        _prefilters is not None
        and conf.read(CONF).placement_hook
        and any(map(startup.is_ours, loaded_classes))
    )


def mismatches() -> list[str]:
    """What the hook needs and the installed nova lacks."""
    problems = [p for target in _TARGETS if (p := target.mismatch())]
    # The attributes are private, so this looks for methods that use them.
    cls = getattr(scheduler_utils, 'ResourceRequest', object)
    methods = inspect.getmembers(cls, inspect.isfunction)
    used = {name for _, each in methods for name in each.__code__.co_names}
    return problems + [
        f'ResourceRequest has no {name}'
        for name in query.NOVA_ATTRIBUTES
        if name not in used
    ]


def _select_destinations(proceed: Proceed, given: Given) -> Any:
    hosts, spec = given['self'].host_manager, given.get('spec_obj')
    loaded = *hosts.filter_cls_map.values(), *map(type, hosts.weighers)
    # If another package has wrapped the method in between, this wrapper runs
    # twice. The inner call finds the request that the outer one made.
    if spec is None or current.request() or not serves(loaded):
        return proceed()
    request = Request(
        spec, given['context'], hosts, given.get('instance_uuids') or ()
    )
    started, outcome, ending = time.monotonic(), 'error', dict[str, Any]()
    with current.serving(request):
        try:
            selections = proceed()
        except oslo_messaging.ExpectedException as expected:
            error = expected.exc_info[1]
            if isinstance(error, exception.NoValidHost):
                outcome = 'refused'
                ending['code'] = fallback.safely(_failed, request, error)
            raise
        else:
            outcome, ending['guests'] = 'placed', len(selections)
            difference = fallback.safely(_succeeded, request, selections)
            ending['difference'] = difference
            return selections
        finally:
            inflight.end(request, claimed=False)
            if folder := request.settings.metrics_dir:
                from nova_sched_ext.scheduler.hook import metrics

                took = time.monotonic() - started
                metrics.count(folder, metrics.Ending(outcome, **ending), took)


def _succeeded(request: Request, selections: Any) -> str | None:
    """Returns how ``enforce`` would have differed, in report mode."""
    if not request.settings.enforcing:
        return summary.log_report(request)
    if request.rules and request.picks:
        claims.drop_unsafe_alternates(request, selections)
    return None


def _failed(request: Request, no_valid_host: Any) -> str | None:
    """Logs the cause, adds it to the fault, and returns its code."""
    if not request.settings.enforcing:
        return None
    diagnosis = Diagnosis(request)
    summary.log_failure(
        request,
        diagnosis.code,
        diagnosis.refusals,
        diagnosis.constraints,
        diagnosis.cut_short,
    )
    if request.settings.reason_in_fault:
        _append_reason(no_valid_host, diagnosis.code)
    return diagnosis.code


def _append_reason(error: Any, code: str) -> None:
    text = error.format_message().rstrip()
    for reason in (f'[{code}] {reasons.FAULT_SENTENCES[code]}', f'[{code}]'):
        if len(text) + 1 + len(reason) <= _FAULT_LENGTH:
            # RPC rebuilds the exception from ``args``. Other callers read
            # ``message`` or the ``reason``.
            error.message = f'{text} {reason}'
            error.args = (error.message,)
            error.kwargs['reason'] = (
                f'{error.kwargs.get("reason", "")} {reason}'.strip()
            )
            return


def _get_allocation_candidates(proceed: Proceed, given: Given) -> Any:
    request = current.request()
    if request is None:
        return proceed()
    with current.serving(None):
        return request.once(Candidates).ask(
            given['resources'],
            _prefilters or (),
            lambda resources: fast_paths.quick_to_copy(
                proceed(resources=resources)
            ),
        )


def _claim_resources(proceed: Proceed, given: Given) -> Any:
    request, candidate = current.request(), given['alloc_request']
    # A forced host skips the filters, so the request does not know it.
    host = request.host_of(candidate) if request else None
    if request is None or host is None:
        return proceed()
    pick = Pick(given['consumer_uuid'], host, candidate)
    if not request.settings.enforcing:
        fallback.safely(request.once(ReportMode).note_attempt, pick)
    with current.serving(None):
        return claims.Claim(request, pick, given['self'], proceed).make()


#: The hook needs all of these.
_TARGETS = (
    Target(
        manager.SchedulerManager,
        'select_destinations',
        uses='self context spec_obj instance_uuids',
        usual='self context request_spec filter_properties spec_obj '
        'instance_uuids',
        handler=_select_destinations,
    ),
    Target(
        report.SchedulerReportClient,
        'get_allocation_candidates',
        uses='resources',
        usual='self context resources',
        handler=_get_allocation_candidates,
    ),
    Target(
        report.SchedulerReportClient,
        'claim_resources',
        uses='self consumer_uuid alloc_request',
        usual='self context consumer_uuid alloc_request',
        handler=_claim_resources,
    ),
)
