"""The running cloud, as a user and as an operator see it."""

import collections
from concurrent import futures
import contextlib
import json
import subprocess
import time

import psutil

from integration import contents
from integration import layout
from integration import lifecycle
from integration import processes

SCHEDULER = 'nova-scheduler'
PLAIN = [name for name, host in layout.HOSTS.items() if host.zone == 'plain']
NO_VALID_HOST = 'No valid host was found. '
WORKSTATION = '--os-cloud=admin'
#: What the audit of this cloud finds by design.
STANDING = {
    ('legacy-host', 'legacy1'),
    ('flavor-uses-compute-smt', 'smt'),
    ('flavor-uses-compute-smt', 'no-smt'),
    # It asks nova for the only FPGA, which is Cyborg's.
    ('flavor-fits-nowhere', 'fpga'),
}


def eventually(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f'gave up after {seconds} s'
        time.sleep(1)
    return result


def at_once(action, items):
    items = list(items)
    with futures.ThreadPoolExecutor(len(items) or 1) as pool:
        return list(pool.map(action, items))


def active(servers):
    return [server for server in servers if server.status == 'ACTIVE']


def per_host(servers):
    return collections.Counter(s.compute_host for s in active(servers))


class Cloud:
    def __init__(self, workstation):
        #: The command that is run with ``--os-cloud``.
        self.workstation = workstation
        self.admin = contents.connect('admin')
        #: An ordinary member of a project.
        self.user = contents.connect('demo')
        self.image = self.user.image.find_image(contents.IMAGE).id
        self.find_hosts(layout.HOSTS)

    def find_hosts(self, names):
        self.hosts = list(names)
        self.providers = {
            provider.name: provider.id
            for provider in self.admin.placement.resource_providers()
        }

    # Servers

    def submit(self, flavor, zone=None, hints=None, count=1):
        """Ask for a server as the user, without waiting."""
        optional = {'availability_zone': zone, 'scheduler_hints': hints}
        return self.user.compute.create_server(
            name='test',
            flavor_id=flavor,
            image_id=self.image,
            networks='none',
            min_count=count,
            **{key: value for key, value in optional.items() if value},
        ).id

    def servers(self, **filters):
        return list(self.admin.compute.servers(all_projects=True, **filters))

    def settle(self):
        """Wait until no server is busy. Returns them all, as admin."""

        def busy(server):
            return server.status == 'BUILD' or server.task_state

        def settled():
            servers = self.servers()
            return None if any(map(busy, servers)) else servers

        return eventually(settled)

    def boot(self, flavor, **request):
        server_id = self.submit(flavor, **request)
        return next(s for s in self.settle() if s.id == server_id)

    def must_boot(self, flavor, **request):
        server = self.boot(flavor, **request)
        assert server.status == 'ACTIVE', server.fault
        return server

    def boot_on(self, host, *flavors):
        """As admin, who may name the host. Returns the servers' IDs."""
        ids = []
        for number, flavor in enumerate(flavors):
            server = self.admin.compute.create_server(
                name=f'{flavor}-{number}',
                flavor_id=flavor,
                image_id=self.image,
                networks='none',
                host=host,
            )
            ids.append(server.id)
        assert {s.id for s in active(self.settle())} >= set(ids)
        return ids

    def refusal(self, flavor, **request):
        """Boot a server that must fail; returns the text the user sees."""
        server = self.boot(flavor, **request)
        assert server.status == 'ERROR', f'landed on {server.compute_host}'
        return self.fault(server)

    def fault(self, server):
        # Nova sets the status first, and records the fault second.
        fault = eventually(lambda: self.user.compute.get_server(server).fault)
        return fault['message']

    def group(self, policy):
        return self.user.compute.create_server_group(
            name='test', policy=policy
        ).id

    def clear(self):
        """Delete every server, then check that nothing is still allocated."""
        at_once(self.admin.compute.delete_server, self.servers())
        eventually(lambda: not self.servers(details=False))
        assert self.consumers() == {}

    # Placement

    def placement(self, path):
        reply = self.admin.placement.get(path, microversion='1.36')
        reply.raise_for_status()
        return reply.json()

    def put_placement(self, path, body):
        reply = self.admin.placement.put(path, json=body, microversion='1.36')
        reply.raise_for_status()

    def consumers(self):
        """{consumer: {provider name: {resource class: amount}}}"""
        found = collections.defaultdict(dict)
        for name, uuid in self.providers.items():
            body = self.placement(f'/resource_providers/{uuid}/allocations')
            for consumer, held in body['allocations'].items():
                found[consumer][name] = held['resources']
        return dict(found)

    def held(self, server):
        return self.consumers()[server.id]

    def traits(self, provider):
        path = f'/resource_providers/{self.providers[provider]}/traits'
        return set(self.placement(path)['traits'])

    def assert_no_leak(self):
        """Each built server holds its own host, and nothing else is held."""
        found = {
            consumer: [name for name in held if name in self.hosts]
            for consumer, held in self.consumers().items()
        }
        expected = {
            s.id: [s.compute_host]
            for s in self.servers()
            if s.status in ('ACTIVE', 'SHUTOFF')
        }
        assert found == expected, (found, expected)

    # Operating

    @contextlib.contextmanager
    def aggregate_metadata(self, name, **metadata):
        compute = self.admin.compute
        aggregate = next(a for a in compute.aggregates() if a.name == name)
        before = {key: aggregate.metadata.get(key) for key in metadata}
        compute.set_aggregate_metadata(aggregate, metadata)
        # The schedulers hear of it by a broadcast that no one answers.
        time.sleep(2)
        try:
            yield
        finally:
            compute.set_aggregate_metadata(aggregate, before)

    @contextlib.contextmanager
    def scheduler_paused(self):
        """Let requests queue up, so that both workers get them at once."""
        members = processes.members(SCHEDULER)
        try:
            for process in members:
                process.suspend()
            yield
            # For the conductor to pass the last one on.
            time.sleep(2)
        finally:
            for process in members:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

    def restart_scheduler(self):
        processes.stop(SCHEDULER, grace=120)
        processes.start_again(SCHEDULER)
        lifecycle.wait_for_scheduler()

    def restart_api(self):
        processes.stop('nova-api', grace=60)
        processes.start_again('nova-api')
        lifecycle.wait_for_api('nova')

    def scheduler_with(self, text):
        """Run the scheduler with this text at the end of nova.conf."""
        return _configured(text, self.restart_scheduler)

    def api_with(self, text):
        return _configured(text, self.restart_api)

    def start(
        self, *arguments, program='nova-sched-ext', conf=layout.NOVA_CONF
    ):
        """With ``--os-cloud`` or a cloud file, it is given no nova.conf."""
        command = [program, f'--config-file={conf}']
        env = layout.environment()
        if WORKSTATION in arguments:
            command = [self.workstation]
            # It must find neither this checkout nor the services' files.
            env = {name: env[name] for name in ('PATH', 'HOME', 'LANG')}
        elif '--snapshot' in arguments:
            command = [program]
        elif 'maintain' in arguments:
            env['OS_CLOUD'] = 'admin'
        return subprocess.Popen(
            [*command, *map(str, arguments)],
            cwd=layout.DATA,
            env={**env, 'OS_CLIENT_CONFIG_FILE': str(layout.CLOUDS_YAML)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, **how):
        with self.start(*arguments, **how) as process:
            try:
                out, err = process.communicate(timeout=600)
            finally:
                process.kill()
        assert 'Traceback' not in err, err
        return subprocess.CompletedProcess(
            process.args, process.returncode, out, err
        )

    def command(self, *arguments, status=0):
        """Run a subcommand that must end so; returns its JSON."""
        result = self.run(*arguments, '--format=json')
        assert result.returncode == status, result.stdout + result.stderr
        return json.loads(result.stdout)

    def findings(self, *arguments):
        audit = self.command('audit', *arguments, status=3)
        return {(f['code'], f['subject']) for f in audit['findings']}


@contextlib.contextmanager
def _configured(text, restart):
    original = layout.NOVA_CONF.read_text()
    try:
        layout.NOVA_CONF.write_text(f'{original}\n{text}\n')
        restart()
        yield
    finally:
        layout.NOVA_CONF.write_text(original)
        restart()
