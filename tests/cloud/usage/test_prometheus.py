"""``--usage URL`` against a real Prometheus on loopback."""

import os
import re
import shutil
import subprocess
import time

import pytest
import requests

from tests.cloud.usage import conftest
from tests.simulator import running

PASSWORD = 'open/sesame'
HASH = '$2b$04$YUtqzTdc/1c8/1Clde4krOEvOPU8ndLkK/XcRP7RyCTF8Wn022Dy6'
BUSY = {'a-1': 4, 'a-2': 3, 'a-3': 2}
MANUAL = (running.ROOT / 'doc' / 'source' / 'monitoring.rst').read_text()
CEILOMETER, LIBVIRT = re.findall(r'(?s)::\n\n   (max by .*?)\n\n', MANUAL)


def samples(site, now):
    """A day of both exporters' metrics, in the OpenMetrics format."""
    for name, uuid in site.uuids.items():
        for step in range(-600, 10):
            at, seconds = now + 150 * step, 150 * (step + 600)
            used = seconds * BUSY.get(name, 0.25)
            domain = f'instance="{name[0]}:9177",domain="{name}"'
            yield f'ceilometer_cpu{{resource="{uuid}"}} {used * 1e9} {at}'
            yield (
                f'libvirt_domain_info_cpu_time_seconds_total{{{domain}}} '
                f'{used} {at}'
            )
            yield (
                f'libvirt_domain_openstack_info{{{domain},'
                f'instance_id="{uuid}"}} 1 {at}'
            )


@pytest.fixture(scope='module')
def address(tmp_path_factory):
    """A Prometheus that wants a password, and refuses even a page of a day."""
    if not shutil.which('prometheus'):
        stop = pytest.fail if os.environ.get('CI') else pytest.skip
        stop('prometheus is missing: install the package prometheus')
    folder = tmp_path_factory.mktemp('prometheus')
    (folder / 'cloud.yaml').write_text('version: 1' + conftest.CLOUD)
    lines = samples(conftest.Site(folder / 'cloud.yaml'), int(time.time()))
    (folder / 'samples').write_text('\n'.join([*lines, '# EOF\n']))
    (folder / 'prometheus.yml').write_text('{}')
    (folder / 'web.yml').write_text(f'basic_auth_users: {{ops: "{HASH}"}}')
    subprocess.run(
        [
            'promtool',
            'tsdb',
            'create-blocks-from',
            'openmetrics',
            'samples',
            'data',
            '--max-block-duration=200h',
        ],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    server = subprocess.Popen(
        [
            'prometheus',
            '--config.file=prometheus.yml',
            '--storage.tsdb.path=data',
            '--web.config.file=web.yml',
            '--web.listen-address=127.0.0.1:0',
            '--query.max-samples=800',
        ],
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
    )
    with server:
        try:
            log = ''
            while not ('is ready' in log and 'Listening on' in log):
                log += (line := server.stderr.readline())
                assert line, log
            yield re.search(r'Listening on.* address=(\S+)', log)[1]
        finally:
            server.kill()


@pytest.mark.parametrize('query', [None, CEILOMETER, LIBVIRT])
def test_the_url_gives_the_plan_of_the_file(site, address, query):
    url = f'http://ops:open%2Fsesame@{address}'
    flags = ['--usage-query', query] if query else []
    asked = site.run('plan', 'rebalance', *flags, usage=url)
    assert (asked.status, asked.err) == (0, '')

    end = int(time.time())
    saved = requests.get(
        f'http://{address}/api/v1/query_range',
        {'query': CEILOMETER, 'start': end - 3600, 'end': end, 'step': 300},
        auth=('ops', PASSWORD),
    )
    site.usage.write_bytes(saved.content)
    moves = site.run('plan', 'rebalance').json['moves']
    assert moves and asked.json['moves'] == moves


def test_netrc_logs_in(site, address, tmp_path, monkeypatch):
    netrc = tmp_path / 'netrc'
    netrc.write_text(f'machine 127.0.0.1 login ops password {PASSWORD}\n')
    monkeypatch.setenv('NETRC', str(netrc))
    audit = site.run('audit', '--check=usage', usage=f'http://{address}/')
    assert audit.status == 3 and 'host-busy' in audit.out


@pytest.mark.parametrize(
    ('url', 'query', 'cause'),
    [
        ('http://ops:sesame@%s', 'up', 'refused the login (HTTP 401)'),
        ('http://ops:open/sesame@%s', 'up', 'URL is not valid'),
        ('htp://ops:sesame@%s', None, 'No such file'),
        ('https://ops:sesame@%s', 'up', 'certificate file'),
        ('http://ops:open%%2Fsesame@%s/none', 'up', '(HTTP 404) is not JSON'),
        ('http://ops:open%%2Fsesame@%s', 'rate(', 'parse error'),
        ('http://ops:open%%2Fsesame@%s', 'cpu', 'found no series'),
        ('http://ops:open%%2Fsesame@%s', 'ceilometer_cpu', 'like a counter'),
    ],
)
def test_failures_are_named_without_the_password(
    site, address, url, query, cause, monkeypatch, tmp_path
):
    if url.startswith('https'):
        monkeypatch.setenv('PROMETHEUS_CLIENT_CERT', str(tmp_path / 'none'))
    flags = ['--usage-query', query] if query else []
    result = site.run('audit', *flags, usage=url % address)
    assert result.status == 1 and cause in result.err
    assert 'sesame' not in result.out + result.err


def test_a_token_is_sent(site, requests_mock, monkeypatch):
    """Prometheus knows no tokens. A proxy in front of it checks them."""
    site.save()
    monkeypatch.setenv('PROMETHEUS_TOKEN', 'abc\n')
    requests_mock.get(
        'http://127.0.0.1/prefix/api/v1/query_range',
        request_headers={'Authorization': 'Bearer abc'},
        text=site.usage.read_text(),
    )
    url = 'http://127.0.0.1/prefix'
    assert site.run('audit', '--check=usage', usage=url).status == 0
