"""Requests that reach two scheduler workers at the same moment."""

import contextlib

import pytest

from integration import layout
from integration.tests.cloud import PLAIN
from integration.tests.cloud import active
from integration.tests.cloud import at_once
from integration.tests.cloud import eventually
from integration.tests.cloud import per_host


def burst(cloud, flavors, **request):
    with cloud.scheduler_paused():
        at_once(lambda flavor: cloud.submit(flavor, **request), flavors)
    servers = cloud.settle()
    cloud.assert_no_leak()
    return servers


@pytest.fixture
def race(cloud, rounds, report):
    """Runs rounds that each return (broke the rule, left room unused)."""

    def run(name, one_round):
        outcomes = []
        for _ in range(rounds):
            outcomes.append(one_round())
            cloud.clear()
        broken, wasted = map(sum, zip(*outcomes, strict=True))
        report(
            f'{name}: broken in {broken} of {rounds} rounds, '
            f'room left unused in {wasted}'
        )
        assert broken == 0
        assert wasted == 0

    return run


# The spread depends on chance, so the smoke test's race is the ratio's.
@pytest.mark.parametrize('arrival', [1, 2, 3, 'queued'])
def test_30_concurrent_boots_spread_evenly(cloud, report, arrival):
    queued = arrival == 'queued'
    with cloud.scheduler_paused() if queued else contextlib.nullcontext():
        at_once(lambda _: cloud.submit('small', zone='plain'), range(30))
    placed = per_host(cloud.settle())
    counts = [placed[host] for host in PLAIN]
    report(f'30 concurrent boots ({arrival}): {"/".join(map(str, counts))}')
    assert sum(counts) == 30
    # From a queue, each worker picks before it can see any of the other's.
    allowed = 2 * layout.SCHEDULER_WORKERS if queued else 3
    assert max(counts) - min(counts) <= allowed


def test_rack_cap(cloud, race):
    def one_round():
        hints = {'group': cloud.group('soft-anti-affinity')}
        hints['max_per_failure_domain'] = '2'
        servers = burst(cloud, ['small'] * 8, zone='plain', hints=hints)
        placed = per_host(servers)
        counts = placed['plain1'] + placed['plain2'], placed['plain3']
        return max(counts) > 2, min(counts) < 2

    with cloud.aggregate_metadata('rack2', failure_domain='rack1'):
        race('Rack cap of 2, 8 boots on 3 hosts in 2 racks', one_round)


@pytest.mark.smoke
def test_aggregate_ratio(cloud, race):
    def one_round():
        placed = per_host(burst(cloud, ['large'] * 10, zone='plain'))
        counts = [placed[host] for host in PLAIN]
        return max(counts) > 2, min(counts) < 2

    with cloud.aggregate_metadata('plain', cpu_allocation_ratio='1.0'):
        race('Aggregate ratio, 10 boots for 6 places', one_round)


def test_legacy_host(cloud, race):
    def one_round():
        servers = burst(cloud, ['small', 'pinned'] * 3, zone='legacy')
        kinds = [server.flavor.original_name for server in active(servers)]
        assert kinds
        return len(set(kinds)) > 1, len(kinds) < 3

    race('Legacy host, 3 pinned and 3 floating boots', one_round)


@contextlib.contextmanager
def forced_down(cloud, hosts):
    compute = cloud.admin.compute
    services = [
        service
        for service in compute.services(binary='nova-compute')
        if service.host in hosts
    ]
    try:
        for service in services:
            compute.update_service(service, is_forced_down=True)
        yield
    finally:
        # Nova keeps a host down while it has a guest's evacuation on record.
        cloud.clear()
        for service in services:
            compute.update_service(service, is_forced_down=False)


def test_an_evacuation_that_loses_keeps_its_source(cloud, race):
    def under_way():
        return any(
            migration.status in ('accepted', 'pre-migrating')
            for migration in cloud.admin.compute.migrations()
        )

    def one_round():
        hints = {'group': cloud.group('soft-anti-affinity')}
        hints['max_per_failure_domain'] = '1'
        cloud.submit('small', zone='plain', hints=hints, count=2)
        sources = {s.id: s.compute_host for s in cloud.settle()}
        (spare,) = set(PLAIN) - set(sources.values())
        with forced_down(cloud, sources.values()):
            with cloud.scheduler_paused():
                at_once(cloud.admin.compute.evacuate_server, sources)
            # Nova names the new host only after it has cleared the task.
            eventually(lambda: not under_way())
            moved = [s.id for s in cloud.settle() if s.compute_host == spare]
            assert {
                guest: set(held) for guest, held in cloud.consumers().items()
            } == {
                guest: {source, spare} if guest in moved else {source}
                for guest, source in sources.items()
            }
        return len(moved) > 1, not moved

    race('Rack cap of 1, 2 evacuations to 1 rack', one_round)
