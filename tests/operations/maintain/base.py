"""A one-process cloud to maintain."""

import itertools

import fixtures
from nova import context

from nova_sched_ext.operations.maintain import operator_program
from nova_sched_ext.operations.maintain import ownership
from nova_sched_ext.operations.maintain import patching
from nova_sched_ext.operations.maintain import waiting
from tests.operations.apply import base


class Cloud(base.Cloud):
    def setUp(self):
        super().setUp()
        self.patch(waiting, POLL_SECONDS=0.1)
        self.patch(operator_program, POLL_SECONDS=0.1)
        self.patch(ownership, RACE_SECONDS=0)
        self.patch(patching, WATCH_SECONDS=0)
        self.set_variable('XDG_STATE_HOME', str(self.folder))
        #: The hosts whose libvirtd is dead.
        self.broken = set()
        ticks = itertools.count()
        self.stub(
            'nova.virt.libvirt.LibvirtDriver.get_host_uptime',
            lambda driver: f'up {next(ticks)} min',
        )
        self.program = self.folder / 'program'
        self.program.write_text(
            f'#!/bin/sh\ncd {self.folder}\necho $1 >> ran\n[ ! -e fail-$1 ]\n'
        )
        self.program.chmod(0o755)
        (self.folder / 'ran').touch()
        self.listeners.append(self._report_resources)
        #: Is called with the hosts whose programs are about to start.
        self.during_program = lambda hosts: None
        real = operator_program.run

        def run_on_empty_hosts(state, path, hosts, meanwhile):
            for host in hosts:
                held = self.api.get_servers(search_opts={'host': host})
                self.assertEqual([], held)
                self.assertEqual('disabled', self.service(host)['status'])
            self.during_program(hosts)
            real(state, path, hosts, meanwhile)

        self.useFixture(
            fixtures.MockPatchObject(
                operator_program, 'run', run_on_empty_hosts
            )
        )

    def _report_resources(self, request):
        version = request.headers.get('X-OpenStack-Nova-API-Version')
        for host, node in self.compute_rp_uuids.items():
            is_asked = request.path.endswith(node) and version == '2.88'
            if is_asked and host not in self.broken:
                self.computes[host].manager.update_available_resource(
                    context.get_admin_context()
                )

    def maintain(self, *options, status=0, state='state.json'):
        outcome = self.command(
            *('maintain', '--run', self.program, '--format=json', '--yes'),
            *('--state', self.folder / state, *options),
        )
        self.assertEqual(status, outcome.status, outcome.out + outcome.err)
        return outcome.json

    @property
    def ran(self):
        return ''.join((self.folder / 'ran').read_text().split())

    def reasons(self):
        return [self.service(h)['disabled_reason'] for h in self.computes]
