"""The one place that patches nova.

Filters run after Placement has answered and cut its answer short. They see
no traits, no live usage and no empty answer, and nova has no plug-in point
before the query. So this wraps the scheduler's request and its two Placement
calls. Outside a scheduling request the wrappers pass calls through.
"""

from collections.abc import Callable, Sequence
import functools
from typing import Any, NamedTuple

from nova import exception
import nova.conf
from nova.scheduler import manager
from nova.scheduler import utils as scheduler_utils
from nova.scheduler.client import report
from oslo_log import log as logging
import oslo_messaging

from nova_sched_ext import conf
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler import query
from nova_sched_ext.scheduler.amending import Amender
from nova_sched_ext.scheduler.hook import outcome
from nova_sched_ext.scheduler.hook import signatures
from nova_sched_ext.scheduler.hook.claims import Claim
from nova_sched_ext.scheduler.hook.offers import Offers
from nova_sched_ext.scheduler.request import Pick
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.weighing import inflight

LOG = logging.getLogger(__name__)


Method = Callable[..., Any]
#: Calls nova's method, with the given arguments replaced.
Proceed = Callable[..., Any]

_MARK = '_nova_sched_ext_hook'

# None while the hook is off.
_prefilters: Sequence[Amender] | None = None
_warned_of: list[str] = []


def install(prefilters: Sequence[Amender]) -> None:
    """Called whenever nova loads one of our classes; repeats are harmless.

    A bad option raises, and so stops the start-up.
    """
    global _prefilters
    conf.register_opts(nova.conf.CONF)
    settings = conf.read(nova.conf.CONF)
    aggregates.forget_warnings()
    if not settings.placement_hook:
        return
    problems = mismatches()
    if problems and problems != _warned_of:
        LOG.warning(
            'The Placement hook stays off, because it does not fit this '
            'nova: %s. The filters read Placement themselves.',
            '; '.join(problems),
        )
    _warned_of[:] = problems
    if problems:
        _prefilters = None
        return
    _prefilters = prefilters
    for target in _TARGETS:
        method = getattr(target.owner, target.name)
        if getattr(method, _MARK, None) is not True:
            setattr(target.owner, target.name, _wrap(method, target))


def mismatches() -> list[str]:
    """How the installed nova differs from what the hook expects."""
    problems = []
    for target in _TARGETS:
        label = f'{target.owner.__name__}.{target.name}'
        method = getattr(target.owner, target.name, None)
        if method is None:
            problems.append(f'{label} is gone')
            continue
        found = signatures.parameters(method, target.name)
        if found is not None and found != target.parameters.split():
            problems.append(f'{label} takes ({", ".join(found)})')
    resources = scheduler_utils.ResourceRequest()
    problems += [
        f'ResourceRequest has no {name}'
        for name in query.NOVA_ATTRIBUTES
        if not hasattr(resources, name)
    ]
    return problems


def _select_destinations(proceed: Proceed, given: dict[str, Any]) -> Any:
    host_manager, spec = given['self'].host_manager, given.get('spec_obj')
    # A second layer of this wrapper finds the first one's request.
    if spec is None or current.request() or not _is_on(host_manager):
        return proceed()
    request = Request(
        spec, given['context'], host_manager, given.get('instance_uuids') or ()
    )
    with current.serving(request):
        try:
            selections = proceed()
        except oslo_messaging.ExpectedException as expected:
            if isinstance(expected.exc_info[1], exception.NoValidHost):
                _conclude(outcome.failed, request, expected.exc_info[1])
            raise
        finally:
            inflight.end(request, claimed=False)
        _conclude(outcome.succeeded, request, selections)
    return selections


def _is_on(host_manager: Any) -> bool:
    """One process may hold several schedulers, as in tests."""
    if _prefilters is None or not conf.read(nova.conf.CONF).placement_hook:
        return False
    loaded = (
        *host_manager.filter_cls_map.values(),
        *map(type, host_manager.weighers),
    )
    return any(cls.__module__.startswith('nova_sched_ext.') for cls in loaded)


def _conclude(step: Method, request: Request, result: Any) -> None:
    try:
        step(request, result)
    except Exception:
        # Nova's answer must reach the conductor, or its claims leak.
        LOG.exception('Cannot conclude the request; its result stands')


def _get_allocation_candidates(proceed: Proceed, given: dict[str, Any]) -> Any:
    request = current.request()
    if request is None:
        return proceed()
    with current.serving(None):
        return request.once(Offers).ask(
            given['resources'],
            _prefilters or (),
            lambda resources: proceed(resources=resources),
        )


def _claim_resources(proceed: Proceed, given: dict[str, Any]) -> Any:
    request, candidate = current.request(), given['alloc_request']
    # With a forced host none of our filters has seen it.
    host = request.host_of(candidate) if request else None
    if request is None or host is None:
        return proceed()
    pick = Pick(given['consumer_uuid'], host, candidate)
    with current.serving(None):
        return Claim(request, pick, given['self'], proceed).make()


class _Target(NamedTuple):
    owner: type
    name: str
    parameters: str
    handler: Callable[[Proceed, dict[str, Any]], Any]


_TARGETS = (
    _Target(
        manager.SchedulerManager,
        'select_destinations',
        'self context request_spec filter_properties spec_obj instance_uuids '
        'return_objects return_alternates',
        _select_destinations,
    ),
    _Target(
        report.SchedulerReportClient,
        'get_allocation_candidates',
        'self context resources',
        _get_allocation_candidates,
    ),
    _Target(
        report.SchedulerReportClient,
        'claim_resources',
        'self context consumer_uuid alloc_request project_id user_id '
        'allocation_request_version consumer_generation',
        _claim_resources,
    ),
)


def _wrap(method: Method, target: _Target) -> Method:
    names = target.parameters.split()

    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        def proceed(**replaced: Any) -> Any:
            return method(
                *(
                    replaced.get(n, a)
                    for n, a in zip(names, args, strict=False)
                ),
                **{n: replaced.get(n, a) for n, a in kwargs.items()},
            )

        given = dict(zip(names, args, strict=False), **kwargs)
        return target.handler(proceed, given)

    setattr(wrapper, _MARK, True)
    return wrapper
