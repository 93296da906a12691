"""Legacy hosts whose computes run no periodic task between operations."""

import os
import random

from tests import wiring
from tests.functional import base
from tests.functional.base import HOST
from tests.functional.base import PINNED
from tests.functional.base import cases

CPUS = 4
#: NSE_LAG_SEEDS=20 gives the long form.
SEEDS = range(int(os.environ.get('NSE_LAG_SEEDS', '1')))
STEPS = 24


class JustLeft(base.Cloud):
    @cases(live_then_cold=('live', 'cold'), cold_then_live=('cold', 'live'))
    def emptied_host_takes_a_pinned_guest(self, *ways):
        for name in 'ab':
            self.host(name)
        small = self.flavor(PINNED, vcpus=1)
        guests = [self.must_boot(small, host='a') for _ in ways]
        self.refresh('a')
        for server, how in zip(guests, ways, strict=True):
            server = self.move(server, how)
            if how == 'cold':
                self.act(server, 'confirmResize')
        self.must_boot(small, host='a')


class RandomOperations(base.Cloud):
    """The test's own list of guests says which hosts may take the next."""

    def setUp(self):
        super().setUp()
        self.hosts = [self.host(name, cores=CPUS) for name in 'abc']
        self.flavors = {
            (pinned, vcpus): self.flavor(PINNED if pinned else {}, vcpus)
            for pinned in (True, False)
            for vcpus in (1, 2)
        }
        #: The host and the (pinned, vCPUs) of each guest, by its id.
        self.guests = {}

    def takes(self, host, shape):
        there = [has for on, has in self.guests.values() if on == host]
        pinned, vcpus = shape
        if any(is_pinned != pinned for is_pinned, _ in there):
            return False
        return not pinned or vcpus + sum(n for _, n in there) <= CPUS

    def boot_one(self, draw):
        shape, host = draw.choice(list(self.flavors)), draw.choice(self.hosts)
        server = self.boot(self.flavors[shape], host=host)
        self.assertEqual(
            self.takes(host, shape), server['status'] == 'ACTIVE', self.history
        )
        if server['status'] == 'ACTIVE':
            self.guests[server['id']] = host, shape

    def move_one(self, draw, how):
        uuid = draw.choice(list(self.guests))
        source, shape = self.guests[uuid]
        server = {'id': uuid, HOST: source}
        if how == 'resize':
            shape = draw.choice([s for s in self.flavors if s != shape])
            server = self.resize(server, self.flavors[shape])
        else:
            server = self.move(server, how)
        allowed = [
            h for h in self.hosts if h != source and self.takes(h, shape)
        ]
        self.assertIn(server[HOST], allowed or [source], self.history)
        if not allowed:
            return
        if how != 'live' and draw.random() < 0.2:
            self.act(server, 'revertResize')
            return
        if how != 'live':
            self.act(server, 'confirmResize')
        self.guests[uuid] = server[HOST], shape

    @cases(**{f'seed_{seed}': (seed,) for seed in SEEDS})
    def only_real_guests_cause_refusals(self, seed):
        draw, self.history = random.Random(seed), []
        for _ in range(STEPS):
            step = draw.choice(
                ['boot', 'boot', 'live', 'live', 'cold', 'resize', 'delete']
            )
            self.history.append((step, list(self.guests.values())))
            if step == 'boot' or len(self.guests) < 2:
                self.boot_one(draw)
            elif step == 'delete':
                uuid = draw.choice(list(self.guests))
                self._delete_server({'id': uuid})
                del self.guests[uuid]
            else:
                self.move_one(draw, step)


class JustLeftHookOff(wiring.HookOff, JustLeft):
    pass
