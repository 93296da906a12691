"""A one-process cloud: API, conductor, scheduler, Placement, fake libvirt."""

import collections
import contextlib
import functools
import logging
import os
import sys
import threading
import time
import urllib.parse
import uuid

import fixtures
from nova import context
from nova import objects
from nova.compute import manager as compute_manager
import nova.conf
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.api.client import OpenStackApiException as Refused
from nova.tests.functional.libvirt import base as libvirt_base
from nova.virt import hardware
from nova.virt.libvirt import driver as libvirt_driver

from tests import wiring

CONF = nova.conf.CONF
HOST = 'OS-EXT-SRV-ATTR:host'
PINNED = {'hw:cpu_policy': 'dedicated'}
ISOLATE = {**PINNED, 'hw:cpu_thread_policy': 'isolate'}
EMULATOR = {**PINNED, 'hw:emulator_threads_policy': 'isolate'}
RULE_FILTERS = wiring.RULE_FILTERS
CPU_OPTIONS = {
    'vcpu_pin_set': None,
    'cpu_shared_set': 'compute',
    'cpu_dedicated_set': 'compute',
}


class Cloud(libvirt_base.ServersTestBase):
    microversion = '2.95'
    ADMIN_API = True
    # Enabled after nova's defaults.
    FILTERS = [*RULE_FILTERS, 'FastNUMATopologyFilter']
    # Overrides for [nova_sched_ext].
    OPTIONS = {}

    def setUp(self):
        self.host_conf = {}
        self._conf_lock = threading.RLock()
        # The fixtures expect a git checkout; the wheel puts this in the venv.
        self.flags(
            group='wsgi',
            api_paste_config=os.path.join(
                sys.prefix, 'etc', 'nova', 'api-paste.ini'
            ),
        )
        # For speed only.
        self.flags(group='notifications', notification_format='unversioned')
        self.flags(group='api', response_validation='ignore')
        super().setUp()
        if not os.environ.get('OS_DEBUG'):
            logging.getLogger().setLevel(logging.INFO)
        self.flags(
            group='quota',
            instances=-1,
            cores=-1,
            ram=-1,
            server_group_members=-1,
        )
        self.user_api = self.api_fixture.api
        self.user_api.microversion = self.microversion
        self.default_image = self.image()

        # All computes share one CONF; give each its own CPU options.
        for name in (
            'init_host',
            'get_available_resource',
            '_get_guest_xml',
            'update_provider_tree',
        ):
            self._with_host_conf(name)
        self._gate_builds()
        self.stub(
            'nova.virt.libvirt.host.Host.get_online_cpus',
            lambda h: set(range(h.get_connection().host_info.cpus)),
        )
        # The fake reports kB where libvirt reports MB.
        self.stub(
            'nova.virt.libvirt.host.Host.get_memory_mb_total',
            lambda h: h.get_connection().host_info.kB_mem // 1024,
        )
        self.stub(
            'nova.virt.libvirt.LibvirtDriver.migrate_disk_and_power_off',
            lambda *a, **k: '{}',
        )
        self.stub(
            'nova.tests.fixtures.libvirt.Domain.migrateToURI3',
            lambda *a, **k: self._migrate_domain(*a, **k),
        )

    def _clear_attrs(self):
        # nova drops every public attribute; pytest needs its own one back.
        name = self._testMethodName
        method = getattr(self, name)
        super()._clear_attrs()
        setattr(self, name, method)

    def _setup_scheduler_service(self):
        wiring.enable(self, self.FILTERS, self.OPTIONS)
        return self.start_service('scheduler')

    def stub(self, target, value):
        self.useFixture(fixtures.MonkeyPatch(target, value))

    def _with_host_conf(self, name):
        real = getattr(libvirt_driver.LibvirtDriver, name)

        @functools.wraps(real)
        def method(driver, *args, **kwargs):
            with self._conf_lock:
                conf = self.host_conf[driver._host.get_hostname()]
                for option, group in CPU_OPTIONS.items():
                    CONF.set_override(option, conf.get(option), group)
                return real(driver, *args, **kwargs)

        self.stub('nova.virt.libvirt.driver.LibvirtDriver.' + name, method)

    def _gate_builds(self):
        may_build = self._may_build = threading.Event()
        may_build.set()
        building = self._building = []
        real = compute_manager.ComputeManager._do_build_and_run_instance

        def gated(*args, **kwargs):
            building.append(None)
            try:
                may_build.wait(120)
                return real(*args, **kwargs)
            finally:
                building.pop()

        self.stub(
            'nova.compute.manager.ComputeManager._do_build_and_run_instance',
            gated,
        )

    def _migrate_domain(self, domain, uri, params, flags):
        dest = self.computes[urllib.parse.urlsplit(uri).hostname]
        dest.driver._host.get_connection().createXML(
            params['destination_xml'], 0
        )
        domain.complete_job()

    # Building the cloud

    def host(self, name, cores=8, threads=1, ram_gb=32, pci_info=None, **conf):
        """Start a one-NUMA-node compute. CPUs 2n and 2n+1 are SMT siblings."""
        assert set(conf) <= set(CPU_OPTIONS), conf
        self.host_conf[name] = conf
        info = fakelibvirt.HostInfo(
            cpu_cores=cores, cpu_threads=threads, kB_mem=ram_gb * 1024 * 1024
        )
        return self.start_compute(
            name,
            connection=fakelibvirt.Connection(
                'qemu:///system',
                host_info=info,
                pci_info=pci_info,
                hostname=name,
            ),
        )

    def modern_host(self, name, **kwargs):
        """CPUs 0-3 dedicated, 4-7 shared."""
        return self.host(
            name,
            **{'cpu_dedicated_set': '0-3', 'cpu_shared_set': '4-7', **kwargs},
        )

    def aggregate(self, name, hosts, zone=None, **metadata):
        agg = self.api.post_aggregate(
            {'aggregate': {'name': name, 'availability_zone': zone}}
        )
        for host in hosts:
            self.api.add_host_to_aggregate(agg['id'], host)
        if metadata:
            self.api.post_aggregate_action(
                agg['id'], {'set_metadata': {'metadata': metadata}}
            )

    def flavor(self, specs=None, vcpus=2, ram=1024):
        return self._create_flavor(
            name=str(uuid.uuid4()),
            vcpu=vcpus,
            memory_mb=ram,
            disk=1,
            extra_spec=specs,
        )

    def image(self, **properties):
        return self.glance.create(
            None,
            {
                'id': str(uuid.uuid4()),
                'name': 'image',
                'status': 'active',
                'container_format': 'bare',
                'disk_format': 'raw',
                'size': 1024,
                'min_ram': 0,
                'min_disk': 0,
                'properties': properties,
            },
        )['id']

    def hold(self, provider, resource_class, amount):
        """Allocate to a consumer nova does not know, like a leaked one.

        Unlike `reserved`, the compute does not overwrite this.
        """
        rp = self._get_provider_uuid_by_name(provider)
        response = self.placement.put(
            f'/allocations/{uuid.uuid4()}',
            {
                'allocations': {rp: {'resources': {resource_class: amount}}},
                'project_id': 'other',
                'user_id': 'other',
            },
            version='1.12',
        )
        self.assertEqual(204, response.status, response.body)

    # Using it

    def submit(self, flavor, count=1, hints=None, **body):
        """POST /servers without waiting; returns the ids."""
        request = {
            'server': {
                'name': 'vm',
                'flavorRef': flavor,
                'networks': 'none',
                'imageRef': self.default_image,
                'min_count': count,
                'return_reservation_id': count > 1,
                **body,
            }
        }
        if hints:
            request['os:scheduler_hints'] = hints
        reply = self.api.api_post('/servers', request).body
        if count == 1:
            return [reply['server']['id']]
        return [
            s['id']
            for s in self.api.get_servers(detail=False, search_opts=reply)
        ]

    def settle(self, server_id):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            time.sleep(0.02)
            if self._building:
                continue
            server = self.api.get_server(server_id)
            if server['status'] == 'ERROR':
                if 'fault' in server:
                    return server
            elif (
                server['status'] != 'BUILD'
                and not server['OS-EXT-STS:task_state']
            ):
                return server
            time.sleep(0.2)
        self.fail(f'server {server_id} never settled')

    def boot_many(self, flavor, count, **kwargs):
        return [self.settle(i) for i in self.submit(flavor, count, **kwargs)]

    def boot(self, flavor, **kwargs):
        return self.boot_many(flavor, 1, **kwargs)[0]

    def must_boot(self, flavor, **kwargs):
        server = self.boot(flavor, **kwargs)
        self.assertEqual('ACTIVE', server['status'], server.get('fault'))
        return server

    def fill(self, flavor, limit, **kwargs):
        """Boot one by one until one is refused; returns those running."""
        running = []
        while len(running) < limit:
            server = self.boot(flavor, **kwargs)
            if server['status'] != 'ACTIVE':
                break
            running.append(server)
        return running

    def paced(self, flavor, count, **kwargs):
        """Boot minutes apart: the compute's periodic task runs in between.

        Without it the last build still counts against its host in the
        IoOpsWeigher, which spreads back-to-back boots by accident.
        """
        servers = []
        for _ in range(count):
            servers.append(self.must_boot(flavor, **kwargs))
            self.refresh(servers[-1][HOST])
        return servers

    def refresh(self, host):
        self.computes[host].manager.update_available_resource(
            context.get_admin_context()
        )

    def act(self, server, action, body=None):
        self.api.post_server_action(server['id'], {action: body})
        return self.settle(server['id'])

    @contextlib.contextmanager
    def burst(self):
        """Schedule requests back to back, before any compute has claimed."""
        self._may_build.clear()
        try:
            yield
        finally:
            self._may_build.set()

    def attempt(self, server, action, body=None):
        """Like act(), but NoValidHost is an outcome rather than an error."""
        try:
            return self.act(server, action, body)
        except Refused as e:
            # Casts are calls here, so NoValidHost can come back over HTTP.
            if not any(
                s in e.response.text for s in ('NoValidHost', 'No valid host')
            ):
                raise
            return self.settle(server['id'])

    def resize(self, server, flavor):
        return self.attempt(server, 'resize', {'flavorRef': flavor})

    def move(self, server, how):
        """Let the scheduler take a server off its host."""
        if how == 'evacuate':
            self.set_service(server[HOST], forced_down=True)
        elif how == 'unshelve':
            self.act(server, 'shelve')
            self._wait_for_server_parameter(server, {HOST: None})
            self.set_service(server[HOST], status='disabled')
        return self.attempt(
            server,
            *{
                'cold': ('migrate', None),
                'live': (
                    'os-migrateLive',
                    {'host': None, 'block_migration': 'auto'},
                ),
                'evacuate': ('evacuate', {}),
                'unshelve': ('unshelve', None),
            }[how],
        )

    def set_service(self, host, **body):
        (service,) = self.api.get_services(binary='nova-compute', host=host)
        self.api.put_service(service['id'], body)

    # Looking at it

    def allocations(self, server):
        """{provider name: {resource class: amount}} according to Placement."""
        return {
            self._get_resource_provider_by_uuid(rp)['name']: a['resources']
            for rp, a in self._get_allocations_by_server_uuid(
                server['id']
            ).items()
        }

    def cpu_claim(self, server):
        """CPUs allocated; an evacuated server's dead source is left out."""
        return {
            rc: n
            for host, held in self.allocations(server).items()
            for rc, n in sorted(held.items())
            if rc in ('PCPU', 'VCPU') and server.get(HOST) in (None, host)
        }

    def pinned_cpus(self, host):
        """Host CPUs that the compute's own tracker holds for pinned guests."""
        node = objects.ComputeNode.get_by_uuid(
            context.get_admin_context(), self.compute_rp_uuids[host]
        )
        cells = objects.NUMATopology.obj_from_db_obj(node.numa_topology).cells
        return {cpu for cell in cells for cpu in cell.pinned_cpus}

    def sharing(self, host):
        """Pinned and floating vCPUs on a host, and the CPUs both run on."""
        vcpus = collections.Counter()
        for server in self.api.get_servers(search_opts={'host': host}):
            if server['status'] != 'ERROR':
                specs = server['flavor']['extra_specs']
                vcpus[specs.get('hw:cpu_policy')] += server['flavor']['vcpus']
        conf = self.host_conf[host]
        spec = conf.get('vcpu_pin_set') or conf.get('cpu_shared_set')
        shared = self.pinned_cpus(host) if vcpus[None] else set()
        if spec:
            shared &= hardware.parse_cpu_spec(spec)
        return {
            'pinned': vcpus['dedicated'],
            'floating': vcpus[None],
            'contended_cpus': len(shared),
        }

    def fault(self, server):
        """The message an ordinary user sees."""
        return (
            self.user_api.get_server(server['id'])
            .get('fault', {})
            .get('message')
        )

    @staticmethod
    def per_host(servers, hosts):
        return [
            sum(s[HOST] == h and s['status'] == 'ACTIVE' for s in servers)
            for h in hosts
        ]


def cases(**named):
    """Turn `def name(self, *args)` into one test_name_<case> per keyword."""

    class Expand:
        def __init__(self, body):
            self.body = body

        def __set_name__(self, owner, name):
            for case, args in named.items():

                def test(cloud, args=args):
                    self.body(cloud, *args)

                test.__name__ = f'test_{name}_{case}'
                setattr(owner, test.__name__, test)

    return Expand
