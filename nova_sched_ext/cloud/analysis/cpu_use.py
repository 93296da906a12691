"""How busy the hosts' shared CPUs are, from their guests' measured use."""

import functools
import math
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray
import os_resource_classes as orc

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests

#: Busy CPUs at each step of the cloud's ``usage_period``.
Series = NDArray[numpy.float32]

#: A host is too busy if its peak is above this percentage of its shared CPUs.
BUSY_PERCENT = 90
#: Plans aim lower, because no day is quite like the one that was measured.
COOL_PERCENT = 80

_PEAK_QUANTILE = 0.95
#: A guest with values for less of the period than this counts as unmeasured.
_LEAST_COVERAGE = 0.1
_NOT_RUNNING = ('stopped', 'paused', 'suspended', 'shelved', 'soft-delete')


def peak(series: NDArray[Any]) -> Any:
    """The 95th percentile along the last axis."""
    rank = round(_PEAK_QUANTILE * (series.shape[-1] - 1))
    return numpy.partition(series, rank)[..., rank]


class HostUse(NamedTuple):
    """In percent of the host's shared CPUs."""

    #: What its measured guests use together.
    measured: Series
    #: What its other running guests would add if they were fully busy.
    unknown: float

    @property
    def peak(self) -> float:
        return float(peak(self.measured))


class CPUUse:
    """The CPU use of guests and hosts. It is false if nothing was measured."""

    def __init__(self, cloud: index.Index) -> None:
        self._cloud = cloud
        self._series: dict[str, Series | None] = {}
        self._hosts: dict[str, tuple[list[str], HostUse]] = {}

    def __bool__(self) -> bool:
        return self._steps > 0

    def of_guest(self, guest: model.Guest) -> Series | None:
        """The shared CPUs that it keeps busy, or None if that is unknown."""
        if guest.uuid not in self._series:
            self._series[guest.uuid] = self._parsed(guest)
        return self._series[guest.uuid]

    def of_host(self, host: model.Host) -> HostUse:
        there = self._cloud.guests_on(host)
        # A State's versions do not tell equal guests apart, but their use may
        # differ, so the guests themselves are the key.
        key = [guest.uuid for guest in there]
        known = self._hosts.get(host.uuid)
        if not known or known[0] != key:
            measured, unknown = numpy.zeros(self._steps, numpy.float32), 0
            for guest in there:
                if (series := self.of_guest(guest)) is None:
                    unknown += _shared_vcpus(guest)
                else:
                    measured += series
            scale = self.percent_per_cpu(host)
            use = HostUse(measured * scale, unknown * scale)
            known = self._hosts[host.uuid] = key, use
        return known[1]

    def percent_per_cpu(self, host: model.Host) -> float:
        """0 for a host without shared CPUs."""
        shared = self._cloud.inventory(host.uuid, orc.VCPU)
        return 100 / max(1, shared.total - shared.reserved) if shared else 0

    def busy_percent(self, host: model.Host) -> float | None:
        """The host's peak, or None if it is not known.

        A host that its measured guests alone make too busy has their peak.
        """
        if not (self and self.percent_per_cpu(host)):
            return None
        use = self.of_host(host)
        return None if use.unknown and use.peak <= BUSY_PERCENT else use.peak

    def busiest_guests(self, host: model.Host) -> dict[str, float]:
        """The guests that use half of the CPU time at the host's peak.

        Returns their busy CPUs at those times by UUID, the highest first.
        """
        use = self.of_host(host)
        at_peak = use.measured >= use.peak
        cpus = {
            guest.uuid: round(float(series[at_peak].mean()), 2)
            for guest in self._cloud.guests_on(host)
            if (series := self.of_guest(guest)) is not None
        }
        busiest, left = {}, sum(cpus.values()) / 2
        for uuid in sorted(cpus, key=cpus.__getitem__, reverse=True):
            if left > 0:
                busiest[uuid] = cpus[uuid]
                left -= cpus[uuid]
        return busiest

    def unmeasured(self, host: model.Host) -> list[model.Guest]:
        there = self._cloud.guests_on(host)
        return [guest for guest in there if self.of_guest(guest) is None]

    def peak_with(self, guest: model.Guest, host: model.Host) -> float:
        """The most that the host's peak may be once the guest has arrived."""
        use, own = self.of_host(host), self.of_guest(guest)
        added = _shared_vcpus(guest) if own is None else own
        total = use.measured + added * self.percent_per_cpu(host)
        return float(peak(total)) + use.unknown

    def overheats(self, guest: model.Guest, host: model.Host) -> int:
        """0 if the host stays cool with the guest, else 1 for each 10 points.

        The coarse steps leave the choice among similar hosts to the weighers.
        """
        if not (self and _shared_vcpus(guest)):
            return 0
        excess = self.peak_with(guest, host) - COOL_PERCENT
        return max(0, math.ceil(excess / 10))

    def notes(self) -> list[str]:
        """What the reader should know about missing measurements."""
        running = [g for g, _ in self._cloud.placed if _shared_vcpus(g)]
        missing = [g for g in running if self.of_guest(g) is None]
        gaps = [
            guest
            for guest in running
            if 'nan' in guest.busy_cpus and self.of_guest(guest) is not None
        ]
        notes = []
        if missing:
            notes.append(
                f'Running guests with no or too little measured CPU use: '
                f'{len(missing)} of {len(running)}, such as '
                f'{missing[0].name}. They count as fully busy when a '
                'destination is chosen.'
            )
        if gaps:
            notes.append(
                f'Guests with gaps in their measured CPU use: {len(gaps)} of '
                f'{len(running)}, such as {gaps[0].name}. A gap is filled '
                "with the guest's other values."
            )
        return notes

    @functools.cached_property
    def _steps(self) -> int:
        texts = (guest.busy_cpus for guest in self._cloud.cloud.guests)
        return len(next(filter(None, texts), '').split())

    def _parsed(self, guest: model.Guest) -> Series | None:
        if not (vcpus := _shared_vcpus(guest)):
            return numpy.zeros(self._steps, numpy.float32)
        if not guest.busy_cpus:
            return None
        try:
            values = numpy.array(guest.busy_cpus.split(), numpy.float32)
        except ValueError as error:
            raise errors.Error(f'busy_cpus of {guest.name}: {error}') from None
        if len(values) != self._steps:
            raise errors.Error(
                f'busy_cpus of {guest.name} has {len(values)} values, and '
                f"the first guest's has {self._steps}."
            )
        known = numpy.isfinite(values) & (values >= 0)
        if known.sum() < _LEAST_COVERAGE * len(values):
            return None
        # Repeating the known values keeps the guest's mean and its peak.
        values[~known] = numpy.resize(values[known], (~known).sum())
        return values * (vcpus / max(vcpus, guest.flavor.vcpus))


def _shared_vcpus(guest: model.Guest) -> int:
    """How many of its vCPUs run on the host's shared CPUs now."""
    if guest.vm_state in _NOT_RUNNING or guest.power_state == 'shutdown':
        return 0
    if guest.numa_cells:
        return guests.floating_vcpus(guest)
    # The APIs show no pins, but they do show the flavor and the allocations.
    if guest.flavor.extra_specs.get('hw:cpu_policy') == 'dedicated':
        return 0
    held = guest.allocations.values()
    if any(orc.PCPU in amounts for amounts in held):
        return sum(amounts.get(orc.VCPU, 0) for amounts in held)
    return guest.flavor.vcpus
