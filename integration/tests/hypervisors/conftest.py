import pytest

from integration.hypervisors import hosts
from integration.tests.hypervisors.cloud import LibvirtCloud


@pytest.fixture(scope='session')
def cloud_class():
    return LibvirtCloud


@pytest.fixture
def cloud(_cloud, request):
    """An empty cloud with the hosts that the test's ``hosts`` mark names."""
    _cloud.use(*request.node.get_closest_marker('hosts').args)
    yield _cloud
    # Only a host that runs can delete its guests.
    hosts.power_on(*_cloud.hosts)
    _cloud.clear()
