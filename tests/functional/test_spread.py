"""Load, ratios and server groups, from the API down to libvirt."""

from nova import exception

from tests import wiring
from tests.functional import base
from tests.functional.base import HOST
from tests.functional.base import cases

NOVA_SAYS = 'No valid host was found. There are not enough hosts available.'


class Spreading(base.Cloud):
    def in_a_burst(self, flavor, count, **kwargs):
        with self.burst():
            ids = [self.submit(flavor, **kwargs)[0] for _ in range(count)]
        return [self.settle(server) for server in ids]

    def group(self, policy, **hints):
        body = {'name': 'group', 'policy': policy}
        return {'group': self.api.post_server_groups(body)['id'], **hints}

    def racks(self, **racks):
        for rack, hosts in racks.items():
            for host in hosts:
                self.host(host, cores=32 if rack == 'big' else 8)
            self.aggregate(rack, hosts, failure_domain=rack)


class Zones(Spreading):
    def test_zone_fills_evenly_up_to_its_ratio(self):
        zone = [self.host('h1', ram_gb=128), self.host('h2'), self.host('h3')]
        self.host('outside', cores=32)
        self.aggregate('zone', zone, 'zone', cpu_allocation_ratio='0.5')
        flavor = self.flavor()
        servers = self.in_a_burst(flavor, 3, availability_zone='zone')
        self.assertEqual([1, 1, 1], self.per_host(servers, zone))
        for server in self.boot_many(flavor, 4, availability_zone='zone'):
            self.assertEqual({}, self.allocations(server))
        servers += self.boot_many(flavor, 3, availability_zone='zone')
        servers.append(self.boot(flavor, availability_zone='zone'))
        self.assertEqual([2, 2, 2], self.per_host(servers, zone))

    def test_member_moves_within_the_cap(self):
        self.racks(big=['a1', 'a2'], small=['b1'], spare=['c1'])
        hints = self.group('anti-affinity', different_failure_domain='true')
        flavor = self.flavor()
        self.must_boot(flavor, hints=hints, host='a1')
        server = self.must_boot(flavor, hints=hints, host='b1')
        server = self.move(server, 'live')
        self.assertEqual('c1', server[HOST])
        server = self.move(server, 'cold')
        self.assertEqual('b1', server[HOST])
        # A revert would take it back to c1.
        self.assertEqual('ERROR', self.boot(flavor, hints=hints)['status'])
        server = self.act(server, 'confirmResize')
        self.assertEqual('c1', self.move(server, 'unshelve')[HOST])


class ZonesHookOff(wiring.HookOff, Zones):
    pass


class Groups(Spreading):
    def test_burst_takes_every_rack_and_then_says_why(self):
        self.racks(big=['a1', 'a2'], small=['b1'])
        flavor = self.flavor()
        hints = self.group('soft-anti-affinity', max_per_failure_domain='1')
        servers = self.in_a_burst(flavor, 3, hints=hints)
        self.assertEqual('b1', servers[1][HOST])
        self.assertIn(
            f'{NOVA_SAYS} [failure-domain-full]', self.fault(servers[2])
        )
        servers = self.boot_many(flavor, 4, hints=self.group('anti-affinity'))
        for server in servers:
            self.assertEqual({}, self.allocations(server))
            self.assertIn('[anti-affinity-full]', self.fault(server))

    def test_reschedule_keeps_the_cap(self):
        self.racks(big=['a1', 'a2'], small=['b1'], spare=['c1'])
        self.hold('c1', 'VCPU', 8)
        hints = self.group('soft-anti-affinity', max_per_failure_domain='1')
        self.must_boot(self.flavor(), hints=hints, host='a1')

        def refuse(*args, **kwargs):
            raise exception.ComputeResourcesUnavailable(reason='test')

        self.computes['b1'].driver.spawn = refuse
        self.assertEqual(
            'c1', self.must_boot(self.flavor(), hints=hints)[HOST]
        )

    @cases(evacuate=('evacuate',), unshelve=('unshelve',))
    def bad_stored_hint_strands_nobody(self, how):
        self.racks(small=['b1'], spare=['c1'])
        hints = self.group('soft-anti-affinity', max_per_failure_domain='x')
        # A forced host skips the filter that would have refused the hint.
        server = self.must_boot(
            self.flavor(), hints=hints, availability_zone='nova:b1'
        )
        self.assertEqual('c1', self.move(server, how)[HOST])
