"""Prometheus's text format on stdout."""

from collections.abc import Iterable, Mapping, Sequence
import dataclasses
import sys

from oslo_utils import timeutils

from nova_sched_ext.cmd.printing import output

_PREFIX = 'nova_sched_ext'


@dataclasses.dataclass(frozen=True)
class Gauge:
    #: Without the prefix ``nova_sched_ext_``.
    name: str
    help: str
    labels: Sequence[str]
    #: By the labels' values. A gauge without labels has the one key ``()``.
    values: Mapping[tuple[str, ...], float]


def read_time(command: str, read_at: str | None, **labels: str) -> list[Gauge]:
    """When the cloud was read. A file written by hand does not say."""
    try:
        seconds = timeutils.parse_isotime(read_at or '').timestamp()
    except ValueError:
        return []
    name, values = f'{command}_read_timestamp_seconds', tuple(labels.values())
    return [
        Gauge(name, 'When the cloud was read.', [*labels], {values: seconds})
    ]


def print_gauges(gauges: Iterable[Gauge]) -> None:
    # The import is slow, and the other formats do not need it.
    import prometheus_client

    registry = prometheus_client.CollectorRegistry()
    for gauge in gauges:
        family = prometheus_client.Gauge(
            gauge.name, gauge.help, gauge.labels, _PREFIX, registry=registry
        )
        for key, value in gauge.values.items():
            series = family.labels(*map(output.text, key)) if key else family
            series.set(value)
    if hasattr(sys.stdout, 'reconfigure'):
        # The format is UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding='utf-8')
    sys.stdout.write(prometheus_client.generate_latest(registry).decode())
