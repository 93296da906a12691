"""A one-process cloud to carry plans out on."""

import dataclasses
import datetime
import json
import shlex
import threading

import fixtures
from nova.compute import manager

from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.apply import readiness
from nova_sched_ext.operations.apply import run
from tests import workstation
from tests.functional.base import HOST

# PowerShell's ConvertTo-Json writes a time with the local offset.
EAST = datetime.timezone(datetime.timedelta(hours=5))
NAME = 'a "b" \\ | [red]\x1b[2J'


class Cloud(workstation.Cloud):
    # As in a real cloud, nova answers 202 and then does the work.
    CAST_AS_CALL = False

    def setUp(self):
        super().setUp()
        self.patch(run, POLL_SECONDS=0.3)
        self.patch(readiness, POLL_SECONDS=0.01)
        self.patch(nova_api, PATIENCE=2)
        #: The hosts whose nova-compute reports no more.
        self.silent = set()
        self.path = self.folder / 'plan.json'
        #: What nova was asked to change.
        self.writes = []
        self.listeners += [self._note, self._report]

    def patch(self, module, **values):
        for name, value in values.items():
            self.useFixture(fixtures.MockPatchObject(module, name, value))

    def _report(self, request):
        """The computes report without waiting for their timers."""
        if request.path.endswith('os-services'):
            for host in self.computes.keys() - self.silent:
                compute = self.computes[host]
                compute.servicegroup_api._driver._report_state(compute)

    def kill(self, host):
        self.silent.add(host)
        self.computes[host].stop()
        self.set_service(host, forced_down=True)

    def _note(self, request):
        if request.method != 'GET':
            self.writes.append(next(iter(request.json)))

    def guest(self, host, specs=None, hints=None, **flavor):
        flavor = self.flavor(specs, **flavor)
        return self.must_boot(flavor, host=host, hints=hints)['id']

    def group(self, policy):
        """The hints that put a guest in a new server group."""
        group = self.api.post_server_groups({'name': 'g', 'policy': policy})
        return {'group': group['id']}

    def service(self, host):
        (service,) = self.api.get_services(binary='nova-compute', host=host)
        return service

    def save(self, *moves, **fields):
        """Each move is a server, two hosts, a kind and a step."""
        now = datetime.datetime.now(EAST)
        plan = plans.Plan(
            **{
                'version': plans.version_of(fields.get('goal', 'drain')),
                'goal': 'drain',
                'complete': True,
                'moves': [plans.Move(m[0], NAME, *m[1:]) for m in moves],
                'nodes': self.compute_rp_uuids,
                'read_at': now.isoformat(),
                **fields,
            }
        )
        self.path.write_text(json.dumps(dataclasses.asdict(plan)))

    def apply(self, *options, status=0, cold=True):
        """Returns the moves' statuses, and all that was said about them."""
        outcome = self.command(
            'apply',
            self.path,
            '--yes',
            *(['--allow-cold'] if cold else []),
            '--format=json',
            *options,
        )
        self.assertEqual(status, outcome.status, outcome.out + outcome.err)
        self.assertEqual(status == 0, outcome.json['done'])
        moves = outcome.json['moves']
        said = [*filter(None, (m['reason'] for m in moves))]
        said += outcome.json['problems']
        return [move['status'] for move in moves], ' '.join(said)

    def plan(self, *goal, status=0):
        outcome = self.command('plan', *goal, '--format=json')
        self.assertEqual(status, outcome.status, outcome.out + outcome.err)
        self.path.write_text(outcome.out)
        return outcome.json

    def findings(self):
        """Those of the audit's check of services, by code."""
        audit = self.command('audit', '--check=services', '--format=json')
        return {finding['code']: finding for finding in audit.json['findings']}

    def follow(self, advice):
        """Does what the ``openstack`` command in a message would do."""
        match shlex.split(advice[advice.rindex('openstack ') :])[1:]:
            case ['server', 'set', '--state', state, server]:
                self.act({'id': server}, 'os-resetState', {'state': state})
            case ['server', 'reboot', '--hard', server]:
                self.act({'id': server}, 'reboot', {'type': 'HARD'})
            case [*_, '--disable', '--disable-reason', reason, host, _]:
                self.set_service(
                    host, status='disabled', disabled_reason=reason
                )
            case words:
                self.fail(f'unknown advice: {words}')

    def states(self, *guests):
        return [(s[HOST], s['status']) for s in map(self.settle, guests)]

    def domains(self, host):
        """The guests that its libvirt runs."""
        libvirt = self.computes[host].driver._host
        return [guest.uuid for guest in libvirt.list_guests(only_running=True)]

    def host_of(self, server):
        return self.settle(server)[HOST]

    def gate(self, method):
        """Holds every compute up in a method, until the event is set."""
        gate, real = threading.Event(), getattr(manager.ComputeManager, method)

        def held(*args, **kwargs):
            gate.wait(120)
            return real(*args, **kwargs)

        self.stub(f'nova.compute.manager.ComputeManager.{method}', held)
        self.addCleanup(gate.set)
        return gate

    def interrupt_after(self, action):
        """Ctrl-C, once nova has taken such a request."""

        def interrupt(request):
            if request.method == 'POST' and action in request.json:
                self.listeners.remove(interrupt)
                request.get_response(self.api_fixture.app())
                raise KeyboardInterrupt

        self.listeners.append(interrupt)

    def assert_no_leak(self, *servers):
        for host, uuid in self.compute_rp_uuids.items():
            self.assertCountEqual(
                [s for s in servers if self.host_of(s) == host],
                self._get_allocations_by_provider_uuid(uuid),
            )
