"""Nova's own API and conductor, and ``mobility``, judge the same moves.

Each case writes a guest's states and records into nova's database, and reads
them back as a snapshot does. Nova has accepted a move once its conductor tells
a compute to begin. Libvirt is nova's fake, with a comparison of CPUs added.
"""

import collections
import dataclasses
import json
import logging
import os
import random
from unittest import mock
import uuid

from lxml import etree
from nova import context
from nova import exception
from nova import objects
from nova.compute import power_state
from nova.db.main import api as main_db
from nova.objects import service as service_objects
from nova.tests.functional.api.client import OpenStackApiException
import os_traits
from oslo_utils import timeutils
import pytest

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import reading
from nova_sched_ext.cloud.analysis import mobility
from tests import workstation

#: How many random mixtures to add. Any number also tries every single value.
CASES = int(os.environ.get('NSE_MOBILITY_CASES', '0'))
ACTIONS = ('live-migrate', 'migrate', 'evacuate')

_OLD = {'sse4.2', 'aes'}
#: The features of libvirt's models.
MODELS = {
    'qemu64': set(),
    'Nehalem': _OLD,
    'Haswell': {*_OLD, 'avx2', 'invpcid'},
    'Cascadelake-Server': {*_OLD, 'avx2', 'invpcid', 'avx512f'},
    'EPYC-Rome': {*_OLD, 'avx2', 'sse4a'},
}
#: Each host's vendor, model and further features.
HOSTS = {
    'source': ('Intel', 'Cascadelake-Server', {'md-clear'}),
    'twin': ('Intel', 'Cascadelake-Server', {'md-clear'}),
    'unpatched': ('Intel', 'Cascadelake-Server', set()),
    'older': ('Intel', 'Haswell', {'md-clear'}),
    'amd': ('AMD', 'EPYC-Rome', set()),
}
TPM = {'hw:tpm_version': '2.0'}
#: The service version of nova 31.
OLDEST_SERVICE = 68


@dataclasses.dataclass(frozen=True)
class Case:
    vm_state: str = 'active'
    task_state: str | None = None
    power_state: int = power_state.RUNNING
    launched: bool = True
    #: The type and status of a migration that nobody closed.
    record: tuple | None = None
    #: Whether its PCI alias was live_migratable. Today's says the opposite.
    pci: bool | None = None
    specs: tuple = ()
    share: bool = False
    #: The model that it names, and the features that it requires besides.
    cpu: tuple = (None,)
    old_compute: bool = False
    destination: str = 'twin'


CHOICES = {
    'vm_state': [
        'paused',
        'stopped',
        'suspended',
        'rescued',
        'error',
        'resized',
        'soft-delete',
        'shelved',
        'building',
    ],
    'task_state': ['rebooting', 'migrating', 'image_uploading'],
    'power_state': [
        power_state.SHUTDOWN,
        power_state.NOSTATE,
        power_state.PAUSED,
        power_state.CRASHED,
    ],
    'launched': [False],
    'record': [
        ('live-migration', 'running'),
        ('migration', 'pre-migrating'),
        ('evacuation', 'accepted'),
    ],
    'pci': [False, True],
    'specs': [
        (*TPM.items(),),
        (*TPM.items(), ('hw:tpm_secret_security', 'host')),
    ],
    'share': [True],
    'cpu': [
        ('Haswell', 'md-clear'),
        ('Haswell',),
        ('qemu64',),
        ('Nehalem',),
        ('Cascadelake-Server',),
    ],
    'old_compute': [True],
    'destination': ['unpatched', 'older', 'amd'],
}


def some(values):
    return values if CASES else values[:1]


def each_alone():
    yield Case()
    for name, values in CHOICES.items():
        if name not in ('cpu', 'old_compute', 'destination'):
            yield from (Case(**{name: value}) for value in some(values))
    yield Case(share=True, old_compute=True)
    yield Case(specs=CHOICES['specs'][1], pci=True)
    yield Case(specs=CHOICES['specs'][1], old_compute=True)


def cpus():
    for cpu in [(None,), *some(CHOICES['cpu'])]:
        for destination in CHOICES['destination']:
            yield Case(cpu=cpu, destination=destination)


def mixtures(count):
    rng = random.Random(17)
    for _ in range(count):
        names = rng.sample(sorted(CHOICES), rng.randint(2, 4))
        yield Case(**{name: rng.choice(CHOICES[name]) for name in names})


def features_of(host):
    _, name, further = HOSTS[host]
    return MODELS[name] | further


def cpu_info(driver):
    host = driver._host.get_hostname()
    vendor, name, _ = HOSTS[host]
    return {
        'arch': 'x86_64',
        'vendor': vendor,
        'model': name,
        'features': features_of(host),
        'topology': {'cells': 1, 'sockets': 1, 'cores': 8, 'threads': 1},
    }


def compare_cpu(host, xml, flags=0):
    """As libvirt does: by the vendor, if one is given, and by features."""
    cpu, name = etree.fromstring(xml), host.get_hostname()
    needed = {feature.get('name') for feature in cpu.findall('feature')}
    needed |= MODELS.get(cpu.findtext('model'), set())
    same_vendor = cpu.findtext('vendor') in (None, HOSTS[name][0])
    return int(same_vendor and needed <= features_of(name))


@pytest.mark.core
class Moves(workstation.Cloud):
    def setUp(self):
        super().setUp()
        self.admin = context.get_admin_context()
        libvirt = 'nova.virt.libvirt'
        self.stub(f'{libvirt}.driver.LibvirtDriver._get_cpu_info', cpu_info)
        self.modern_host('source')
        self.server = self.must_boot(self.flavor())['id']
        for name in list(HOSTS)[1:]:
            self.modern_host(name)
        self.stub(f'{libvirt}.host.Host.compare_hypervisor_cpu', compare_cpu)
        for provider in self.compute_rp_uuids.values():
            traits = os_traits.get_traits('COMPUTE_SECURITY_TPM')
            known = self.placement.get('/traits', version='1.6').body['traits']
            self._set_provider_traits(
                provider,
                [*self._get_provider_traits(provider)]
                + [trait for trait in traits if trait in known],
            )
        self.held = self._get_allocations_by_server_uuid(self.server)
        # The guest got its vTPM and its PCI request only in the database.
        secret = mock.Mock(
            UUIDString=lambda: str(uuid.uuid4()), value=lambda: b'secret'
        )
        self.stub(f'{libvirt}.host.Host.find_secret', lambda *_: secret)
        self.stub(
            'nova.compute.manager.ComputeManager._flavor_based_pci_claim',
            lambda *_: {},
        )
        # For speed: nova logs a long traceback for each refusal.
        logging.disable(logging.ERROR)
        self.addCleanup(logging.disable, logging.NOTSET)
        self.begun, self.arranged = [], None

        def begin(*args, **kwargs):
            self.begun.append(True)
            raise exception.MigrationPreCheckError(reason='far enough')

        for method in ('live_migration', 'prep_resize', 'rebuild_instance'):
            self.stub(f'nova.compute.rpcapi.ComputeAPI.{method}', begin)

    def test_they_agree(self):
        tally = collections.Counter()
        providers = self.from_databases().providers
        asked = [
            *((case, ACTIONS) for case in (*each_alone(), *mixtures(CASES))),
            *((case, ACTIONS[:1]) for case in cpus()),
        ]
        for case, actions in asked:
            self.arrange(case)
            # Placement is read once, since the cases do not differ there.
            with mock.patch.object(reading.Reader, '_read_providers'):
                read = self.from_databases()
            self.assertEqual((), read.gaps)
            cloud = index.Index(dataclasses.replace(read, providers=providers))
            for action in actions:
                ours = self.our_answer(cloud, case, action)
                novas = self.novas_answer(case, action)
                tally[action, ours] += 1
                if ours != 'unknown':
                    self.assertEqual(novas, ours, (action, case))
                if action == 'evacuate' and ours == 'no':
                    self.compare_after_reset(cloud, case)
        print(sorted(tally.items()))
        for action in ACTIONS:
            self.assertGreater(tally[action, 'yes'], 3)
            self.assertGreater(tally[action, 'no'], 3)
        self.assertLess(tally['live-migrate', 'unknown'], len(asked) / 8)

    def compare_after_reset(self, cloud, case):
        (guest,) = cloud.cloud.guests
        if mobility.needs_reset(guest):
            ours = self.our_answer(cloud, case, 'evacuate', reset=True)
            novas = self.novas_answer(case, 'evacuate', reset=True)
            self.assertEqual(novas, ours, ('reset', case))

    def our_answer(self, cloud, case, action, reset=False):
        (guest,) = cloud.cloud.guests
        hosts = {host.name: host for host in cloud.hosts}
        move = guest, hosts['source'], hosts[case.destination], action
        refusal = mobility.why_not_movable(
            cloud, guest, action, reset=reset
        ) or mobility.why_not_to(cloud, *move)
        # Nova accepts this move, which only a real Barbican then fails.
        if refusal and (refusal.code, action) == ('vtpm', 'migrate'):
            return 'unknown'
        if refusal:
            return 'unknown' if refusal.code == 'cpu-unproven' else 'no'
        return 'unknown' if mobility.doubt(cloud, *move) else 'yes'

    def novas_answer(self, case, action, reset=False):
        self.arrange(case, source_down=action == 'evacuate')
        to = {'host': case.destination}
        body = {
            'live-migrate': {
                'os-migrateLive': {**to, 'block_migration': 'auto'}
            },
            'migrate': {'migrate': to},
            'evacuate': {'evacuate': to},
        }[action]
        if reset:
            self.api.post_server_action(
                self.server, {'os-resetState': {'state': 'error'}}
            )
        self.begun.clear()
        try:
            self.api.post_server_action(self.server, body)
        except OpenStackApiException as refusal:
            status = refusal.response.status_code
            self.assertNotIn(status, (401, 404))
            # This is how the conductor reports a crash, which is no verdict.
            self.assertNotIn('MigrationError', refusal.response.text)
            if status == 409 and not reset:
                # The API refused it, and so changed nothing.
                return 'no'
        self.arranged = None
        return 'yes' if self.begun else 'no'

    def arrange(self, case, source_down=False):
        self.arrange_services(case, source_down)
        if self.arranged == case:
            return
        self.arranged = case
        self.arrange_records(case)
        instance = objects.Instance.get_by_uuid(self.admin, self.server)
        instance.vm_state, instance.task_state = case.vm_state, case.task_state
        instance.power_state = case.power_state
        instance.launched_at = timeutils.utcnow() if case.launched else None
        instance.flavor.extra_specs = dict(case.specs)
        name, *required = case.cpu
        instance.vcpu_model = objects.VirtCPUModel(
            mode='custom' if name else 'host-model',
            model=name,
            features=[
                objects.VirtCPUFeature(name=feature, policy='require')
                for feature in required
            ],
            match='exact',
            **dict.fromkeys(('arch', 'vendor', 'topology')),
        )
        requests = []
        if case.pci is not None:
            device = {'vendor_id': '8086', 'product_id': '1520'}
            today = {**device, 'name': 'nic'}
            then = {**device, 'live_migratable': json.dumps(case.pci)}
            today['live_migratable'] = json.dumps(not case.pci)
            self.flags(group='pci', alias=[json.dumps(today)])
            instance.flavor.extra_specs['pci_passthrough:alias'] = 'nic:1'
            requests.append(
                objects.InstancePCIRequest(
                    count=1,
                    spec=[then],
                    alias_name='nic',
                    request_id=str(uuid.uuid4()),
                )
            )
        instance.pci_requests = objects.InstancePCIRequests(
            instance_uuid=self.server, requests=requests
        )
        instance.save()
        if self._get_allocations_by_server_uuid(self.server) != self.held:
            self.placement.put(
                f'/allocations/{self.server}',
                {
                    'allocations': self.held,
                    'project_id': instance.project_id,
                    'user_id': instance.user_id,
                },
                version='1.12',
            )

    def arrange_services(self, case, source_down):
        current = service_objects.SERVICE_VERSION
        for host, values in {
            'source': {'forced_down': source_down},
            'older': {
                'version': OLDEST_SERVICE if case.old_compute else current
            },
        }.items():
            row = main_db.service_get_by_compute_host(self.admin, host)
            main_db.service_update(self.admin, row['id'], values)
        objects.Service.clear_min_version_cache()

    def arrange_records(self, case):
        for move in objects.MigrationList.get_by_filters(
            self.admin, {'status': ['running', 'pre-migrating', 'accepted']}
        ):
            move.status = 'error'
            move.save()
        if case.record:
            kind, status = case.record
            objects.Migration(
                self.admin,
                instance_uuid=self.server,
                migration_type=kind,
                status=status,
                source_compute='source',
                source_node='source',
            ).create()
        for share in objects.ShareMappingList.get_by_instance_uuid(
            self.admin, self.server
        ):
            share.delete()
        if case.share:
            workstation.attach_share(self.server)
