"""Wrappers of nova's filtering and weighing, mostly to make them faster.

A wrapper that does not fit the installed nova is left out, and one that fails
falls back on nova's own code. None bypasses another package's patches.
"""

import pickle
from typing import Any

from nova import filters
from nova import weights

from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler import fallback
from nova_sched_ext.scheduler import noop_filters
from nova_sched_ext.scheduler import weighing_loop
from nova_sched_ext.scheduler.hook import patching
from nova_sched_ext.scheduler.hook.diagnosis.filter_results import FilterTrace
from nova_sched_ext.scheduler.hook.patching import Given
from nova_sched_ext.scheduler.hook.patching import Proceed
from nova_sched_ext.scheduler.hook.patching import Target
from nova_sched_ext.scheduler.hook.report_mode import ReportMode
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules.cpu import CPURule


def quick_to_copy(reply: Any) -> Any:
    """Makes a reply's candidates quick to deep-copy, as nova does per host.

    A reply of any other shape, from another package's wrapper, stays as it is.
    """
    offered = reply[0] if isinstance(reply, tuple) and reply else None
    if type(offered) is list and all(type(each) is dict for each in offered):
        offered[:] = map(_Candidate, offered)
    return reply


class _Candidate(dict[str, Any]):
    __slots__ = ()

    def __deepcopy__(self, memo: object) -> Any:
        # For plain data this is several times faster than ``copy.deepcopy``.
        return pickle.loads(pickle.dumps(dict(self)))


def _get_filtered_objects(proceed: Proceed, given: Given) -> Any:
    request = current.request()
    if request is None:
        return proceed()
    novas = list(given['filters'])

    def stand_ins() -> list[Any]:
        found = novas
        if weighing_loop.can_replace_novas():
            found = noop_filters.shorten(found, given['spec_obj'])
        if request.settings.enforcing:
            found = list(map(request.once(FilterTrace).watch, found))
        return found

    chosen = fallback.quick_or_novas(
        'Preparing the filters', stand_ins, lambda: novas
    )
    passed = proceed(filters=chosen)
    # Later passes skip the filters that run once, so they must add no host.
    is_first_pass = isinstance(passed, list) and not request.picks
    if is_first_pass and len(passed) < len(request.guests):
        passed += fallback.safely(_look_again, request, proceed, novas) or ()
    return passed


def _look_again(request: Request, proceed: Proceed, novas: list[Any]) -> Any:
    """The hosts that pass every filter, and that only old counters ruled out.

    CPURule checks such refusals only if it leaves too few hosts itself. Here
    a later filter did, so they are filtered again with CPURule last.
    """
    order = sorted(novas, key=lambda f: getattr(f, 'rule', None) is CPURule)
    rule = order and request.rules.get(type(order[-1]).__name__)
    if not (isinstance(rule, CPURule) and request.settings.enforcing):
        return []
    states = [host.state for host in rule.unconfirmed]
    rule.unconfirmed.clear()
    passed = states and proceed(filters=order, objs=states)
    for state in passed or ():
        request.refusals.pop(state.uuid, None)
    return passed


def _get_weighed_objects(proceed: Proceed, given: Given) -> Any:
    request = current.request()
    if request is None:
        return proceed()
    states, spec = list(given['obj_list']), given['weighing_properties']
    if weighing_loop.can_replace_novas() and patching.is_original(
        weights.BaseWeightHandler.get_weighed_objects, weights
    ):
        weighed = fallback.quick_or_novas(
            'The weighing loop',
            lambda: weighing_loop.weigh(given['weighers'], states, spec),
            lambda: proceed(obj_list=states),
        )
    else:
        weighed = proceed(obj_list=states)
    if not request.settings.enforcing:
        fallback.safely(request.once(ReportMode).note_ranking, weighed)
    return weighed


TARGETS = (
    Target(
        filters.BaseFilterHandler,
        'get_filtered_objects',
        uses='filters objs spec_obj',
        usual='self filters objs spec_obj',
        handler=_get_filtered_objects,
    ),
    Target(
        weights.BaseWeightHandler,
        'get_weighed_objects',
        uses='weighers obj_list weighing_properties',
        usual='self weighers obj_list weighing_properties',
        handler=_get_weighed_objects,
    ),
)
