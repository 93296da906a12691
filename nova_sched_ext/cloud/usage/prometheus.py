"""Asks a Prometheus for the last day of a query."""

import os
import time
from urllib import parse

import requests

from nova_sched_ext import errors
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.usage import reply
from nova_sched_ext.progress import Progress

#: Ceilometer counts CPU time in nanoseconds. It polls every five minutes by
#: default, and a rate needs at least two readings.
CEILOMETER_QUERY = 'max by (resource) (rate(ceilometer_cpu[15m])) / 1e9'

_STEPS = 24 * 3600 // reply.STEP_SECONDS
#: The steps to ask for at once. This is halved if Prometheus finds it too
#: much.
_PAGE_STEPS = _STEPS // 4
# Prometheus gives up after two minutes by default, and then says why.
_CONNECT_AND_READ_SECONDS = 10, 150
_TOO_MUCH = 'too many samples', 'timed out', 'timeout', 'limit', 'exceed'


def read(url: str, query: str | None, progress: Progress) -> reply.Reply:
    """A series has one entry for each page that it appears in."""
    query = CEILOMETER_QUERY if query is None else query
    first = int(time.time()) // reply.STEP_SECONDS - _STEPS + 1
    found, done, size = reply.Reply([], []), 0, _PAGE_STEPS
    endpoint, session = _log_in(url)
    with session:
        while size := min(size, _STEPS - done):
            progress('Reading CPU use', done, _STEPS)
            try:
                page = _page(session, endpoint, query, first + done, size)
            except reply.QueryFailed as error:
                if size == 1 or not any(w in str(error) for w in _TOO_MUCH):
                    raise
                size //= 2
            else:
                found.series.extend(page.series)
                found.warnings.extend(page.warnings)
                done += size
    return found


def _log_in(url: str) -> tuple[str, requests.Session]:
    """The URL to ask, without its password, and a session that logs in.

    Requests itself reads ``~/.netrc``, REQUESTS_CA_BUNDLE and the proxies.
    """
    try:
        parts = parse.urlsplit(url)
        is_valid = parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    # Any part of a URL that cannot be parsed may be a piece of its password.
    if not is_valid or '@' in parts.path + parts.query + parts.fragment:
        raise errors.Error(
            'the URL is not valid. In a password, write / as %2F, ? as %3F '
            'and # as %23'
        )
    session = requests.Session()
    session.cert = os.environ.get('PROMETHEUS_CLIENT_CERT') or None
    if parts.username:
        session.auth = requests.auth.HTTPBasicAuth(
            parse.unquote_to_bytes(parts.username),
            parse.unquote_to_bytes(parts.password or ''),
        )
    elif token := os.environ.get('PROMETHEUS_TOKEN', '').strip():
        if not (token.isascii() and token.isprintable()):
            raise errors.Error('PROMETHEUS_TOKEN is not one line of ASCII')

        def bearer(
            request: requests.PreparedRequest,
        ) -> requests.PreparedRequest:
            request.headers['Authorization'] = f'Bearer {token}'
            return request

        # A login in ~/.netrc would override a plain header of the session.
        session.auth = bearer
    prefix = parts.path.partition('/api/v1/query')[0].rstrip('/')
    endpoint = parts._replace(
        netloc=parts.netloc.rpartition('@')[2],
        path=f'{prefix.removesuffix("/api/v1")}/api/v1/query_range',
    )
    if 'query' in parse.parse_qs(parts.query):
        raise errors.Error('give the query as --usage-query, not in the URL')
    return endpoint.geturl(), session


def _page(
    session: requests.Session, endpoint: str, query: str, first: int, size: int
) -> reply.Reply:
    asked = {
        'query': query,
        'start': str(first * reply.STEP_SECONDS),
        'end': str((first + size - 1) * reply.STEP_SECONDS),
        'step': str(reply.STEP_SECONDS),
    }
    try:
        response = session.get(
            endpoint, params=asked, timeout=_CONNECT_AND_READ_SECONDS
        )
    except (OSError, ValueError) as error:
        # The outer errors repeat the URL, which may hold a token.
        cause: BaseException = error
        while cause.__context__:
            cause = cause.__context__
        raise errors.Error(
            f'Prometheus cannot be reached: {redact.cause(cause)}'
        ) from None
    status = f'HTTP {response.status_code}'
    if response.status_code in (401, 403):
        raise errors.Error(
            f'Prometheus refused the login ({status}). Put the user and the '
            'password in ~/.netrc, or set PROMETHEUS_TOKEN'
        )
    try:
        return reply.parse(response.content)
    except ValueError:
        raise errors.Error(
            f"the answer ({status}) is not JSON. Is this Prometheus's URL?"
        ) from None
