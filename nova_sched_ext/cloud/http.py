"""The HTTP client with which the tools reach every API.

A read is repeated for a while if it fails. Nothing else is ever repeated,
because a request whose reply was lost may have taken effect.
"""

import collections
from collections.abc import Callable, Collection, Iterator
from concurrent import futures
from http import HTTPStatus
import time
from typing import Any, TypeVar
from urllib import parse

from nova_sched_ext import errors
from nova_sched_ext.cloud import redact

K = TypeVar('K')
V = TypeVar('V')

#: For how many seconds a read is repeated. This outlasts a single bad reply,
#: and a command still reports an outage promptly.
PATIENCE = 1.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0
# More calls at once would compete with the cloud's own schedulers for the API.
_PARALLEL_CALLS = 4


class Outage(errors.Error):
    """No answer, or a failure. The request may have taken effect."""


class NotFound(errors.Error):
    """The API answered 404."""


class Client:
    """One API.

    :param transport: has ``get``, ``put`` and ``post`` like nova's client for
        Placement.
    :param patience: for how many seconds a read is repeated.
    :param name: the API's, for messages.
    """

    #: The microversion of a request that names none.
    version: str | None = None

    def __init__(
        self, transport: Any, patience: float = PATIENCE, name: str = 'The API'
    ) -> None:
        self._transport, self._patience, self._name = transport, patience, name

    def get(self, path: str, version: str | None = None, **query: Any) -> Any:
        """Returns the JSON of the reply."""
        url = f'{path}?{parse.urlencode(query, doseq=True)}' if query else path

        def read() -> Any:
            response = self._send('get', url, version=version)
            try:
                return response.json()
            except ValueError:
                cause = f'its reply to GET {path} is no JSON'
                raise self._no_answer(cause) from None

        return patiently(read, self._patience)

    def put(self, path: str, body: Any) -> None:
        self._send('put', path, body)

    def post(self, path: str, body: Any) -> None:
        self._send('post', path, body)

    def listed(self, path: str, kind: str, **query: Any) -> Iterator[Any]:
        """Every item of a listing that is paged like Neutron's or Cinder's."""
        while True:
            page = self.get(path, **query)
            yield from page[kind]
            links = [link['rel'] for link in page.get(f'{kind}_links', ())]
            if not page[kind] or 'next' not in links:
                return
            query.update(marker=page[kind][-1]['id'], limit=len(page[kind]))

    def _send(
        self, method: str, url: str, *body: Any, version: str | None = None
    ) -> Any:
        version = version or self.version
        options = {'version': version} if version else {}
        try:
            response = getattr(self._transport, method)(url, *body, **options)
        except Exception as error:
            # keystoneauth, the SDK and requests share no base class.
            raise self._no_answer(redact.cause(error)) from error
        if response.status_code >= HTTPStatus.BAD_REQUEST:
            path = url.partition('?')[0]
            raise self._refusal(f'{method.upper()} {path}', response)
        return response

    def _no_answer(self, cause: str) -> Outage:
        return Outage(f'{self._name} does not answer: {cause}')

    def _refusal(self, request: str, response: Any) -> errors.Error:
        status = response.status_code
        if is_outage(status):
            return self._no_answer(f'{request}: {status}')
        kind = NotFound if status == HTTPStatus.NOT_FOUND else errors.Error
        return kind(f'{self._name} answered {status} to {request}')


def is_outage(status: int) -> bool:
    return (
        status >= HTTPStatus.INTERNAL_SERVER_ERROR
        and status != HTTPStatus.NOT_IMPLEMENTED
    ) or status == HTTPStatus.TOO_MANY_REQUESTS


def patiently(read: Callable[[], V], seconds: float) -> V:
    """Repeats a read after an outage, for about this many seconds."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    while True:
        try:
            return read()
        except Outage:
            if time.monotonic() + pause > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def ask_each(
    ask: Callable[[K], V],
    keys: Collection[K],
    progress: Callable[[int, int], None],
) -> Iterator[tuple[K, V]]:
    """Asks about a few keys at a time, and yields the answers in order.

    A key that was deleted since it was listed is left out.
    """
    pool = futures.ThreadPoolExecutor(_PARALLEL_CALLS)
    try:
        asked = collections.deque((k, pool.submit(ask, k)) for k in keys)
        # Each answer is dropped once it is yielded, because some are large.
        while asked:
            key, answer = asked.popleft()
            if not isinstance(answer.exception(), NotFound):
                yield key, answer.result()
            progress(len(keys) - len(asked), len(keys))
    finally:
        pool.shutdown(cancel_futures=True)
