"""A flavor gets nova's devices, and never Cyborg's."""

import json

from tempest.lib import decorators
from tempest.lib.common.utils import data_utils

from nova_sched_ext_tempest.tests import base


@decorators.serial
class ProviderOwnerTest(base.RuleTest):
    """The device exists only in Placement, so the hosts need no hardware."""

    needs = 'ProviderOwnerFilter'

    def setUp(self):
        super().setUp()
        self.kind = f'CUSTOM_TEMPEST_{data_utils.rand_uuid_hex().upper()}'
        self._post('/resource_classes', name=self.kind)
        self.addCleanup(
            self.placement.delete, f'/resource_classes/{self.kind}'
        )

    def _post(self, path, **body):
        self.placement.post(path, json.dumps(body))

    def _device(self, owner):
        uuid = data_utils.rand_uuid()
        path = f'/resource_providers/{uuid}'
        self._post(
            '/resource_providers',
            uuid=uuid,
            name=uuid,
            parent_provider_uuid=self.hosts[0].provider,
        )
        self.addCleanup(self.placement.delete, path)
        changes = {'inventories': {self.kind: {'total': 1}}, 'traits': [owner]}
        for generation, (part, value) in enumerate(changes.items()):
            body = {part: value, 'resource_provider_generation': generation}
            self.placement.put(f'{path}/{part}', json.dumps(body))
        return uuid

    @decorators.idempotent_id('a43de05b-7c2f-4d23-a9e7-f73fce283bbd')
    def test_a_flavor_gets_only_novas_device(self):
        flavor = self.flavor({f'resources:{self.kind}': '1'})
        self._device('OWNER_CYBORG')
        self.assertIn('[devices-unavailable]', self.refusal(flavor))

        novas = self._device('OWNER_NOVA')
        self.assertEqual({self.kind: 1}, self.held(self.boot(flavor))[novas])
        self.refusal(flavor)
