"""One process for each setup, since the hook and nova's state are global."""

from collections.abc import Iterator, Sequence
import contextlib
import multiprocessing
from multiprocessing import connection
from typing import Any

from benchmarks.scheduling import cloud
from benchmarks.scheduling import scheduler


class Worker:
    """A ``scheduler.Scheduler`` in a child process."""

    def __init__(self, pipe: connection.Connection) -> None:
        self._pipe = pipe

    def call(self, method: str, *args: Any) -> Any:
        self._pipe.send((method, args))
        return self.receive()

    def receive(self) -> Any:
        try:
            return self._pipe.recv()
        except EOFError:
            raise SystemExit('A scheduler process failed.') from None


@contextlib.contextmanager
def started(
    wanted: Sequence[tuple[scheduler.Setup, cloud.Shape]],
) -> Iterator[list[Worker]]:
    """Workers that have all loaded their cloud, and so are idle."""
    # Forking spares each the import of nova. The parent never schedules.
    context = multiprocessing.get_context('fork')
    with contextlib.ExitStack() as stack:
        workers = []
        for setup, shape in wanted:
            ours, theirs = context.Pipe()
            process = context.Process(
                target=_serve, args=(theirs, setup, shape), daemon=True
            )
            process.start()
            theirs.close()
            stack.callback(_stop, process, ours)
            workers.append(Worker(ours))
        for worker in workers:
            worker.receive()
        yield workers


def _stop(process: Any, pipe: connection.Connection) -> None:
    with contextlib.suppress(OSError):
        pipe.send(None)
    # Let it remove its databases.
    process.join(60)
    process.kill()


def _serve(
    pipe: connection.Connection, setup: scheduler.Setup, shape: cloud.Shape
) -> None:
    with scheduler.running(setup, shape) as served:
        pipe.send('ready')
        for method, args in iter(pipe.recv, None):
            pipe.send(getattr(served, method)(*args))
