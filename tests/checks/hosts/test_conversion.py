"""Advice about CPU sets, followed against nova's own start-up.

NSE_LEGACY_HOSTS=200 makes the long run.
"""

import os
import random

from nova import exception
import pytest

from nova_sched_ext.checks import config
from nova_sched_ext.checks.hosts import cpus
from nova_sched_ext.cloud import cpu_sets
from nova_sched_ext.cloud import db
from nova_sched_ext.cloud import index
from nova_sched_ext.simulator.embedded import services
from tests.checks.config import cases
from tests.checks.hosts import legacy_hosts

HOSTS = int(os.environ.get('NSE_LEGACY_HOSTS', 8))


@pytest.fixture
def site():
    with services.running(legacy_hosts.seeded(HOSTS)) as running:
        legacy_hosts.store_moves(running)
        yield running


def conf_file(folder, dedicated, shared):
    return cases.write(
        folder,
        f'[compute]\ncpu_dedicated_set = {dedicated or ""}\n'
        f'cpu_shared_set = {shared or ""}\n',
    )


def test_nova_starts_with_every_proposal(site, tmp_path):
    cloud = index.Index(db.read())
    hosts = {host.name: host for host in cloud.hosts}
    proposals = {
        finding.subject: finding.facts
        for finding in cpus.CPUCheck().run(cloud)
        if finding.code == 'legacy-host' and finding.subject != 'peer'
    }
    assert len(proposals) == HOSTS
    assert sum(bool(p['moving']) for p in proposals.values()) > HOSTS / 2
    for name, facts in proposals.items():
        sets = facts['cpu_dedicated_set'], facts['cpu_shared_set']
        first = facts['must_move'] + facts['must_release']
        if not first:
            path = conf_file(tmp_path, *sets)
            assert config.check_files([path], (cloud, hosts[name])) == []
        for uuid in first:
            legacy_hosts.remove(site, uuid)
        legacy_hosts.restart(site, hosts[name], *sets)
    converted = index.Index(db.read())
    for provider in converted.providers.values():
        for name, inventory in provider.inventories.items():
            used = converted.usage[provider.uuid, name]
            assert used <= index.capacity(inventory), provider.name
    assert {
        finding.subject
        for finding in cpus.CPUCheck().run(converted)
        if finding.kind == 'host'
    } == {'peer'}


def test_check_config_foresees_what_nova_does(site, tmp_path):
    cloud, rng = index.Index(db.read()), random.Random(0)
    outcomes = set()
    for host in cloud.hosts[:-1]:  # The last is the peer.
        everything = set(range(legacy_hosts.CPUS))
        pinned = {cpu for c in host.numa_cells for cpu in c.pinned_cpus}
        dedicated = rng.choice(
            [pinned, pinned, everything, set(), pinned ^ {rng.randrange(16)}]
        )
        shared = sorted(everything - dedicated)[: rng.choice([1, 3, 16, 16])]
        sets = [cpu_sets.text_of(s) or None for s in (dedicated, shared)]
        found = config.check_files([conf_file(tmp_path, *sets)], (cloud, host))
        failures = {f.code for f in found if f.severity == 'failure'}
        try:
            legacy_hosts.restart(site, host, *sets)
        except exception.NovaException as error:
            assert failures, (host.name, sets, error)
            outcomes.add('fails')
        else:
            # From release 16, Placement lets a host stay over its capacity.
            assert failures <= {'cpu-pool-too-small'}, (host.name, sets)
            outcomes.add('starts')
    assert outcomes == {'fails', 'starts'}
