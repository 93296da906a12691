"""The operator's one log line about a request.

``nova-sched-ext report`` finds these lines by this module's name.
"""

import collections
from collections.abc import Iterable, Mapping, Sequence
import dataclasses
from urllib import parse

from oslo_log import log as logging

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.scheduler import log_lines
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.hook.allocation_candidates import Candidates
from nova_sched_ext.scheduler.hook.diagnosis.request_constraints import (
    Constraints,
)
from nova_sched_ext.scheduler.hook.report_mode import ReportMode
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.log_lines import Difference
from nova_sched_ext.scheduler.request import Request

LOG = logging.getLogger(__name__)


def _counts(labels: Iterable[str]) -> dict[str, int]:
    """The most frequent comes first."""
    counts = collections.Counter(labels)
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def log_failure(
    request: Request,
    code: str,
    refusals: Mapping[str, model.Refusal],
    constraints: Constraints,
    cut_short: bool = False,
) -> None:
    queries = request.facts.queries
    if refusals:
        counts = _counts(map(_label, refusals.values()))
        why = ', '.join(f'{count} {label}' for label, count in counts.items())
    elif request.once(Candidates).failed:
        asked = parse.unquote(queries[0].resources.to_querystring())
        why = f'Placement failed or rejected the query {asked!r}'
    elif queries:
        why = 'Placement has no host'
    else:
        why = 'nova refused the request before any filter saw a host'
    why += _where(constraints)
    if request.picks:
        why += f', after placing {len(request.picks)} of its guests'
    if cut_short:
        why += ', and no more hosts were read, to save work'
    LOG.info(
        '0/%d hosts fit: %s (%s; request %s, instance %s)',
        len(refusals),
        why,
        code,
        request.request_id,
        request.guest,
    )


def _label(refusal: model.Refusal) -> str:
    """The code, with the filter, resource or trait that it is about."""
    code = refusal.code
    if code == reasons.PROVIDER_FULL and refusal.lasting:
        code = 'provider-too-small'
    for key in 'filter', 'resource', 'trait':
        if key in refusal.facts:
            detail = log_lines.encode(str(refusal.facts[key]))
            return f'{code} [{detail}]'
    return code


def _where(constraints: Constraints) -> str:
    required, forbidden = constraints.aggregate_names()
    places = {
        'in zone': [constraints.zone] if constraints.zone else [],
        'in aggregates': required,
        'outside aggregates': forbidden,
        'on host': [constraints.host] if constraints.host else [],
    }
    return ''.join(
        f', {words} {" ".join(map(log_lines.encode, names))}'
        for words, names in places.items()
        if names
    )


def log_report(request: Request) -> str | None:
    """In report mode, logs how ``enforce`` would have differed, if at all."""
    differences = request.once(ReportMode).differences
    if not differences:
        # A forced host and a rebuild leave no pick, and no rule judges them.
        if request.picks:
            log_judged(request)
        return None
    worst = differences[0]
    hosts = len(request.once(Candidates).by_host())
    _log_difference(request, worst, len(differences), hosts)
    return worst.outcome


def log_judged(request: Request) -> None:
    """In report mode, shows ``report`` that a request was judged at all."""
    LOG.info('%s', log_lines.judged(request.request_id, request.guest))


def log_filter(
    request: Request,
    name: str,
    hosts: Sequence[Host],
    refused: Mapping[Host, model.Refusal],
) -> None:
    """Log for one filter. Without the hook, a request's end is not seen."""
    if request.choosing_alternates or not LOG.isEnabledFor(logging.INFO):
        return
    if request.settings.enforcing:
        if len(refused) == len(hosts):
            code = f'emptied by {name}'
            log_failure(request, code, request.refusals, Constraints(request))
        return
    none_left = all(host.uuid in request.refusals for host in hosts)
    if none_left or not request.picks:
        outcome = log_lines.WOULD_FAIL if none_left else log_lines.MAY_MOVE
        code = next(iter(_counts(why.code for why in refused.values())))
        found = Difference(outcome, None, code, None, instance=request.guest)
        _log_difference(request, found, 1, len(request.seen_hosts()))


def _log_difference(
    request: Request, worst: Difference, differing: int, hosts: int
) -> None:
    spec = request.spec
    difference = dataclasses.replace(
        worst,
        differing=differing,
        guests=len(request.guests) or field(spec, 'num_instances') or 1,
        flavor=field(spec.flavor, 'name'),
        request=request.request_id,
    )
    counts = _counts(why.code for why in request.refusals.values())
    LOG.info('%s', difference.line(counts, hosts))
