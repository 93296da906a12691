"""Gives each guest its series, and refuses values that are not busy CPUs."""

import collections
from collections.abc import Sequence
import dataclasses
import datetime

import numpy
from numpy.typing import NDArray

from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_use
from nova_sched_ext.cloud.usage import reply

#: Guests times steps: a week for 20,000 guests.
MOST_VALUES = 50_000_000
#: QEMU's own threads count as the guest's, and may add this many CPUs.
_EMULATOR_CPUS = 1
#: Guests that were resized to fewer vCPUs explain some values that are too
#: high, but not those of more than this share of all guests.
_MOST_TOO_HIGH = 0.1
#: Even an idle guest uses more CPUs than this.
_LEAST_USE = 0.001


def added(
    cloud: model.Cloud, series: Sequence[reply.Series]
) -> tuple[model.Cloud, list[str]]:
    """The cloud with these measurements and no others, and warnings."""
    by_guest = _by_guest(cloud, series)
    steps = _steps([each for own in by_guest.values() for each in own])
    if len(steps) * len(by_guest) > MOST_VALUES:
        raise errors.Error(
            f'{len(by_guest):,} guests at {len(steps):,} times are more than '
            f'{MOST_VALUES:,} values. Use a shorter period'
        )
    guests, too_high, parallel, highest = [], [], [], 0.0
    layout = ' '.join(['%g'] * len(steps))
    for guest in cloud.guests:
        text = ''
        if guest.uuid in by_guest:
            values, overlap = _merged(by_guest[guest.uuid], steps)
            known = values[~numpy.isnan(values)]
            most = guest.flavor.vcpus + _EMULATOR_CPUS
            if len(known) and cpu_use.peak(known) > most:
                too_high.append((guest, known))
            if overlap > len(known) / 2:
                parallel.append(guest)
            highest = known.max(initial=highest)
            text = layout % tuple(values.clip(max=most).round(2).tolist())
        guests.append(dataclasses.replace(guest, busy_cpus=text))
    if len(too_high) > _MOST_TOO_HIGH * len(by_guest):
        raise errors.Error(_wrong_unit(*too_high[0]))
    if highest < _LEAST_USE:
        raise errors.Error(
            f'no guest ever has {_LEAST_USE} busy CPUs, so the unit must be '
            'wrong. Divide only nanoseconds by 1e9'
        )
    warnings = []
    if too_high:
        warnings.append(
            f'Guests that seem to use more CPUs than they have: '
            f'{len(too_high)}, such as {too_high[0][0].name}. At those times '
            'they count as fully busy.'
        )
    if parallel:
        warnings.append(
            f'Guests with several series at once: {len(parallel)}, such as '
            f'{parallel[0].name}. The highest value counts. If there is one '
            'series for each vCPU, add them up with "sum by" in the query.'
        )
    period = _iso(steps[0]), _iso(steps[-1])
    cloud = dataclasses.replace(
        cloud, guests=tuple(guests), usage_period=period
    )
    return cloud, warnings


def _by_guest(
    cloud: model.Cloud, series: Sequence[reply.Series]
) -> dict[str, list[reply.Series]]:
    if not series:
        raise errors.Error(
            'the query found no series. The default query needs '
            'Ceilometer\'s meter "cpu"; for another, give --usage-query'
        )
    uuids = {guest.uuid.lower(): guest.uuid for guest in cloud.guests}
    found = collections.defaultdict(list)
    for each in series:
        named = {label.strip().lower() for label in each.labels}
        for label in named & uuids.keys():
            found[uuids[label]].append(each)
    if not found:
        raise errors.Error(
            'no series has a label whose value is the UUID of one of this '
            "cloud's guests. Keep that label in the query"
        )
    return found


def _is_valid(series: reply.Series) -> NDArray[numpy.bool_]:
    return numpy.isfinite(series.values) & (series.values >= 0)


def _steps(series: Sequence[reply.Series]) -> NDArray[numpy.int32]:
    """The steps at which any guest has a value, in order."""
    steps = set[int]()
    for each in series:
        steps.update(each.steps[_is_valid(each)].tolist())
    if not steps:
        raise errors.Error(
            "the guests' series are empty, or have only NaN, infinite or "
            'negative values'
        )
    return numpy.array(sorted(steps), numpy.int32)


def _merged(
    series: Sequence[reply.Series], steps: NDArray[numpy.int32]
) -> tuple[NDArray[numpy.float64], int]:
    """A value or NaN for each step, and how many steps have several series.

    For a while after a move, both hosts have a series for the guest. Their
    sum would count it twice, so the higher value is taken.
    """
    means = numpy.empty((len(series), len(steps)))
    for row, each in zip(means, series, strict=True):
        valid = _is_valid(each)
        columns = steps.searchsorted(each.steps[valid])
        sums = numpy.bincount(columns, each.values[valid], len(steps))
        with numpy.errstate(invalid='ignore'):
            row[:] = sums / numpy.bincount(columns, minlength=len(steps))
    overlap = (numpy.isfinite(means).sum(axis=0) > 1).sum()
    return numpy.fmax.reduce(means), int(overlap)


def _wrong_unit(guest: model.Guest, values: NDArray[numpy.float64]) -> str:
    changes = numpy.diff(values)
    if (changes > 0).sum() > 10 * (changes < 0).sum():
        cause = 'look like a counter. Take its rate()'
    elif values.max() <= 100 * (guest.flavor.vcpus + _EMULATOR_CPUS):
        cause = 'look like percent. Convert them in the query'
    else:
        cause = 'may be nanoseconds. Take the rate(), and divide it by 1e9'
    return (
        f'the values must be busy CPUs, but {guest.name} has '
        f'{guest.flavor.vcpus} vCPUs and reaches {values.max():g}. They '
        f'{cause}'
    )


def _iso(step: int) -> str:
    seconds = int(step) * reply.STEP_SECONDS
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return moment.strftime('%Y-%m-%dT%H:%M:%SZ')
