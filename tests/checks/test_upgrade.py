"""The in-place upgrade, with nova's own computes, conductor and API."""

from nova_sched_ext.cloud import db
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cmd import status
from tests.clouds import command
from tests.functional import base

#: Nova's fixture has m1.xlarge, whose disk no host of these tests holds.
_TOO_BIG = '5'


class InPlaceUpgrade(base.Cloud):
    # The guests were booted before the plugin enforced anything.
    OPTIONS = {'mode': 'report'}

    def audit(self):
        findings = command('audit', '--format', 'json').json['findings']
        return {(f['code'], f['subject']): f['facts'] for f in findings}

    def test_legacy_smt_host_with_isolate_guests(self):
        self.host('old', cores=8, threads=2, vcpu_pin_set='0-15')
        plain = self.must_boot(self.flavor(base.ISOLATE))
        emulator = self.must_boot(
            self.flavor({**base.ISOLATE, **base.EMULATOR})
        )
        servers = plain, emulator
        pinned = self.pinned_cpus('old')
        before = db.read()
        self.assertEqual((), before.gaps)
        self.assertEqual(
            pinned,
            set().union(
                *(guests.cpus_taken(g, before.hosts[0]) for g in before.guests)
            ),
        )

        check = command('upgrade', 'check', program=status)
        self.assertEqual(1, check.status, check.out)
        self.assertIn('legacy-host: old', check.out)
        self.assertIn(plain['id'], check.out)

        proposal = self.audit()['legacy-host', 'old']
        self.assertEqual([], proposal.pop('must_move'))
        self.host_conf['old'] = proposal
        self.restart_compute_service('old')
        for server in servers:
            self.assertEqual({'PCPU': 2}, self.cpu_claim(server))
            self.assertIn(('cpus-undercounted', server['id']), self.audit())

        self.assertEqual(0, command('heal', '--apply').status)
        self.refresh('old')
        self.assertEqual({'PCPU': 4}, self.cpu_claim(plain))
        self.assertEqual({'PCPU': 6}, self.cpu_claim(emulator))
        self.assertEqual(pinned, self.pinned_cpus('old'))
        self.assertEqual(10, len(pinned))
        self.assertEqual(
            [(g.host, g.vm_state, g.numa_cells) for g in before.guests],
            [(g.host, g.vm_state, g.numa_cells) for g in db.read().guests],
        )
        self.assertEqual(
            [], self.api.api_get('/os-migrations').body['migrations']
        )
        # Every CPU is dedicated now, so no floating flavor has a host.
        self.assertEqual(
            {
                'smt-forbidden',
                'flavor-stranded',
                'flavor-fits-nowhere',
                'vcpu-fallback-unneeded',
            },
            {code for code, _ in self.audit()},
        )


class RealComputes(base.Cloud):
    def test_what_nova_writes_is_clean(self):
        self.flags(group='workarounds', disable_fallback_pcpu_query=True)
        for name in ('one', 'two'):
            self.aggregate(name, [self.modern_host(name)], failure_domain=name)
        group = self.api.post_server_groups(
            {'name': 'web', 'policy': 'soft-anti-affinity'}
        )['id']
        hints = {'group': group, 'max_per_failure_domain': '1'}
        member = self.must_boot(self.flavor(), hints=hints)
        mixed = {'hw:cpu_policy': 'mixed', 'hw:cpu_dedicated_mask': '0'}
        self.must_boot(self.flavor(mixed))
        image = self.image(hw_cpu_policy='dedicated')
        moving = self.must_boot(self.flavor(), imageRef=image)
        self.move(moving, 'cold')
        huge = self.flavor(vcpus=64)
        self.boot(huge)
        findings = command('audit', '--format', 'json').json['findings']
        self.assertEqual(
            ['flavor-fits-nowhere'] * 2, [f['code'] for f in findings]
        )
        for flavor in (huge, _TOO_BIG):
            self.api.delete_flavor(flavor)

        audit = command('audit')
        self.assertEqual(0, audit.status, audit.out)
        read = {guest.uuid: guest for guest in db.read().guests}
        self.assertEqual(4, len(read))
        self.assertEqual(group, read[member['id']].group)
        self.assertEqual(
            ('1',), read[member['id']].hints['max_per_failure_domain']
        )
        moved = read[moving['id']]
        self.assertEqual('dedicated', moved.image_properties['hw_cpu_policy'])
        (source,) = moved.migration.allocations.values()
        self.assertEqual(2, source['PCPU'])
