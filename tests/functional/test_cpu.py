"""CPU accounting and thread policy, from the API down to libvirt."""

import uuid

from tests import wiring
from tests.functional import base
from tests.functional.base import EMULATOR
from tests.functional.base import HOST
from tests.functional.base import ISOLATE
from tests.functional.base import PINNED
from tests.functional.base import cases

MIXED = {'hw:cpu_policy': 'mixed', 'hw:cpu_dedicated_mask': '0'}
SMT = {'cores': 4, 'threads': 2}


class LegacyHosts(base.Cloud):
    def test_each_fills_with_the_kind_that_came_first(self):
        self.host('pin-set', vcpu_pin_set='0-3')
        self.host('no-sets', cores=4)
        pinned, floating = self.flavor(PINNED), self.flavor(vcpus=4)
        with self.burst():
            first = self.submit(pinned, host='pin-set')
            first += self.submit(floating, host='no-sets')
            (late,) = self.submit(floating, host='pin-set')
        for server in first:
            self.assertEqual('ACTIVE', self.settle(server)['status'])
        self.assertEqual('ERROR', self.settle(late)['status'])
        self.boot_many(floating, 3)
        self.fill(pinned, 2)
        self.assertEqual(
            {'pinned': 4, 'floating': 0, 'contended_cpus': 0},
            self.sharing('pin-set'),
        )
        self.assertEqual(
            {'pinned': 0, 'floating': 16, 'contended_cpus': 0},
            self.sharing('no-sets'),
        )

    def test_resize_in_place_minds_others_but_not_the_old_self(self):
        self.flags(allow_resize_to_same_host=True)
        self.host('old', vcpu_pin_set='0-3')
        server, neighbour = self.boot_many(self.flavor(), 2)
        pinned = self.flavor(EMULATOR)
        self.assertEqual('ACTIVE', self.resize(server, pinned)['status'])
        self._delete_server(neighbour)
        server = self.resize(server, pinned)
        self.assertEqual('VERIFY_RESIZE', server['status'])
        self.assertEqual({'VCPU': 3}, self.cpu_claim(server))
        # Until it is confirmed the guest may come back as either kind.
        self.assertEqual('ERROR', self.boot(self.flavor())['status'])


class LegacyHostsHookOff(wiring.HookOff, LegacyHosts):
    pass


class Charges(base.Cloud):
    # Without SMTPolicyFilter, so that ``isolate`` reaches an SMT host.
    FILTERS = ['CPUAccountingFilter', 'NUMATopologyFilter']

    def test_placement_matches_the_pins(self):
        self.host('old', cores=8, threads=2, vcpu_pin_set='0-15')
        self.host(
            'new', cores=16, cpu_dedicated_set='0-11', cpu_shared_set='12-15'
        )
        for host, specs, expected in (
            ('old', {**ISOLATE, **EMULATOR}, {'VCPU': 6}),
            ('old', ISOLATE, {'VCPU': 4}),
            ('old', EMULATOR, {'VCPU': 3}),
            ('new', {**EMULATOR, **MIXED}, {'PCPU': 2, 'VCPU': 1}),
            ('new', {'resources:PCPU': '2'}, {'PCPU': 2}),
        ):
            before = len(self.pinned_cpus(host))
            server = self.must_boot(self.flavor(specs), host=host)
            self.assertEqual(expected, self.cpu_claim(server))
            self.assertEqual(
                expected.get('PCPU') or expected['VCPU'],
                len(self.pinned_cpus(host)) - before,
            )


class ChargesHookOff(wiring.HookOff, Charges):
    pass


class Moves(base.Cloud):
    @cases(**{how: (how,) for how in ('cold', 'live', 'evacuate', 'unshelve')})
    def only_the_honest_host_is_taken(self, how):
        self.modern_host('source')
        server = self.must_boot(self.flavor(ISOLATE))
        self.host('floating', cores=32, vcpu_pin_set='0-31')
        self.must_boot(self.flavor(), host='floating')
        self.host('smt', cores=16, threads=2, vcpu_pin_set='0-31')
        self.modern_host('held', ram_gb=64)
        self.hold('held', 'PCPU', 4)
        self.modern_host('honest')
        # Nearly full, so that any other host would be preferred.
        self.hold('honest', 'PCPU', 2)
        server = self.move(server, how)
        self.assertEqual('honest', server[HOST])
        self.assertEqual({'PCPU': 2}, self.cpu_claim(server))


class MovesHookOff(wiring.HookOff, Moves):
    pass


class ThreadPolicy(base.Cloud):
    # Nova's defaults have no NUMA filter to do the job for us.
    FILTERS = wiring.RULE_FILTERS

    def from_volume(self, **image_metadata):
        volume = str(uuid.uuid4())
        self.cinder.volumes[volume] = {
            'id': volume,
            'display_name': 'root',
            'size': 1,
            'bootable': True,
            'multiattach': False,
            'availability_zone': 'nova',
            'volume_image_metadata': image_metadata,
        }
        mapping = {
            'boot_index': 0,
            'uuid': volume,
            'source_type': 'volume',
            'destination_type': 'volume',
        }
        return {'imageRef': '', 'block_device_mapping_v2': [mapping]}

    def test_from_flavor_image_or_volume(self):
        if not hasattr(self.cinder, 'volumes'):
            self.skipTest("This nova's Cinder fixture takes no new volumes.")
        self.host('smt', cores=32, threads=2, vcpu_pin_set='0-63')
        self.host('flat', vcpu_pin_set='0-5')
        pinned = self.flavor(PINNED)
        for flavor, body in (
            (self.flavor(ISOLATE), {}),
            (pinned, {'imageRef': self.image(hw_cpu_thread_policy='isolate')}),
            (pinned, self.from_volume(hw_cpu_thread_policy='isolate')),
        ):
            self.assertEqual('flat', self.must_boot(flavor, **body)[HOST])
        self.assertEqual('ERROR', self.boot(self.flavor(ISOLATE))['status'])

    def test_rebuild_on_a_full_host(self):
        self.modern_host('flat')
        server = self.must_boot(self.flavor(ISOLATE, vcpus=4))
        image = self.image()
        server = self.act(server, 'rebuild', {'imageRef': image})
        self.assertEqual(
            ('ACTIVE', image), (server['status'], server['image']['id'])
        )


class ThreadPolicyHookOff(wiring.HookOff, ThreadPolicy):
    pass


class FlavorAPI(base.Cloud):
    def test_compute_smt_is_accepted_and_works(self):
        self.modern_host('smt', **SMT)
        self.modern_host('flat')
        for specs, host in (
            ({**PINNED, 'trait:COMPUTE_SMT': 'forbidden'}, 'flat'),
            ({'trait:COMPUTE_SMT': 'required'}, 'smt'),
        ):
            self.assertEqual(host, self.must_boot(self.flavor(specs))[HOST])
        forced = self.boot(self.flavor(ISOLATE), availability_zone='nova:smt')
        self.assertIn('[thread-policy-unavailable]', self.fault(forced))

    def test_bad_specs_are_refused(self):
        self.flavor({'spread:max_per_failure_domain': '2'})
        for specs in (
            {'trait:COMPUTE_SMT': 'yes'},
            {'spread:max_per_failure_domain': '0'},
            {'spread:max_per_failure_domain': 'two'},
            {'spread:max_per_rack': '2'},
        ):
            error = self.assertRaises(base.Refused, self.flavor, specs)
            self.assertEqual(400, error.response.status_code)
