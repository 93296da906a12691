"""What the tests share: the cloud's hosts, and boots that may be refused."""

import dataclasses

from tempest import config
from tempest.api.compute import base
from tempest.common import compute
from tempest.common import waiters
from tempest.lib.common.utils import data_utils
from tempest.lib.common.utils import test_utils

CONF = config.CONF


@dataclasses.dataclass(frozen=True)
class Host:
    name: str
    provider: str
    inventories: dict
    traits: list


class RuleTest(base.BaseV2ComputeAdminTest):
    """These need empty hosts, so each subclass must be marked serial."""

    # From this version, an administrator can name a host and keep the filters.
    min_microversion = '2.74'
    placement_min_microversion = '1.26'
    #: The class is skipped without this filter.
    needs: str

    @classmethod
    def skip_checks(cls):
        super().skip_checks()
        if not compute.is_scheduler_filter_enabled(cls.needs):
            raise cls.skipException(f'{cls.needs} is not enabled.')

    def setUp(self):
        super().setUp()
        self.placement = self.os_admin.resource_providers_client
        hypervisors = self.os_admin.hypervisor_client.list_hypervisors(
            detail=True
        )['hypervisors']
        self.hosts = [
            self._host(one)
            for one in hypervisors
            if (one['state'], one['status']) == ('up', 'enabled')
            and one['hypervisor_type'] == 'QEMU'
        ]
        if not self.hosts:
            self.skipTest('No compute runs the libvirt driver.')

    def _host(self, hypervisor):
        uuid = hypervisor['id']
        inventories = self.placement.list_resource_provider_inventories(uuid)
        traits = self.placement.list_resource_provider_traits(uuid)
        return Host(
            hypervisor['service']['host'],
            uuid,
            inventories['inventories'],
            traits['traits'],
        )

    def flavor(self, specs=None, vcpus=1, disk=None):
        """Sized like ``flavor_ref``, so that it can hold the image."""
        usual = self.flavors_client.show_flavor(self.flavor_ref)['flavor']
        flavor = self.create_flavor(usual['ram'], vcpus, disk or usual['disk'])
        if specs:
            self.admin_flavors_client.set_flavor_extra_spec(
                flavor['id'], **specs
            )
        return flavor['id']

    def aggregate(self, hosts, **metadata):
        client = self.os_admin.aggregates_client
        name = data_utils.rand_name(prefix=CONF.resource_name_prefix)
        uuid = client.create_aggregate(name=name)['aggregate']['id']
        self.addCleanup(client.delete_aggregate, uuid)
        client.set_metadata(uuid, metadata=metadata)
        for host in hosts:
            client.add_host(uuid, host=host.name)
            self.addCleanup(client.remove_host, uuid, host=host.name)

    def boot(self, flavor, host=None, **request):
        """Returns the server as an administrator sees it."""
        uuid = self._create(flavor, host, 'ACTIVE', request)
        return self.admin_servers_client.show_server(uuid)['server']

    def refusal(self, flavor, host=None, **request):
        """Returns the fault, as the server's owner sees it."""
        uuid = self._create(flavor, host, 'ERROR', request)
        client = self._client(host)

        def fault():
            return client.show_server(uuid)['server'].get('fault')

        # Nova sets the status first, and records the fault second.
        self.assertTrue(test_utils.call_until_true(fault, 60, 1))
        message = fault()['message']
        self.assertIn('No valid host was found', message)
        return message

    def delete(self, uuid):
        client = self.admin_servers_client
        test_utils.call_and_ignore_notfound_exc(client.delete_server, uuid)
        waiters.wait_for_server_termination(client, uuid, ignore_error=True)

    def held(self, server):
        """Placement's allocations, by provider."""
        body = self.os_admin.placement_client.list_allocations(server['id'])
        return {
            provider: allocation['resources']
            for provider, allocation in body['allocations'].items()
        }

    def _client(self, host):
        """Only an administrator may name a host."""
        return self.admin_servers_client if host else self.servers_client

    def _create(self, flavor, host, status, request):
        client = self._client(host)
        uuid = client.create_server(
            name=data_utils.rand_name(prefix=CONF.resource_name_prefix),
            imageRef=self.image_ref,
            flavorRef=flavor,
            networks='none',
            **({'host': host.name} if host else {}),
            **request,
        )['server']['id']
        self.addCleanup(self.delete, uuid)

        def current():
            return client.show_server(uuid)['server']

        test_utils.call_until_true(
            lambda: current()['status'] != 'BUILD', client.build_timeout, 1
        )
        server = current()
        self.assertEqual(status, server['status'], server.get('fault'))
        return uuid
