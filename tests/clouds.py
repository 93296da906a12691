"""Clouds with planted faults, in real nova databases and real Placement."""

import contextlib
import dataclasses
import io
import json
import math
from unittest import mock

from nova_sched_ext.cloud import cpu_sets
from nova_sched_ext.cloud import db
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import devices as device_facts
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import expansion
from nova_sched_ext.cloud.file import names
from nova_sched_ext.cmd import main
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.simulator.embedded import services

PINNED = {'hw:cpu_policy': 'dedicated'}
ISOLATE = {**PINNED, 'hw:cpu_thread_policy': 'isolate'}
REQUIRE = {**PINNED, 'hw:cpu_thread_policy': 'require'}
WIRING = {
    'available_filters': [
        'nova.scheduler.filters.all_filters',
        'nova_sched_ext.filters.all_filters',
    ],
    'enabled_filters': [
        'ComputeFilter',
        'ServerGroupAntiAffinityFilter',
        'CPUAccountingFilter',
        'OvercommitFilter',
        'SpreadConstraintFilter',
        'FastNUMATopologyFilter',
    ],
}


def uuid_of(name):
    return names.uuid_of('planted', name)


class Plan:
    """Collects a cloud. CPUs 2n and 2n+1 are siblings on a host with SMT."""

    def __init__(self, **options):
        self.options = {
            'workarounds': {'disable_fallback_pcpu_query': True},
            **options,
            'filter_scheduler': {
                **WIRING,
                **options.get('filter_scheduler', {}),
            },
        }
        self.hosts, self.providers = {}, {}
        self.aggregates, self.flavors, self.groups = [], [], []
        self.guests = []

    def host(self, name, dedicated=None, shared=None, smt=False, **fields):
        """Eight CPUs. Without a CPU set the host is legacy."""
        entry = document.Hosts(
            name,
            cores=4 if smt else 8,
            threads_per_core=2 if smt else 1,
            cpu_dedicated_set=dedicated and cpu_sets.parse(dedicated),
            cpu_shared_set=shared and cpu_sets.parse(shared),
            **fields,
        )
        cloud = expansion.expand(document.Document(1, hosts=(entry,))).cloud
        (host,), (root,) = cloud.hosts, cloud.providers
        if smt:
            (cell,) = host.numa_cells
            cores = (frozenset({n, n + 1}) for n in range(0, 8, 2))
            usable = cell.cpuset | cell.pcpuset
            siblings = tuple(c & usable for c in cores if c & usable)
            cell = dataclasses.replace(cell, siblings=siblings)
            host = dataclasses.replace(host, numa_cells=(cell,))
        self.hosts[name], self.providers[name] = host, root
        return name

    def modern(self, name, **fields):
        return self.host(name, '0-3', '4-7', **fields)

    def change_provider(self, name, **fields):
        self.providers[name] = dataclasses.replace(
            self.providers[name], **fields
        )

    def device(self, host, suffix, *traits, holds='VGPU', cyborg=False):
        name, root = host + suffix, self.hosts[host].uuid
        self.providers[name] = model.Provider(
            device_facts.cyborg_uuid(name) if cyborg else uuid_of(name),
            name,
            root,
            root,
            frozenset(traits),
            {holds: model.Inventory(4)} if holds else {},
        )
        return name

    def aggregate(self, name, *hosts, **metadata):
        uuid = uuid_of(name)
        self.aggregates.append(model.Aggregate(uuid, name, hosts, metadata))
        for host in hosts:
            joined = self.providers[host].aggregates | {uuid}
            self.change_provider(host, aggregates=joined)

    def flavor(self, name, specs, vcpus=2):
        self.flavors.append(model.Flavor(name, vcpus, 512, extra_specs=specs))

    def group(self, name, policy='soft-anti-affinity', limit=None):
        self.groups.append(model.Group(uuid_of(name), name, policy, limit))
        return uuid_of(name)

    def guest(
        self,
        name,
        host,
        holds=None,
        *,
        pins=(),
        emulator=(),
        vcpus=2,
        specs=None,
        devices=None,
        **fields,
    ):
        """Its vCPUs beyond ``pins`` float. Returns its UUID."""
        cells = ()
        if pins:
            specs = specs or PINNED
            cells = (
                model.GuestCell(
                    0,
                    512,
                    frozenset(range(len(pins), vcpus)),
                    dict(enumerate(pins)),
                    frozenset(emulator),
                    thread_policy=specs.get('hw:cpu_thread_policy'),
                ),
            )
        if holds is None:
            holds = {'PCPU' if pins else 'VCPU': vcpus}
        allocations = {
            self.providers[provider].uuid: amounts
            for provider, amounts in (devices or {}).items()
        }
        if holds:
            allocations[self.hosts[host].uuid] = {**holds, 'MEMORY_MB': 512}
        self.guests.append(
            model.Guest(
                uuid_of(name),
                name,
                model.Flavor('own', vcpus, 512, extra_specs=specs or {}),
                host=host,
                node=host,
                numa_cells=cells,
                allocations=allocations,
                **fields,
            )
        )
        return uuid_of(name)

    def cloud(self):
        return model.Cloud(
            hosts=tuple(self.hosts.values()),
            providers=tuple(self.providers.values()),
            aggregates=tuple(self.aggregates),
            flavors=tuple(self.flavors),
            groups=tuple(self.groups),
            guests=tuple(self.guests),
            options=self.options,
        )

    def running(self, directory=None):
        return services.running(self.cloud(), directory)

    def read(self):
        """Through the databases and Placement, and back."""
        with self.running():
            return db.read()


@dataclasses.dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def command(*argv, program=main):
    """Run a command on the cloud that this process is configured for."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(db, 'configure'),
        mock.patch('logging.captureWarnings'),
        # Else what a test finds on stderr depends on the machine's speed.
        mock.patch.object(progress, '_SECONDS_BETWEEN_LINES', math.inf),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        status = program.main([str(word) for word in argv])
    return Outcome(status, out.getvalue(), err.getvalue())


@contextlib.contextmanager
def before_writes(site, action):
    """Call ``action(url)`` just before each PUT that a command sends."""
    real = site.placement.put
    acting = []

    def put(url, *args, **kwargs):
        if not acting:
            acting.append(True)
            try:
                action(url)
            finally:
                acting.pop()
        return real(url, *args, **kwargs)

    with mock.patch.object(site.placement, 'put', put):
        yield


def healthy():
    """Something of every kind, and nothing wrong."""
    plan = Plan()
    for number in (1, 2, 3):
        host = plan.modern(f'ok{number}', smt=number == 1)
        plan.aggregate(f'ok-rack{number}', host, failure_domain=f'r{number}')
    traits = plan.providers['ok1'].traits | {'HW_CPU_X86_AVX'}
    plan.change_provider('ok1', traits=traits)
    plan.aggregate('ok-ratio', 'ok1', cpu_allocation_ratio=' 2.0 ')
    plan.host('ok-flat', numa_nodes=0, cell='cell2')
    nova = plan.device(
        'ok1', '_pci_0000_81_00_0', 'OWNER_NOVA', holds='CUSTOM_MDEV'
    )
    cyborg = plan.device('ok1', '_0000:84:00.0', 'OWNER_CYBORG', cyborg=True)
    plan.device('ok2', ':agent', holds=None)
    plan.device('ok2', ':agent:br0', holds='NET_BW_EGR_KILOBIT_PER_SEC')
    plan.flavor('ok-isolate', ISOLATE)
    plan.flavor('ok-require', REQUIRE)
    plan.flavor(
        'ok-pcpu', {'resources:PCPU': '2', 'resources1:CUSTOM_MDEV': '1'}
    )
    plan.flavor(
        'ok-many',
        {
            'hw:cpu_threads': '2',
            'hw:numa_nodes': '1',
            'hw:cpu_max_threads': '2',
            'resources:CUSTOM_MDEV': '1',
            'trait:HW_CPU_X86_AVX': 'required',
            'spread:max_per_failure_domain': '2',
        },
    )
    group = plan.group('ok-group', 'anti-affinity')
    cap = {'different_failure_domain': ('True',)}
    plan.guest('ok-a', 'ok1', pins=(0, 1), specs=REQUIRE, group=group)
    plan.guest('ok-b', 'ok2', pins=(0, 1), specs=ISOLATE, group=group)
    plan.guest('ok-c', 'ok3', group=group, hints=cap)
    plan.guest(
        'ok-mixed',
        'ok2',
        {'PCPU': 1, 'VCPU': 1},
        pins=(2,),
        specs={'hw:cpu_policy': 'mixed', 'hw:cpu_dedicated_mask': '0'},
    )
    plan.guest('ok-emulator', 'ok3', {'PCPU': 3}, pins=(0, 1), emulator=(2,))
    plan.guest(
        'ok-both-gpus',
        'ok1',
        specs={'resources:CUSTOM_MDEV': '1', 'accel:device_profile': 'gpu'},
        devices={nova: {'CUSTOM_MDEV': 1}, cyborg: {'VGPU': 1}},
    )
    plan.guest(
        'ok-own-charge', 'ok3', {'VCPU': 1}, specs={'resources:VCPU': '1'}
    )
    plan.guest('ok-flat-guest', 'ok-flat')
    return plan


def faulty():
    """One of most faults."""
    plan = Plan(nova_sched_ext={'build_failure_memory': 0})
    _cpu_faults(plan)
    _smt_and_flavor_faults(plan)
    _owner_faults(plan)
    _spread_faults(plan)
    plan.host('starved', shared='0-7', failed_builds=2)
    return plan


def _cpu_faults(plan):
    plan.host('legacy-empty')
    plan.host('legacy-pinned', smt=True)
    plan.guest(
        'isolated', 'legacy-pinned', {'VCPU': 2}, pins=(0, 2), specs=ISOLATE
    )
    plan.host('legacy-mixed', smt=True)
    plan.guest('pinned', 'legacy-mixed', {'VCPU': 2}, pins=(0, 2))
    plan.guest('floating', 'legacy-mixed')
    plan.host('legacy-full')
    plan.guest('hog', 'legacy-full', {'VCPU': 6}, pins=range(6), vcpus=6)
    plan.guest('wide', 'legacy-full', vcpus=4)
    plan.guest('narrow', 'legacy-full')
    plan.modern('twice')
    plan.guest('first', 'twice', pins=(0, 1))
    plan.guest('second', 'twice', pins=(1, 2))
    plan.modern('charges', cell='cell2')
    plan.guest('fallback', 'charges', {'VCPU': 1}, pins=(0,), vcpus=1)
    plan.guest('emulator', 'charges', pins=(1, 2), emulator=(3,))
    plan.guest('unallocated', 'charges', {})
    plan.guest('deleting', 'charges', {}, task_state='deleting')


def _smt_and_flavor_faults(plan):
    plan.modern('no-smt')
    plan.guest('wants-smt', 'no-smt', pins=(0, 1), specs=REQUIRE)
    plan.host('half-cores', dedicated='0,2', shared='4,6', smt=True)
    plan.flavor('big-isolate', ISOLATE, vcpus=16)
    plan.flavor('legacy-only', ISOLATE, vcpus=7)
    plan.flavor('no-policy', {'hw:cpu_thread_policy': 'isolate'})
    plan.flavor('bad-value', {'hw:cpu_policy': 'Dedicated'})
    plan.flavor('both-ways', {**PINNED, 'resources:PCPU': '2'})
    plan.flavor('unequal', {'resources:PCPU': '3'})
    plan.flavor('bad-cap', {'spread:max_per_failure_domain': '0'})
    plan.flavor('torn', {**ISOLATE, 'trait:COMPUTE_SMT': 'required'})
    plan.flavor('threads', {**PINNED, 'hw:cpu_threads_policy': 'isolate'})
    plan.flavor('thread', {**PINNED, 'hw:emulator_thread_policy': 'share'})
    plan.flavor('shouted', {'HW:CPU_POLICY': 'dedicated'})
    plan.flavor('spaced', {'hw:cpu_policy ': 'dedicated'})
    plan.flavor('alias', {'trait1:COMPUTE_SMT': 'forbidden'})
    plan.guest('aliased', 'no-smt', specs={'trait:COMPUTE_SMT': 'forbidden'})
    plan.guest(
        'by-image',
        'no-smt',
        image_properties={'trait:COMPUTE_SMT': 'required'},
    )


def _owner_faults(plan):
    plan.host('gpu', shared='0-7')
    nova = plan.device('gpu', '_pci_0000_84_00_0', 'OWNER_NOVA')
    cyborg = plan.device('gpu', '_0000:84:00.0', cyborg=True)
    plan.device('gpu', '_both', 'OWNER_NOVA', 'OWNER_CYBORG', holds='FPGA')
    plan.device('gpu', '_mistagged', 'OWNER_NOVA', holds='FPGA', cyborg=True)
    plan.device('gpu', '_mystery', holds='FPGA')
    vgpu, profile = {'resources:VGPU': '1'}, {'accel:device_profile': 'gpu'}
    for name, specs, provider in (
        ('took-cyborgs', vgpu, cyborg),
        ('took-novas', profile, nova),
        ('right-nova', vgpu, nova),
        ('right-cyborg', profile, cyborg),
    ):
        plan.guest(name, 'gpu', specs=specs, devices={provider: {'VGPU': 1}})


def _spread_faults(plan):
    for rack in 'abc':
        hosts = [plan.host(f'{rack}{n}', shared='0-7') for n in (1, 2, 3)]
        plan.aggregate(
            f'rack-{rack}', *hosts, failure_domain=rack, availability_zone='z'
        )
    capped, soft = plan.group('capped'), plan.group('soft')
    hard = plan.group('hard', 'anti-affinity')
    stuck = plan.group('stuck')
    fond = plan.group('fond', 'soft-affinity')
    one = {'max_per_failure_domain': ('1',)}
    for name, hosts, fields in (
        ('capped', 'a1 a2 a3', {'group': capped, 'hints': one}),
        ('soft', 'b1 b1 b1', {'group': soft}),
        ('hard', 'c1 c1', {'group': hard}),
        ('stuck', 'a1 a2 b1 c1', {'group': stuck, 'hints': one}),
        ('fond', 'b2 b2', {'group': fond}),
    ):
        for number, host in enumerate(hosts.split()):
            plan.guest(f'{name}{number}', host, zone='z', **fields)
    plan.guest(
        'junk-hint', 'b2', group=fond, hints={'max_per_failure_domain': ('x',)}
    )
    plan.host('over', shared='0-7')
    plan.aggregate('strict', 'over', cpu_allocation_ratio='0.5')
    plan.aggregate('junk', 'over', ram_allocation_ratio='nan')
    plan.guest('big', 'over', vcpus=6)
