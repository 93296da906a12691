"""Scheduling resumes after an outage, and leaves no allocation behind."""

from concurrent import futures
import contextlib
import signal
import time

from integration import lifecycle
from integration import processes
from integration.tests.cloud import NO_VALID_HOST
from integration.tests.cloud import SCHEDULER
from integration.tests.cloud import active
from integration.tests.cloud import eventually

PLACEMENT = 'placement-api'
BOOTS = 18
# Nova does not retry a request that meets an outage, so some boots are lost.
LEAST_BOOTED = BOOTS // 3


@contextlib.contextmanager
def load(cloud):
    """Boot a stream of capped guests; the block runs in the middle of it."""
    hints = {'group': cloud.group('soft-anti-affinity')}
    hints['max_per_failure_domain'] = str(BOOTS)

    def stream():
        for _ in range(BOOTS):
            cloud.submit('small', zone='plain', hints=hints)
            time.sleep(0.3)

    with futures.ThreadPoolExecutor(1) as pool:
        submitting = pool.submit(stream)
        eventually(lambda: active(cloud.servers()))
        yield
        submitting.result()


@contextlib.contextmanager
def placement_stopped():
    processes.stop(PLACEMENT, grace=60)
    try:
        yield
    finally:
        processes.start_again(PLACEMENT)
        lifecycle.wait_for_api('placement')


def assert_the_rules_hold(cloud):
    cloud.must_boot('small', zone='legacy')
    assert '[no-capacity]' in cloud.refusal('pinned', zone='legacy')


def test_a_boot_while_placement_is_down(cloud):
    with placement_stopped():
        fault = cloud.refusal('small')
    assert fault.startswith(NO_VALID_HOST)
    assert '[placement-unavailable]' in fault
    assert_the_rules_hold(cloud)
    cloud.assert_no_leak()


def test_placement_restarted_under_load(cloud, report):
    with load(cloud), placement_stopped():
        time.sleep(2)
    servers = cloud.settle()
    report(f'Placement restarted: {len(active(servers))} of {BOOTS} booted')
    assert len(active(servers)) >= LEAST_BOOTED
    assert_the_rules_hold(cloud)
    # A build that cannot reach Placement fails, and cannot give its claim
    # back either. It goes with the server, which the fixture checks.
    held = cloud.consumers()
    for server in servers:
        if server.status == 'ACTIVE':
            assert list(held[server.id]) == [server.compute_host]
        elif cloud.fault(server).startswith(NO_VALID_HOST):
            assert server.id not in held


def test_scheduler_restarted_under_load(cloud, report):
    with load(cloud):
        cloud.restart_scheduler()
    booted = active(cloud.settle())
    report(f'Scheduler restarted: {len(booted)} of {BOOTS} booted')
    assert len(booted) >= LEAST_BOOTED
    assert_the_rules_hold(cloud)
    cloud.assert_no_leak()


def test_scheduler_sent_sighup_under_load(cloud, report):
    before = set(processes.members(SCHEDULER))
    with load(cloud):
        processes.send(SCHEDULER, signal.SIGHUP)
        # The parent replaces both workers.
        eventually(lambda: len({*processes.members(SCHEDULER)} - before) >= 2)
    booted = active(cloud.settle())
    report(f'Scheduler sent SIGHUP: {len(booted)} of {BOOTS} booted')
    assert len(booted) >= LEAST_BOOTED
    assert_the_rules_hold(cloud)
    cloud.assert_no_leak()
