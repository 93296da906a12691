"""Runs a long calculation on another CPU, while the caller does its own."""

from collections.abc import Callable, Iterator
import contextlib
import multiprocessing
from multiprocessing import connection
import os
import signal
import sys
from typing import TypeVar

from nova_sched_ext import errors

T = TypeVar('T')


def has_spare_cpu() -> bool:
    # On other systems, a process that has used the network must not fork.
    return sys.platform == 'linux' and len(os.sched_getaffinity(0)) > 1


@contextlib.contextmanager
def started(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Yields a function that waits for the result, or raises its Error.

    The process is forked, so it need not read the cloud or load nova again.
    It is ended when the block is left, which a process pool would not do.
    """
    context = multiprocessing.get_context('fork')
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_answer, args=(work, receiver, sender))
    child.start()
    sender.close()

    def result() -> T:
        try:
            found: T | errors.Error = receiver.recv()
        except EOFError:
            child.join()
            raise errors.Error(
                f'The second process ended with status {child.exitcode}.'
            ) from None
        if isinstance(found, errors.Error):
            raise found
        return found

    try:
        yield result
    finally:
        child.kill()
        child.join()
        receiver.close()


def _answer(
    work: Callable[[], object],
    receiver: connection.Connection,
    sender: connection.Connection,
) -> None:
    # Ctrl-C reaches both processes, and the parent then ends this one.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # With this end open, sending would wait forever if the parent was killed.
    receiver.close()
    try:
        sender.send(work())
    except errors.Error as error:
        sender.send(error)
