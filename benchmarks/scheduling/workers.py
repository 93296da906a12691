"""One process for each setup, since the hook and nova's state are global.

The setups of one cloud share its database files. They take turns, and each
gives back what it claimed.
"""

from collections.abc import Iterator, Sequence
import contextlib
import dataclasses
import multiprocessing
from multiprocessing import connection
from typing import Any

from benchmarks.scheduling import cloud
from benchmarks.scheduling import scheduler
from nova_sched_ext.simulator.embedded import services

# Forking spares each the import of nova, and the loading of the cloud.
_PROCESSES = multiprocessing.get_context('fork')


class Worker:
    """A ``scheduler.Scheduler`` in another process."""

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

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self._pipe.send(None)


@contextlib.contextmanager
def started(
    shape: cloud.Shape, *setups: scheduler.Setup
) -> Iterator[list[Worker]]:
    """Workers that have all started, and so are idle."""
    ours, theirs = zip(*(_PROCESSES.Pipe() for _ in setups), strict=True)
    loader = _PROCESSES.Process(target=_load, args=(shape, setups, theirs))
    loader.start()
    for pipe in theirs:
        pipe.close()
    team = list(map(Worker, ours))
    try:
        for worker in team:
            worker.receive()
        yield team
    finally:
        for worker in team:
            worker.stop()
        # Let it remove its databases.
        loader.join(60)
        loader.kill()


def _load(
    shape: cloud.Shape,
    setups: Sequence[scheduler.Setup],
    pipes: Sequence[connection.Connection],
) -> None:
    built = cloud.build(shape)
    stored = (
        built if shape.guest_records else cloud.without_guest_records(built)
    )
    with services.running(stored) as loaded:
        # The computes report their guests to the scheduler in either case.
        nova = dataclasses.replace(loaded, cloud=built)
        children = [
            _PROCESSES.Process(
                target=_serve, args=(nova, setup, pipe, pipes), daemon=True
            )
            for setup, pipe in zip(setups, pipes, strict=True)
        ]
        for child in children:
            child.start()
        for pipe in pipes:
            pipe.close()
        for child in children:
            child.join()


def _serve(
    nova: services.Embedded,
    setup: scheduler.Setup,
    pipe: connection.Connection,
    inherited: Sequence[connection.Connection],
) -> None:
    # Else the end of a worker that fails would stay open.
    for other in inherited:
        if other is not pipe:
            other.close()
    served = scheduler.Scheduler(nova, setup)
    pipe.send('ready')
    for method, args in iter(pipe.recv, None):
        pipe.send(getattr(served, method)(*args))
