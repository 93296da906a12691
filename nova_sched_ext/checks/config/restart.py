"""A compute's files, judged against what its host holds now."""

from collections.abc import Iterator, Sequence
import json
import math

from nova_sched_ext.checks import base
from nova_sched_ext.checks.config import cpus as configured
from nova_sched_ext.checks.config import findings
from nova_sched_ext.checks.config import mdev
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import conversion
from nova_sched_ext.cloud.analysis import cpu_consumers
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.cloud.file import scalars
from nova_sched_ext.cloud.model import ConfigProblem

_Findings = Iterator[ConfigProblem]

_NO_START = 'so nova-compute fails when it starts'
_OR_MOVE = 'or move the guests first with "nova-sched-ext plan drain".'


class Restart:
    """What nova-compute would make of a host with these values."""

    def __init__(
        self,
        merged: values.Merged,
        first_file: str,
        cloud: index.Index,
        host: model.Host,
    ) -> None:
        self._merged, self._first_file = merged, first_file
        self._cloud, self._host = cloud, host
        self._names = base.Names(cloud)
        self._consumers = cpu_consumers.on(cloud, host)
        self._reported = frozenset[int]().union(
            *(cell.cpuset | cell.pcpuset for cell in host.numa_cells)
        )

    def check(self) -> _Findings:
        yield from self._mdev_classes()
        sets = configured.usable(self._merged)
        if sets is None:
            return
        yield from self._unknown_cpus(sets)
        # These are the libvirt driver's rules of precedence.
        dedicated = sets.get(options.CPU_DEDICATED_SET, frozenset())
        shared_key = options.CPU_SHARED_SET
        if options.VCPU_PIN_SET in sets:
            shared_key = options.VCPU_PIN_SET
        shared = sets.get(shared_key, frozenset())
        pinnable, pin_key = dedicated, options.CPU_DEDICATED_SET
        if not sets:
            shared = pinnable = self._every_cpu()
        elif shared_key == options.VCPU_PIN_SET:
            pinnable, pin_key = shared, shared_key
        wrong = list(self._omitted_pins(pin_key, pinnable, shared))
        yield from wrong or self._pools(dedicated, shared, shared_key)

    def _finding(
        self,
        key: options.Key,
        code: str,
        message: str,
        remedy: str,
        severity: str = findings.FAILURE,
    ) -> ConfigProblem:
        if value := self._merged.get(key):
            return value.setting.finding(code, severity, message, remedy)
        return ConfigProblem(code, severity, self._first_file, message, remedy)

    def _who(self, some: Sequence[cpu_consumers.Consumer]) -> str:
        return self._names.servers([each.uuid for each in some])

    def _every_cpu(self) -> frozenset[int]:
        """The host's CPUs, as far as its record tells."""
        try:
            count = math.prod(
                json.loads(self._host.cpu_info)['topology'].values()
            )
            every = frozenset(range(min(count, 1 << 16)))
        except (ValueError, KeyError, TypeError, AttributeError):
            every = frozenset()
        highest = max(self._reported, default=self._host.vcpus - 1)
        return every.union(range(highest + 1))

    def _unknown_cpus(
        self, sets: dict[options.Key, frozenset[int]]
    ) -> _Findings:
        for key, cpus in sets.items():
            if unknown := cpus - self._every_cpu():
                yield self._finding(
                    key,
                    findings.CPU_UNKNOWN,
                    f'{key[1]} names CPUs {scalars.format_cpu_set(unknown)}, '
                    'which the host does not report. Nova-compute fails '
                    'unless they exist and are online.',
                    'Compare the set with "lscpu" on the host.',
                    findings.WARNING,
                )

    def _omitted_pins(
        self,
        key: options.Key,
        pinnable: frozenset[int],
        shared: frozenset[int],
    ) -> _Findings:
        # Nova forgets an idle sibling thread that is in neither set.
        omitted = {
            each.uuid: (each.pins | each.taken & shared) - pinnable
            for each in self._consumers
        }
        if holders := [each for each in self._consumers if omitted[each.uuid]]:
            cpus = scalars.format_cpu_set(set().union(*omitted.values()))
            yield self._finding(
                key,
                findings.PINNED_CPU_OMITTED,
                f'{key[1]} lacks CPUs {cpus}, which are pinned to '
                f'{self._who(holders)}, {_NO_START}.',
                f'Put {cpus} in {key[1]}, {_OR_MOVE}',
            )

    def _pools(
        self,
        dedicated: frozenset[int],
        shared: frozenset[int],
        shared_key: options.Key,
    ) -> _Findings:
        reshaped = bool(dedicated) and cpu_consumers.reshapes(
            self._cloud, self._host, self._consumers
        )
        on_vcpu = [
            s
            for s in self._consumers
            if s.vcpus(reshaped) or (s.floats and not s.moving)
        ]
        on_pcpu = [s for s in self._consumers if s.pcpus(reshaped)]
        for key, cpus, name, users in (
            (options.CPU_DEDICATED_SET, dedicated, 'PCPU', on_pcpu),
            (options.CPU_SHARED_SET, shared, 'VCPU', on_vcpu),
        ):
            if users and not cpus:
                yield self._finding(
                    key,
                    findings.CPU_POOL_MISSING,
                    f'Without {key[1]} the host has no {name} for '
                    f'{self._who(users)}, {_NO_START}.',
                    f'Set {options.label(key[1])}, {_OR_MOVE}',
                )
                return

        configured = self._merged.get(options.CPU_RATIO)
        ratio = (configured and configured.parsed) or (
            conversion.vcpu_inventory(self._cloud, self._host).allocation_ratio
        )
        pools = conversion.Pools(self._host, dedicated, shared, ratio)
        if left_out := pools.left_out(self._consumers, reshaped):
            is_pcpu = sum(s.pcpus(reshaped) for s in on_pcpu) > len(dedicated)
            key = options.CPU_DEDICATED_SET if is_pcpu else shared_key
            effect = (
                "Placement may refuse nova's conversion of the allocations, "
                'and nova-compute then does not start'
                if reshaped
                else 'The host would be over its capacity'
            )
            yield self._finding(
                key,
                findings.CPU_POOL_TOO_SMALL,
                f'{key[1]} has no room for {self._who(left_out)}. {effect}.',
                f'Enlarge the set, {_OR_MOVE}',
                findings.FAILURE if reshaped else findings.WARNING,
            )

    def _mdev_classes(self) -> _Findings:
        classes = mdev.classes(self._merged)
        # Files that enable no type are likely only a part of the whole.
        if not classes:
            return
        for provider in self._cloud.trees.get(self._host.uuid, ()):
            if not devices.has_mdev_name(self._cloud, provider):
                continue
            for name in sorted(provider.inventories.keys() - classes):
                if used := self._cloud.usage[provider.uuid, name]:
                    yield self._finding(
                        options.MDEV_TYPES,
                        findings.MDEV_CLASS_IN_USE,
                        f'Guests hold {used} {name} on {provider.name}, and '
                        'no mdev_class is that any more. Placement refuses '
                        f'the change, {_NO_START}.',
                        "Resize or move the host's vGPU guests away first.",
                    )
