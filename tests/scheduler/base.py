"""Nova's SchedulerManager and databases, and Placement, with no computes.

A guest that has been scheduled stays in flight until ``arrive`` is called,
so the tests decide what each part of the cloud knows.
"""

import contextvars
import dataclasses
import logging
import uuid

import fixtures
from nova import context
from nova import objects
from nova import test
from nova.scheduler import manager
from nova.scheduler.client import report
from nova.tests.functional import fixtures as functional_fixtures
from nova.virt import hardware
import oslo_messaging

from tests import wiring

PINNED = {'hw:cpu_policy': 'dedicated'}
ISOLATE = {**PINNED, 'hw:cpu_thread_policy': 'isolate'}
SMT = 'HW_CPU_HYPERTHREADING'


def new_uuid():
    return str(uuid.uuid4())


class Refused(Exception):
    """NoValidHost; the text is what the user would see."""


@dataclasses.dataclass
class Guest:
    uuid: str
    spec: objects.RequestSpec
    host: str = None
    alternates: list = None
    instance: objects.Instance = None


class Scheduler(test.TestCase):
    FILTERS = wiring.RULE_FILTERS
    OPTIONS = {}
    STUB_RPC = True

    def setUp(self):
        super().setUp()
        logging.getLogger().setLevel(logging.INFO)
        self.flags(group='notifications', notification_format='unversioned')
        self.flags(group='filter_scheduler', track_instance_changes=False)
        self.flags(service_down_time=3600)
        self.placement = self.useFixture(
            functional_fixtures.PlacementFixture()
        ).api
        self.context = context.get_admin_context()
        self.nodes, self.cells = {}, {}
        self.calls = []
        self.intercept('get', lambda url: self.calls.append(url))
        self.restart()

    def _clear_attrs(self):
        # Nova drops every public attribute; pytest needs its own one back.
        method = getattr(self, self._testMethodName)
        super()._clear_attrs()
        setattr(self, self._testMethodName, method)

    def restart(self, filters=None, **options):
        wiring.enable(
            self,
            self.FILTERS if filters is None else filters,
            {**self.OPTIONS, **options},
        )
        self.manager = manager.SchedulerManager()

    def intercept(self, verb, before):
        """Call ``before(url)`` ahead of each such call to Placement."""
        real = getattr(report.SchedulerReportClient, verb)

        def call(client, url, *args, **kwargs):
            before(url)
            return real(client, url, *args, **kwargs)

        self.useFixture(
            fixtures.MockPatchObject(report.SchedulerReportClient, verb, call)
        )

    def race(self, rival):
        """Run ``rival`` once, between the next request's filters and claim."""
        waiting = [rival]

        def before(url):
            if waiting:
                contextvars.Context().run(waiting.pop())

        self.intercept('put', before)

    def logged(self, text):
        return [x for x in self.stdlog.logger.output.split('\n') if text in x]

    # Building the cloud

    def provider(self, name, inventories, traits=(), parent=None, rp=None):
        rp = rp or new_uuid()
        url = f'/resource_providers/{rp}'
        for custom in inventories:
            if custom.startswith('CUSTOM_'):
                self._put(f'/resource_classes/{custom}', None)
        for custom in traits:
            if custom.startswith('CUSTOM_'):
                self._put(f'/traits/{custom}', None)
        body = {'name': name, 'uuid': rp}
        if parent:
            body['parent_provider_uuid'] = self.nodes[parent].uuid
        self.placement.post('/resource_providers', body, version='1.36')
        inventories = {
            name: value if isinstance(value, dict) else {'total': value}
            for name, value in inventories.items()
        }
        self._put(url + '/inventories', {'inventories': inventories}, url)
        self._put(url + '/traits', {'traits': list(traits)}, url)
        return rp

    def _put(self, url, body, provider_url=None):
        if provider_url:
            generation = self.placement.get(provider_url).body['generation']
            body['resource_provider_generation'] = generation
        response = self.placement.put(url, body, version='1.36')
        self.assertLess(response.status, 300, response.body)

    def host(
        self,
        name,
        shared=8,
        dedicated=0,
        *,
        legacy=False,
        threads=1,
        numa=True,
        traits=None,
        inventories=(),
        cell='cell1',
        **node,
    ):
        """A compute. A legacy one also pins guests to its shared CPUs."""
        cpus = list(range(shared + dedicated))
        topology = objects.NUMATopology(
            cells=[
                objects.NUMACell(
                    id=0,
                    cpuset=set(cpus[:shared]),
                    pcpuset=set(cpus if legacy else cpus[shared:]),
                    siblings=[
                        set(cpus[i : i + threads]) for i in cpus[::threads]
                    ],
                    memory=65536,
                    memory_usage=0,
                    cpu_usage=0,
                    pinned_cpus=set(),
                    mempages=[
                        objects.NUMAPagesTopology(
                            size_kb=4, total=2**24, used=0, reserved=0
                        )
                    ],
                    socket=0,
                )
            ]
        )
        fields = {
            'vcpus': shared,
            'vcpus_used': 0,
            'memory_mb': 65536,
            'memory_mb_used': 0,
            'free_ram_mb': 65536,
            'local_gb': 100,
            'local_gb_used': 0,
            'free_disk_gb': 100,
            'cpu_allocation_ratio': 4.0,
            'ram_allocation_ratio': 1.0,
            'disk_allocation_ratio': 1.0,
            'hypervisor_type': 'QEMU',
            'hypervisor_version': 8000000,
            'cpu_info': '{}',
            'metrics': '[]',
            'supported_hv_specs': [],
            'stats': {},
            'numa_topology': topology._to_json() if numa else None,
            **node,
        }
        self.cells[name] = self.cell_mappings[cell]
        with context.target_cell(self.context, self.cells[name]) as target:
            objects.Service(
                target, host=name, binary='nova-compute', topic='compute'
            ).create()
            self.nodes[name] = objects.ComputeNode(
                target,
                uuid=new_uuid(),
                host=name,
                hypervisor_hostname=name,
                **fields,
            )
            self.nodes[name].create()
        objects.HostMapping(
            self.context, host=name, cell_mapping=self.cells[name]
        ).create()
        offered = {
            'VCPU': shared and {'total': shared, 'allocation_ratio': 4.0},
            'PCPU': dedicated,
            'MEMORY_MB': 65536,
            'DISK_GB': 100,
            **dict(inventories),
        }
        if traits is None:
            traits = [SMT] if threads > 1 else []
        self.provider(
            name,
            {name: value for name, value in offered.items() if value},
            ['OWNER_NOVA', 'COMPUTE_ACCELERATORS', *traits],
            rp=self.nodes[name].uuid,
        )
        return name

    def shared_disk(self, hosts, total=1000):
        pool = self.provider(
            new_uuid(), {'DISK_GB': total}, ['MISC_SHARES_VIA_AGGREGATE']
        )
        link = new_uuid()
        for rp in (pool, *(self.nodes[host].uuid for host in hosts)):
            url = f'/resource_providers/{rp}'
            self._put(url + '/aggregates', {'aggregates': [link]}, url)
        return pool

    def aggregate(self, name, hosts, **metadata):
        aggregate = objects.Aggregate(
            self.context, name=name, metadata=metadata
        )
        aggregate.create()
        for host in hosts:
            aggregate.add_host(host)
        self.manager.update_aggregates(self.context, [aggregate])

    def group(self, policy='soft-anti-affinity', **rules):
        group = objects.InstanceGroup(
            self.context,
            name='group',
            policy=policy,
            rules=rules,
            project_id='project',
            user_id='user',
        )
        group.create()
        return group

    def hold(self, host, **resources):
        """Allocate to a consumer that nova does not know."""
        self._put(
            f'/allocations/{new_uuid()}',
            {
                'allocations': {
                    self.nodes[host].uuid: {'resources': resources}
                },
                'project_id': 'other',
                'user_id': 'other',
                'consumer_generation': None,
            },
        )

    # Using it

    def spec(
        self,
        specs=None,
        vcpus=2,
        ram=1024,
        *,
        group=None,
        hints=None,
        image=None,
        groups=(),
        only=None,
    ):
        flavor = objects.Flavor(
            id=1,
            flavorid='1',
            name='flavor',
            vcpus=vcpus,
            memory_mb=ram,
            root_gb=1,
            ephemeral_gb=0,
            swap=0,
            extra_specs=specs or {},
        )
        image = objects.ImageMeta.from_dict({'properties': image or {}})
        hints = {
            key: value if isinstance(value, list) else [value]
            for key, value in (hints or {}).items()
        }
        if group:
            hints['group'] = [group.uuid]
        return objects.RequestSpec(
            self.context,
            flavor=flavor,
            image=image,
            numa_topology=hardware.numa_get_constraints(flavor, image),
            instance_group=group,
            scheduler_hints=hints,
            requested_resources=list(groups),
            requested_destination=only
            and objects.Destination(host=only, node=only),
            project_id='project',
            user_id='user',
            availability_zone=None,
            pci_requests=objects.InstancePCIRequests(requests=[]),
            pci_topology=None,
            force_hosts=None,
            force_nodes=None,
            ignore_hosts=None,
            retry=None,
            limits=objects.SchedulerLimits(),
        )

    def accept(self, spec, count=1):
        """Do nova-api's part of a boot."""
        guests = []
        for _ in range(count):
            guest = Guest(new_uuid(), spec.obj_clone())
            guest.spec.instance_uuid = guest.uuid
            guest.spec.num_instances = count
            guest.spec.obj_clone().create()
            objects.InstanceMapping(
                self.context,
                instance_uuid=guest.uuid,
                cell_mapping=None,
                project_id='project',
                user_id='user',
            ).create()
            if spec.instance_group:
                objects.InstanceGroup.add_members(
                    self.context, spec.instance_group.uuid, [guest.uuid]
                )
            guests.append(guest)
        return guests

    def select(self, guests, **changes):
        """Do the conductor's part, up to the scheduler's answer."""
        spec = guests[0].spec.obj_clone()
        for name, value in changes.items():
            setattr(spec, name, value)
        if spec.instance_group:
            spec.instance_group = objects.InstanceGroup.get_by_uuid(
                self.context, spec.instance_group.uuid
            )
            spec.instance_group.hosts = []
        try:
            answer = self.manager.select_destinations(
                self.context,
                spec_obj=spec,
                instance_uuids=[guest.uuid for guest in guests],
                return_objects=True,
                return_alternates=True,
            )
        except oslo_messaging.ExpectedException as expected:
            raise Refused(expected.exc_info[1].format_message()) from None
        for guest, choices in zip(guests, answer, strict=True):
            guest.host, *guest.alternates = (c.service_host for c in choices)
        return guests

    def boot_many(self, count, *args, **kwargs):
        return self.select(self.accept(self.spec(*args, **kwargs), count))

    def boot(self, *args, **kwargs):
        return self.boot_many(1, *args, **kwargs)[0]

    def fill(self, *args, **kwargs):
        """Boot until refused; returns the hosts."""
        hosts = []
        for _ in range(50):
            try:
                hosts.append(self.boot(*args, **kwargs).host)
            except Refused:
                return hosts
        self.fail('never refused')

    def refused(self, *args, count=1, **kwargs):
        """The fault of a boot that must fail and leak nothing."""
        guests = self.accept(self.spec(*args, **kwargs), count)
        fault = self.assertRaises(Refused, self.select, guests)
        self.assertEqual([{}] * count, [self.held(g) for g in guests])
        return str(fault)

    def arrive(self, guest, **fields):
        """Do the compute's part: record the guest and claim for it."""
        spec, node = guest.spec, self.nodes[guest.host]
        topology = None
        if spec.numa_topology:
            host = objects.NUMATopology.obj_from_db_obj(node.numa_topology)
            topology = hardware.numa_fit_instance_to_host(
                host, spec.numa_topology, provider_mapping=None
            )
            host = hardware.numa_usage_from_instance_numa(host, topology)
            node.numa_topology = host._to_json()
        arrived = int(node.stats.get('num_instances', 0))
        node.stats = {'num_instances': arrived + 1}
        node.vcpus_used += spec.vcpus
        node.save()
        guest.instance = objects.Instance(
            node.obj_context,
            uuid=guest.uuid,
            project_id='project',
            user_id='user',
            flavor=spec.flavor,
            numa_topology=topology,
            **{
                'host': guest.host,
                'node': guest.host,
                'compute_id': node.id,
                'vm_state': 'active',
                **fields,
            },
        )
        guest.instance.create()
        mapping = objects.InstanceMapping.get_by_instance_uuid(
            self.context, guest.uuid
        )
        mapping.cell_mapping = self.cells[guest.host]
        mapping.save()
        return guest

    def start_move(self, guest, kind='migration', task_state='resize_prep'):
        """Hand the source's allocation to a migration, as the conductor."""
        migration = objects.Migration(
            guest.instance.obj_context,
            instance_uuid=guest.uuid,
            source_compute=guest.host,
            migration_type=kind,
            status='pre-migrating',
        )
        migration.create()
        guest.instance.task_state = task_state
        guest.instance.save()
        self.manager.placement_client.move_allocations(
            self.context, guest.uuid, migration.uuid
        )
        return migration

    def release(self, guest):
        self.placement.delete(f'/allocations/{guest.uuid}')

    def held(self, guest):
        """{provider name: {resource class: amount}}"""
        body = self.placement.get(f'/allocations/{guest.uuid}').body
        return {
            self.placement.get(f'/resource_providers/{rp}').body[
                'name'
            ]: share['resources']
            for rp, share in body['allocations'].items()
        }
