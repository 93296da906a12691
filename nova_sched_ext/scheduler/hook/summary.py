"""The one line that the operator gets about a request."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from urllib import parse

from oslo_log import log as logging

from nova_sched_ext import model
from nova_sched_ext.scheduler.hook.offers import Offers
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request

LOG = logging.getLogger(__name__)


def _counts(refusals: Iterable[model.Refusal]) -> str:
    counts = collections.Counter(refusal.code for refusal in refusals)
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return ', '.join(f'{count} {code}' for code, count in ordered)


def _subject(request: Request) -> str:
    return f'request {request.request_id}, instance {request.guest}'


def log_failure(
    request: Request, code: str, refusals: Mapping[str, model.Refusal]
) -> None:
    queries = request.facts.queries
    if refusals:
        why = _counts(refusals.values())
    elif queries:
        asked = parse.unquote(queries[0].resources.to_querystring())
        why = f'Placement offered none for {asked}'
    else:
        why = 'nova refused the request before any rule saw a host'
    if request.picks:
        why += f', after placing {len(request.picks)} of its guests'
    LOG.info(
        '0/%d hosts fit: %s (%s; %s)',
        len(refusals),
        why,
        code,
        _subject(request),
    )


def log_report(request: Request, *, placed: bool) -> None:
    """Report mode: what ``enforce`` would have done differently."""
    if request.refused_picks:
        chosen = ', '.join(
            f'{name} ({refusal.code})'
            for name, refusal in request.refused_picks.items()
        )
        outcome = f'including the chosen host: {chosen}'
    elif placed:
        outcome = 'but not the chosen host'
    else:
        outcome = 'and nova found no host'
    LOG.info(
        'Report mode: enforce would have refused %d/%d hosts%s, %s (%s)',
        len(request.refusals),
        len(request.once(Offers).by_host()),
        f': {_counts(request.refusals.values())}' if request.refusals else '',
        outcome,
        _subject(request),
    )


def log_filter(
    request: Request,
    name: str,
    hosts: Sequence[Host],
    refused: Mapping[Host, model.Refusal],
) -> None:
    """Without the hook no one sees a request end, so each filter speaks."""
    if request.settings.enforcing:
        if len(refused) == len(hosts) and not request.choosing_alternates:
            log_failure(request, f'emptied by {name}', request.refusals)
    elif not request.picks:
        LOG.info(
            'Report mode: %s would have refused %d/%d hosts: %s (%s)',
            name,
            len(refused),
            len(hosts),
            _counts(refused.values()),
            _subject(request),
        )
