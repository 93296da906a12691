"""Headless Chromium, with the network off."""

from collections.abc import Iterator
import contextlib
import os
import pathlib
import shutil

from selenium import webdriver

_FLAGS = (
    '--headless',
    '--disable-gpu',
    '--disable-dev-shm-usage',
    '--disable-quic',
    '--no-first-run',
    '--disable-background-networking',
    '--disable-component-update',
    '--disable-sync',
    '--host-resolver-rules=MAP * ~NOTFOUND',
    '--window-size=1280,900',
)


def is_installed() -> bool:
    return bool(shutil.which('chromium') and shutil.which('chromedriver'))


@contextlib.contextmanager
def started() -> Iterator[webdriver.Chrome]:
    # Without both paths, Selenium would download a browser.
    if not is_installed():
        raise RuntimeError('chromium and chromedriver must be on the PATH')
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which('chromium')
    for flag in _FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument('--no-sandbox')
    options.set_capability('goog:loggingPrefs', {'browser': 'ALL'})
    service = webdriver.ChromeService(shutil.which('chromedriver'))
    with webdriver.Chrome(options, service) as driver:
        driver.set_network_conditions(offline=True, latency=0, throughput=0)
        yield driver


def open_file(driver: webdriver.Chrome, path: str | os.PathLike[str]) -> None:
    # An address that differs only after the # would not load the file again.
    driver.get('about:blank')
    driver.get(pathlib.Path(path).absolute().as_uri())
