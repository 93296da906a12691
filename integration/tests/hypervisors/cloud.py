"""The libvirt cloud, with what its hypervisors and the kernel say of it."""

import contextlib
import dataclasses
import itertools
import os
import pathlib
from xml.etree import ElementTree

from integration import config
from integration.hypervisors import hardware
from integration.hypervisors import hosts
from integration.tests.cloud import NO_VALID_HOST
from integration.tests.cloud import Cloud
from integration.tests.cloud import active
from integration.tests.cloud import eventually


@dataclasses.dataclass(frozen=True)
class Domain:
    pinned: bool
    #: The host's CPUs on which libvirt lets each vCPU run.
    vcpus: list[set[int]]
    #: The same for QEMU's other threads.
    emulator: set[int]
    #: The machine's CPUs on which the kernel lets each vCPU's thread run.
    threads: list[set[int]]

    @property
    def cpus(self):
        return self.emulator.union(*self.vcpus)


def cpu_set(text):
    """Libvirt's notation, such as 1-3,7."""
    ranges = (part.split('-') for part in text.split(','))
    return {n for r in ranges for n in range(int(r[0]), int(r[-1]) + 1)}


def folded(cpus):
    return {hardware.real_cpus()[cpu % 2] for cpu in cpus}


def _virsh(host, *arguments):
    result = hosts.run(host, 'virsh', '-q', '-c', 'qemu:///system', *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def _domain(host, uuid):
    xml = ElementTree.fromstring(_virsh(host, 'dumpxml', uuid))
    vcpus = [
        cpu_set(line.split()[1])
        for line in _virsh(host, 'vcpupin', uuid).strip().splitlines()
    ]
    emulator = cpu_set(_virsh(host, 'emulatorpin', uuid).split()[-1])
    tasks = pathlib.Path(f'/proc/{hosts.qemus(host)[uuid].pid}/task')
    threads = {}
    for task in tasks.iterdir():
        # QEMU's workers come and go.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            threads[(task / 'comm').read_text()] = int(task.name)
    return Domain(
        pinned=xml.find('cputune/vcpupin') is not None,
        vcpus=vcpus,
        emulator=emulator,
        threads=[
            os.sched_getaffinity(threads[f'CPU {number}/TCG\n'])
            for number in range(len(vcpus))
        ],
    )


class LibvirtCloud(Cloud):
    def use(self, *names):
        """Have these hosts of ``hardware.HOSTS``, powered on, and no other."""
        hosts.use(*names)
        self.find_hosts(names)

    def domains(self, host):
        """What runs there, by server ID."""
        return {
            uuid: _domain(host, uuid)
            for uuid in _virsh(host, 'list', '--uuid').split()
        }

    def shared_cpus(self, host):
        """The pinned CPUs on which another guest may run too."""
        pairs = itertools.combinations(self.domains(host).values(), 2)
        return {
            cpu
            for one, other in pairs
            if one.pinned or other.pinned
            for cpu in one.cpus & other.cpus
        }

    def assert_pins_hold(self):
        """Guests run where nova says, and none on another's pinned CPUs."""
        servers = active(self.settle())
        for host in self.hosts:
            expected = {s.id for s in servers if s.compute_host == host}
            assert set(hosts.qemus(host)) == expected
            for domain in self.domains(host).values():
                assert domain.threads == [folded(v) for v in domain.vcpus]
            assert self.shared_cpus(host) == set()

    def attempt(self, flavor, host):
        """As admin, ask for a server on one host. It may be refused."""
        new = self.admin.compute.create_server(
            name=flavor,
            flavor_id=flavor,
            image_id=self.image,
            networks='none',
            host=host,
        )
        return self.settled(new.id)

    def assert_refused(self, flavor, host):
        """By the scheduler, and not by a compute that failed to build it."""
        server = self.attempt(flavor, host)
        assert server.status == 'ERROR'
        fault = eventually(lambda: self.admin.compute.get_server(server).fault)
        assert fault['message'].startswith(NO_VALID_HOST)

    def settled(self, server_id):
        return next(s for s in self.settle() if s.id == server_id)

    def move_live(self, server_id, host=None):
        """Returns the status in which the migration ends."""
        earlier = len(self._migrations(server_id))
        # The SDK picks an older microversion, in which a refusal raises.
        self.admin.compute.post(
            f'/servers/{server_id}/action',
            json={'os-migrateLive': {'host': host, 'block_migration': 'auto'}},
            microversion='2.68',
        ).raise_for_status()
        return self._outcome(server_id, earlier, 'completed')

    def move_cold(self, server_id, host=None):
        """The same. The move is left unconfirmed."""
        earlier = len(self._migrations(server_id))
        self.admin.compute.migrate_server(server_id, host=host)
        return self._outcome(server_id, earlier, 'finished')

    def confirm(self, server_id):
        self.admin.compute.confirm_server_resize(server_id)
        eventually(lambda: self.settled(server_id).status == 'ACTIVE')
        # The source's allocation is released last.
        eventually(
            lambda: (
                self._migrations(server_id)[-1].uuid not in self.consumers()
            )
        )

    def _migrations(self, server_id):
        records = self.admin.compute.migrations(server_id=server_id)
        return sorted(records, key=lambda record: int(record.id))

    def _outcome(self, server_id, earlier, success):
        def ended():
            return [
                record.status
                for record in self._migrations(server_id)[earlier:]
                if record.status in (success, 'error', 'failed')
            ]

        (status,) = eventually(ended)
        self.settle()
        return status

    @contextlib.contextmanager
    def stock_scheduler(self):
        """Run the scheduler with a nova.conf that never names the plugin."""
        try:
            config.write_nova(plugin=False)
            self.restart_scheduler()
            yield
        finally:
            config.write_nova()
            self.restart_scheduler()
