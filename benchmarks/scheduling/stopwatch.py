"""Where the CPU time of a request goes."""

import collections
from collections.abc import Callable
import dataclasses
import gc
import time
from typing import Any

from nova.scheduler.client import report
import sqlalchemy

from nova_sched_ext.simulator.embedded import placement_service
from nova_sched_ext.simulator.embedded import services


@dataclasses.dataclass
class Sample:
    """One request. Times are CPU seconds of the whole process."""

    placed: int = 0
    fault: str = ''
    whole: float = 0.0
    #: Inside Placement's application, with its database.
    placement: float = 0.0
    filter_and_weigh: float = 0.0
    #: Python's collector, wherever it ran. The other figures include it.
    garbage: float = 0.0
    #: By filter or weigher, with the bookkeeping around it.
    seconds: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )
    #: How many hosts each of them was given, over all passes.
    hosts: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )
    placement_calls: list[str] = dataclasses.field(default_factory=list)
    database_calls: int = 0


class Stopwatch:
    """Adds what it sees to ``sample``."""

    def __init__(self, nova: services.Embedded, hosts: Any) -> None:
        self.sample = Sample()
        self._lap: tuple[str, float] | None = None
        self._placement = nova.placement_app
        hosts.get_filtered_hosts = self._phase(hosts.get_filtered_hosts)
        hosts.get_weighed_hosts = self._phase(hosts.get_weighed_hosts)
        for step in hosts.enabled_filters:
            step.filter_all = self._step(step, step.filter_all)
        for step in hosts.weighers:
            step.weigh_objects = self._step(step, step.weigh_objects)
        report.PLACEMENTCLIENT = report.SchedulerReportClient(
            placement_service.client_of(
                self._timed_placement, [self._on_placement_call]
            )
        )
        gc.callbacks.append(self._on_collection)
        sqlalchemy.event.listen(
            sqlalchemy.Engine, 'before_cursor_execute', self._on_statement
        )

    def restart(self) -> Sample:
        self.sample, self._lap = Sample(), None
        return self.sample

    def _timed_placement(self, environ: Any, start_response: Any) -> Any:
        started = time.process_time()
        body = list(self._placement(environ, start_response))
        self.sample.placement += time.process_time() - started
        return body

    def _phase(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def timed(hosts: Any, *args: Any) -> Any:
            # Nova copies each host's candidates lazily, which is no filter.
            hosts = list(hosts)
            started = time.process_time()
            result = method(hosts, *args)
            self._begin_lap(None)
            self.sample.filter_and_weigh += time.process_time() - started
            return result

        return timed

    def _step(self, step: Any, method: Callable[..., Any]) -> Any:
        def timed(hosts: Any, spec: Any) -> Any:
            self._begin_lap(type(step).__name__)
            self.sample.hosts[type(step).__name__] += len(hosts)
            return method(hosts, spec)

        return timed

    def _begin_lap(self, name: str | None) -> None:
        """A step lasts until the next begins, since filters may be lazy."""
        now = time.process_time()
        if self._lap:
            self.sample.seconds[self._lap[0]] += now - self._lap[1]
        self._lap = (name, now) if name else None

    def _on_collection(self, phase: str, info: Any) -> None:
        now = time.process_time()
        self.sample.garbage += now if phase == 'stop' else -now

    def _on_placement_call(self, request: Any, response: Any) -> None:
        path = request.path_url.partition('?')[0].split('/')
        # Every second segment is a UUID.
        call = f'{request.method} {"/".join(path[1::2])}'
        self.sample.placement_calls.append(call)

    def _on_statement(self, connection: Any, *_: Any) -> None:
        if 'placement' not in connection.engine.url.database.split('/')[-1]:
            self.sample.database_calls += 1
