"""Prometheus's reply to a range query."""

import json
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from nova_sched_ext import errors
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.file import loader

#: Values are averaged over steps of this many seconds.
STEP_SECONDS = 300
# The start of the year 3000. A larger time is probably in milliseconds.
_LATEST_TIME = 32_503_680_000


class Series(NamedTuple):
    #: The values of its labels.
    labels: tuple[str, ...]
    #: For each value, its time divided by STEP_SECONDS.
    steps: NDArray[numpy.int32]
    values: NDArray[numpy.float32]


class Reply(NamedTuple):
    series: list[Series]
    #: Thanos and Mimir warn in this way that a part of the data is missing.
    warnings: list[str]


class QueryFailed(errors.Error):
    pass


def load(path: str) -> Reply:
    try:
        return parse(loader.read(path))
    except (ValueError, RecursionError) as error:
        raise errors.Error(f'the file is not JSON: {error}') from None


def parse(body: bytes) -> Reply:
    """Raises ValueError if the body is not JSON."""
    return _checked(json.loads(body, object_hook=_compact))


def _compact(node: dict[str, Any]) -> Any:
    """Makes arrays of each series as it is parsed. Lists would take a GiB."""
    if not isinstance(node.get('metric'), dict) or 'values' not in node:
        return node
    try:
        times = numpy.array([time for time, _ in node['values']], float)
        values = numpy.array([value for _, value in node['values']], float)
        if times.ndim > 1 or values.ndim > 1:
            raise ValueError('the lists are nested too deeply')
        if not ((times >= 0) & (times < _LATEST_TIME)).all():
            raise ValueError('a time is not in seconds since 1970')
    except (TypeError, ValueError, OverflowError) as error:
        raise errors.Error(
            f'the values of the series {json.dumps(node["metric"])[:200]} are '
            f'not pairs of a time and a number: {error}'
        ) from None
    with numpy.errstate(over='ignore'):
        return Series(
            tuple(map(str, node['metric'].values())),
            (times // STEP_SECONDS).astype(numpy.int32),
            values.astype(numpy.float32),
        )


def _checked(document: Any) -> Reply:
    match document:
        case {'status': 'error'}:
            raise QueryFailed(
                f'the query failed: {_quoted(document.get("error"))}'
            )
        case {'data': {'resultType': 'vector' | 'scalar'}}:
            raise errors.Error(
                'this is the reply to an instant query, which shows one '
                'moment. Ask /api/v1/query_range instead'
            )
        case {'status': 'success', 'data': {'result': list(series)}} if all(
            isinstance(each, Series) for each in series
        ):
            warned = document.get('warnings')
            return Reply(series, [_quoted(warned)] if warned else [])
    raise errors.Error(
        "this is not Prometheus's reply to a range query, which has "
        '"status": "success" and series with "metric" and "values"'
    )


def _quoted(said: object) -> str:
    return redact.message(str(said))[:500]
