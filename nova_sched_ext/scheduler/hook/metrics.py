"""The scheduler's counters, as a file in ``metrics_dir`` for node_exporter.

The totals are kept only in the file. A worker locks the folder, reads the
file, adds its request, and replaces the file. So the counters add up across
workers and restarts, and no worker leaves a file behind.
"""

import collections
from collections.abc import Iterator, Mapping
import contextlib
import fcntl
import os
import pathlib
import threading
import time
from typing import Any, NamedTuple

from oslo_log import log as logging
import prometheus_client
from prometheus_client import core
from prometheus_client import parser

from nova_sched_ext import reasons
from nova_sched_ext.scheduler import log_lines

LOG = logging.getLogger(__name__)

FILE_NAME = 'nova_sched_ext_scheduler.prom'
PLACED, REFUSED, ERROR = 'placed', 'refused', 'error'

_OTHER = 'other'
_LOCK_WAIT_SECONDS = 0.25
_BUCKETS = 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, float('inf')
_DURATION = 'nova_sched_ext_request_duration_seconds'

#: A sample's name, then the value of its label if it has one.
Series = tuple[str, ...]
Amounts = Any  # A Counter by Series, which typeshed allows only whole numbers.


class _Counter(NamedTuple):
    name: str
    help: str
    label: str | None = None
    #: Every value that the label can have.
    values: tuple[str, ...] = ()


_REQUESTS = _Counter(
    'nova_sched_ext_requests_total',
    'Scheduling requests, by how they ended.',
    'outcome',
    (PLACED, REFUSED, ERROR),
)
_GUESTS = _Counter(
    'nova_sched_ext_guests_placed_total', 'Guests that were given a host.'
)
_REFUSALS = _Counter(
    'nova_sched_ext_refusals_total',
    'Requests that found no host, by reason code.',
    'code',
    (*reasons.FAULT_SENTENCES, _OTHER),
)
_DIFFERENCES = _Counter(
    'nova_sched_ext_report_differences_total',
    'Requests in report mode that enforce would have ended otherwise.',
    'outcome',
    tuple(o for o in log_lines.OUTCOMES if o != log_lines.MAY_MOVE),
)

_lock = threading.Lock()
#: For each folder, the counts that could not be written yet.
_unwritten: dict[str, Amounts] = {}
_failing: set[str] = set()


class Ending(NamedTuple):
    """How a request ended."""

    outcome: str
    guests: int = 0
    code: str | None = None
    difference: str | None = None


def count(folder: str, ending: Ending, seconds: float) -> None:
    """Counts one request. It never raises."""
    series: dict[Series, float] = {
        (_REQUESTS.name, ending.outcome): 1,
        (_GUESTS.name,): ending.guests,
        (f'{_DURATION}_sum',): seconds,
    }
    for bound in _BUCKETS:
        series[_bucket(bound)] = seconds <= bound
    if ending.outcome == REFUSED:
        known = ending.code in _REFUSALS.values
        series[_REFUSALS.name, str(ending.code) if known else _OTHER] = 1
    if ending.difference:
        series[_DIFFERENCES.name, ending.difference] = 1
    add(folder, series)


def add(folder: str, series: Mapping[Series, float]) -> None:
    """Add to the file. If that fails, the next request tries again."""
    with _lock:
        amounts = _unwritten.pop(folder, collections.Counter())
    amounts.update(series)
    try:
        with _locked(folder):
            path = pathlib.Path(folder, FILE_NAME)
            totals = _read(path)
            totals.update(amounts)
            _write(path, totals)
    except Exception as error:
        with _lock:
            _unwritten.setdefault(folder, collections.Counter()).update(
                amounts
            )
        if folder not in _failing:
            _failing.add(folder)
            LOG.warning(
                'Cannot write metrics to metrics_dir %s: %s. Scheduling goes '
                'on, and each request tries again.',
                folder,
                error,
            )
    else:
        _failing.discard(folder)


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    try:
        while True:
            try:
                # A blocking lock would stop every greenthread of the worker.
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if folder in _failing or time.monotonic() > deadline:
                    raise TimeoutError('another process locks it') from None
                time.sleep(0.005)
        yield
    finally:
        os.close(descriptor)


def _read(path: pathlib.Path) -> Amounts:
    totals: Amounts = collections.Counter()
    try:
        for family in parser.text_string_to_metric_families(path.read_text()):
            for sample in family.samples:
                totals[(sample.name, *sample.labels.values())] = sample.value
    except FileNotFoundError:
        pass
    except (ValueError, IndexError) as error:
        LOG.warning('%s is damaged, so it starts from 0: %s', path, error)
        return collections.Counter()
    return totals


def _write(path: pathlib.Path, totals: Mapping[Series, float]) -> None:
    # node_exporter reads only *.prom, and runs as another user.
    draft = path.with_suffix('.draft')
    draft.write_bytes(prometheus_client.generate_latest(_Families(totals)))
    draft.chmod(0o644)
    draft.replace(path)


class _Families(NamedTuple):
    """A collector, as prometheus_client wants one."""

    totals: Mapping[Series, float]

    def collect(self) -> Iterator[Any]:
        totals = self.totals
        for name, text, label, values in (
            _REQUESTS,
            _GUESTS,
            _REFUSALS,
            _DIFFERENCES,
        ):
            family = core.CounterMetricFamily(
                name, text, labels=[label] if label else []
            )
            for labels in [[value] for value in values] or [[]]:
                family.add_metric(labels, totals[(name, *labels)])
            yield family
        yield core.HistogramMetricFamily(
            _DURATION,
            'How long a scheduling request took.',
            buckets=[(_bucket(b)[1], totals[_bucket(b)]) for b in _BUCKETS],
            sum_value=totals[(f'{_DURATION}_sum',)],
        )


def _bucket(bound: float) -> Series:
    return f'{_DURATION}_bucket', str(bound).replace('inf', '+Inf')
