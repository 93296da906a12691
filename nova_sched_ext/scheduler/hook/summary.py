"""The one line that the operator gets about a request."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from urllib import parse

from oslo_log import log as logging

from nova_sched_ext import model
from nova_sched_ext.scheduler import log_lines
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.hook.offers import Offers
from nova_sched_ext.scheduler.hook.rehearsal import Rehearsal
from nova_sched_ext.scheduler.hook.rehearsal import Verdict
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request

LOG = logging.getLogger(__name__)


def _counts(refusals: Iterable[model.Refusal]) -> dict[str, int]:
    """By code, most frequent first."""
    counts = collections.Counter(refusal.code for refusal in refusals)
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def log_failure(
    request: Request, code: str, refusals: Mapping[str, model.Refusal]
) -> None:
    queries = request.facts.queries
    if refusals:
        counts = _counts(refusals.values())
        why = ', '.join(f'{count} {name}' for name, count in counts.items())
    elif queries:
        asked = parse.unquote(queries[0].resources.to_querystring())
        why = f'Placement offered none for {asked}'
    else:
        why = 'nova refused the request before any rule saw a host'
    if request.picks:
        why += f', after placing {len(request.picks)} of its guests'
    LOG.info(
        '0/%d hosts fit: %s (%s; request %s, instance %s)',
        len(refusals),
        why,
        code,
        request.request_id,
        request.guest,
    )


def log_report(request: Request) -> str | None:
    """Report mode: log how ``enforce`` would have differed, if it would."""
    verdicts = request.once(Rehearsal).verdicts
    if not verdicts:
        # A forced host and a rebuild leave no pick, and no rule judges them.
        if request.picks:
            log_judged(request)
        return None
    worst = verdicts[0]
    hosts = len(request.once(Offers).by_host())
    _log_difference(request, worst, len(verdicts), hosts)
    return worst.outcome


def log_judged(request: Request) -> None:
    """Report mode: show ``report`` that a request was judged at all."""
    LOG.info('%s', log_lines.judged(request.request_id, request.guest))


def log_filter(
    request: Request,
    name: str,
    hosts: Sequence[Host],
    refused: Mapping[Host, model.Refusal],
) -> None:
    """Without the hook no one sees a request end, so each filter speaks."""
    if request.choosing_alternates:
        return
    if request.settings.enforcing:
        if len(refused) == len(hosts):
            log_failure(request, f'emptied by {name}', request.refusals)
        return
    none_left = all(host.uuid in request.refusals for host in hosts)
    if none_left or not request.picks:
        outcome = log_lines.WOULD_FAIL if none_left else log_lines.MAY_MOVE
        code = next(iter(_counts(refused.values())))
        verdict = Verdict(outcome, request.guest, None, code, None)
        _log_difference(request, verdict, 1, len(request.seen_hosts()))


def _log_difference(
    request: Request, verdict: Verdict, differing: int, hosts: int
) -> None:
    spec = request.spec
    difference = log_lines.Difference(
        outcome=verdict.outcome,
        chosen=verdict.chosen,
        code=verdict.code,
        instead=verdict.instead,
        differing=differing,
        guests=len(request.guests) or field(spec, 'num_instances') or 1,
        flavor=field(spec.flavor, 'name'),
        request=request.request_id,
        instance=verdict.guest,
    )
    LOG.info('%s', difference.line(_counts(request.refusals.values()), hosts))
