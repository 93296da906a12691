import os

import pytest

from tests.overview import browser
from tests.overview.page import Page


@pytest.fixture(scope='session')
def driver():
    if not browser.is_installed():
        stop = pytest.fail if os.environ.get('CI') else pytest.skip
        stop('Install the packages chromium and chromium-driver')
    with browser.started() as started:
        yield started


@pytest.fixture
def page(driver, tmp_path):
    """No page may log an error, or fetch anything."""
    driver.get_log('browser')
    yield Page(driver, tmp_path)
    fetched = driver.execute_script(
        "return performance.getEntriesByType('resource')"
    )
    driver.execute_cdp_cmd('Emulation.clearDeviceMetricsOverride', {})
    driver.execute_cdp_cmd('Emulation.setEmulatedMedia', {'media': ''})
    assert driver.get_log('browser') == []
    assert fetched == []
