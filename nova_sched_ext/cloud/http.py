"""What the tools' requests have in common, whichever API they go to.

A read is repeated for a while if it fails. Nothing else is ever repeated,
because a request whose reply was lost may have taken effect.
"""

import abc
from collections.abc import Callable, Collection, Iterator
from concurrent import futures
from http import HTTPStatus
import time
from typing import Any, TypeVar

from nova_sched_ext import errors
from nova_sched_ext.cloud import redact

K = TypeVar('K')
V = TypeVar('V')

#: For how many seconds a read is repeated. This outlasts a single bad reply,
#: and a command still reports an outage promptly.
PATIENCE = 1.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0
# Enough to hide the round trips, and too few to crowd out the schedulers.
_PARALLEL_CALLS = 4


class Outage(errors.Error):
    """No answer, or a failure. The request may have taken effect."""


class Client(abc.ABC):
    """:param patience: for how many seconds a read is repeated."""

    def __init__(self, patience: float = PATIENCE) -> None:
        self._patience = patience

    @abc.abstractmethod
    def _no_answer(self, cause: str) -> Outage: ...

    @abc.abstractmethod
    def _refusal(self, request: str, response: Any) -> errors.Error: ...

    def _read(self, path: str, send: Callable[[], Any]) -> Any:
        """Returns the JSON of the reply."""

        def read() -> Any:
            response = self._send(f'GET {path}', send)
            try:
                return response.json()
            except ValueError:
                cause = f'its reply to GET {path} is no JSON'
                raise self._no_answer(cause) from None

        return patiently(read, self._patience)

    def _send(self, request: str, send: Callable[[], Any]) -> Any:
        try:
            response = send()
        except Exception as error:
            # keystoneauth, the SDK and requests share no base class.
            raise self._no_answer(redact.cause(error)) from error
        if response.status_code >= HTTPStatus.BAD_REQUEST:
            raise self._refusal(request, response)
        return response


def is_outage(status: int) -> bool:
    return (
        status >= HTTPStatus.INTERNAL_SERVER_ERROR
        and status != HTTPStatus.NOT_IMPLEMENTED
    ) or status == HTTPStatus.TOO_MANY_REQUESTS


def patiently(read: Callable[[], V], seconds: float) -> V:
    """Repeats a read after an outage, for about so long."""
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
    gone: type[errors.Error],
    progress: Callable[[int, int], None],
) -> Iterator[tuple[K, V]]:
    """Asks about a few keys at a time, and yields the answers in order.

    :param gone: the error for a key that was deleted since it was listed.
        Such a key is left out.
    """
    pool = futures.ThreadPoolExecutor(_PARALLEL_CALLS)
    try:
        asked = [(key, pool.submit(ask, key)) for key in keys]
        for done, (key, answer) in enumerate(asked, 1):
            if not isinstance(answer.exception(), gone):
                yield key, answer.result()
            progress(done, len(asked))
    finally:
        pool.shutdown(cancel_futures=True)
