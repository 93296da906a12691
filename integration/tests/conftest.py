import argparse
import contextlib
import re

import pytest

from integration import contents
from integration import lifecycle
from integration.tests.cloud import Cloud

FIGURES = pytest.StashKey[list]()


def _as_ini(setting):
    if not (parts := re.fullmatch(r'(\w+)\.(\w+=.*)', setting)):
        raise argparse.ArgumentTypeError('expected SECTION.OPTION=VALUE')
    return f'[{parts[1]}]\n{parts[2]}'


def pytest_addoption(parser):
    parser.addoption(
        '--scheduler',
        type=_as_ini,
        action='append',
        metavar='SECTION.OPTION=VALUE',
        help='run the scheduler with this in its nova.conf; repeatable',
    )
    parser.addoption(
        '--rounds',
        type=int,
        default=3,
        help='how often each race is run',
    )
    parser.addoption(
        '--seed',
        type=int,
        default=1,
        help='chooses the moments at which maintain is killed',
    )
    parser.addoption(
        '--workstation',
        default='nova-sched-ext',
        metavar='PATH',
        help='the nova-sched-ext of another install, to run with --os-cloud',
    )


@pytest.fixture(scope='session')
def cloud_class():
    return Cloud


@pytest.fixture(scope='session')
def _cloud(cloud_class, pytestconfig):
    if not lifecycle.is_up():
        pytest.exit('No cloud is up. Run: make integration', returncode=1)
    cloud = cloud_class(pytestconfig.getoption('workstation'))
    if cloud.servers():
        pytest.exit(
            'The cloud has servers, and the tests need it empty. Delete '
            'them, or run: make cloud-down',
            returncode=1,
        )
    with contextlib.ExitStack() as stack:
        if settings := pytestconfig.getoption('scheduler'):
            stack.enter_context(cloud.scheduler_with('\n'.join(settings)))
        yield cloud


@pytest.fixture
def cloud(_cloud):
    """An empty cloud. A test fails if it leaves an allocation behind."""
    yield _cloud
    _cloud.clear()


@pytest.fixture
def plan_path(enabled_afterwards, tmp_path):
    return tmp_path / 'plan.json'


@pytest.fixture
def enabled_afterwards(cloud):
    """A host that a test leaves disabled would mislead the next test."""
    yield
    for service in cloud.admin.compute.services(binary='nova-compute'):
        if service.status == 'disabled':
            cloud.admin.compute.enable_service(service)


@pytest.fixture
def untagged(cloud):
    """Cyborg's provider as its fake driver reports it, with no owner."""
    _set_owner(cloud, set())


@pytest.fixture
def tagged(cloud):
    _set_owner(cloud, {'OWNER_CYBORG'})


def _set_owner(cloud, traits):
    provider = cloud.providers[contents.CYBORG_PROVIDER]
    path = f'/resource_providers/{provider}/traits'
    body = cloud.placement(path)
    body['traits'] = sorted(set(body['traits']) - {'OWNER_CYBORG'} | traits)
    cloud.put_placement(path, body)


@pytest.fixture
def rounds(request):
    return request.config.getoption('rounds')


@pytest.fixture
def report(request):
    """Takes a line for the summary at the end of the run."""
    return request.config.stash.setdefault(FIGURES, []).append


def pytest_terminal_summary(terminalreporter, config):
    if figures := config.stash.get(FIGURES, []):
        terminalreporter.section('measured')
        for line in figures:
            terminalreporter.line(line)
