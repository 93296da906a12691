"""Whether a running guest's CPU can be had on another host.

The destination of a live move asks libvirt whether it can provide a CPU. That
is the guest's own if the guest names a model (``cpu_mode = custom``), and the
source host's otherwise. Nova stores each host's CPU with all its features, but
only libvirt knows the features of a named model.
"""

import functools
import json
from typing import NamedTuple

import os_traits

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.model import Refusal

_FEATURES_SHOWN = 3
#: The models that belong to no vendor.
_GENERIC = ('qemu32', 'qemu64', 'kvm32', 'kvm64')
#: The trait of each vector extension, the widest first.
_VECTORS = {
    'avx512f': os_traits.HW_CPU_X86_AVX512F,
    'avx2': os_traits.HW_CPU_X86_AVX2,
    'avx': os_traits.HW_CPU_X86_AVX,
}


class CPU(NamedTuple):
    """A host's CPU. What its compute did not report is empty."""

    arch: str = ''
    vendor: str = ''
    model: str = ''
    features: frozenset[str] = frozenset()


class Verdict(NamedTuple):
    refusal: Refusal | None = None
    #: Whether the data leaves open what libvirt would answer.
    unsure: bool = False


_ACCEPTED, _UNSURE = Verdict(), Verdict(unsure=True)


def of(host: model.Host) -> CPU:
    """Hosts with equal CPUs get the same object."""
    return _parsed(host.cpu_info)


def other_arch(source: model.Host, destination: model.Host) -> bool:
    return _differ(of(source).arch, of(destination).arch)


def judge(
    cloud: index.Index,
    guest: model.Guest,
    source: model.Host,
    destination: model.Host,
) -> Verdict:
    """The verdict on a live move."""
    here, there = of(source), of(destination)
    if here is there:
        return _ACCEPTED
    # On AArch64 nova compares the destination with itself.
    if there.arch == 'aarch64' == here.arch:
        return _UNSURE
    # Nova reads this option on the destination. A snapshot has only the
    # controller's value, so the option counts only in a file written by hand.
    if cloud.is_written_by_hand and cloud.enabled(
        'workarounds', 'skip_cpu_compare_on_dest'
    ):
        return _UNSURE
    lacking = here.features - there.features if there.features else frozenset()
    other_vendor = _differ(here.vendor, there.vendor)
    if _differ(here.arch, there.arch):
        return _refused('other-cpu', destination, cpu=there.arch)
    if guest.cpu and guest.cpu.model:
        if guest.cpu in _guest_cpus(cloud).get(there, ()):
            return _ACCEPTED
        lacking &= guest.cpu.features
        if not lacking and guest.cpu.model in (there.model, *_GENERIC):
            return _ACCEPTED
        if other_vendor and not lacking:
            # Some old Intel models run on AMD's CPUs, but most do not.
            return _refused('cpu-unproven', destination, cpu=there.vendor)
    elif not guest.cpu and _names_models(cloud, source):
        lacking = frozenset()
    if other_vendor:
        return _refused('other-cpu', destination, cpu=there.vendor)
    if lacking:
        features = ', '.join(sorted(lacking)[:_FEATURES_SHOWN])
        return _refused('cpu-lacks-features', destination, features=features)
    same_model = here.model == there.model and here.features <= there.features
    return _ACCEPTED if same_model else _UNSURE


def _refused(code: str, host: model.Host, **facts: str) -> Verdict:
    return Verdict(Refusal(code, {'host': host.name, **facts}, lasting=True))


def _differ(one: str, other: str) -> bool:
    return bool(one and other and one != other)


def _names_models(cloud: index.Index, host: model.Host) -> bool:
    """Whether a host gives its guests an older CPU model than its own.

    Its traits then describe that model, and its ``cpu_info`` the real CPU.
    """
    traits, features = cloud.traits_of(host), of(host).features
    widest = next((t for f, t in _VECTORS.items() if f in features), None)
    reports = os_traits.HW_CPU_X86_SSE2 in traits
    return reports and widest is not None and widest not in traits


@index.cached
def _guest_cpus(cloud: index.Index) -> dict[CPU, set[model.GuestCPU]]:
    """The guests' CPUs that each kind of host is seen to provide."""
    seen: dict[CPU, set[model.GuestCPU]] = {}
    for guest in cloud.cloud.guests:
        host = cloud.host_of(guest)
        if host and guest.cpu and guest.vm_state == 'active':
            seen.setdefault(of(host), set()).add(guest.cpu)
    return seen


@functools.cache
def _parsed(cpu_info: str) -> CPU:
    try:
        info = json.loads(cpu_info)
        names = (
            str(info.get(key) or '') for key in ('arch', 'vendor', 'model')
        )
        features = frozenset(map(str, info.get('features') or ()))
    except (ValueError, TypeError, AttributeError, RecursionError):
        # Drivers other than libvirt's store what they like.
        return _shared(CPU())
    arch, vendor, name = names
    return _shared(CPU(arch, vendor, name, features))


@functools.cache
def _shared(cpu: CPU) -> CPU:
    """One object for equal CPUs, whatever the order of their features."""
    return cpu
