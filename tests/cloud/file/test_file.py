"""Cloud files as people write and save them."""

import unicodedata

import pytest

from nova_sched_ext import errors
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud.file import limits
from nova_sched_ext.policy import cpu

CLEAN = """\
version: 1
hosts:
  - name: zoë
    cpu_shared_set: 0-3
    disabled: true
    zone: no
flavors:
  - {name: café, vcpus: 2}
requests:
  - {flavor: café, zone: no, mode: multi-create}
"""


def read(path):
    with file.opened(path) as given:
        return given


def error_of(path):
    with pytest.raises(errors.Error) as raised:
        read(path)
    return str(raised.value).removeprefix(str(path))


SAVED = {
    'crlf': CLEAN.replace('\n', '\r\n').encode(),
    'cr': CLEAN.replace('\n', '\r').encode(),
    'bom': CLEAN.encode('utf-8-sig'),
    'utf-16': CLEAN.encode('utf-16'),
    'utf-16-be': f'\ufeff{CLEAN}'.encode('utf-16-be'),
    'trailing-space': CLEAN.replace('\n', ' \t\n').encode(),
    'no-last-newline': CLEAN.rstrip().encode(),
    'markers': f'---\n{CLEAN}...\n---\n'.encode(),
    'decomposed': unicodedata.normalize('NFD', CLEAN).encode(),
    'letter-case': CLEAN.replace('cpu_shared_set', 'CPU-Shared-Set')
    .replace('version', 'Version')
    .replace('true', 'YES')
    .replace('multi-create', 'Multi_Create')
    .encode(),
    'quoted': CLEAN.replace('2}', '" 2 "}').replace('zoë', '" zoë"').encode(),
    'cpu-list': CLEAN.replace('0-3', '[0, 1, 2-4, ^4]').encode(),
    'merge': CLEAN.replace('disabled: true', '<<: {disabled: on}').encode(),
    'empty-list': f'{CLEAN}groups:\n'.encode(),
}


@pytest.mark.parametrize('how', SAVED)
def test_untidy_file_means_the_same(tmp_path, how):
    (tmp_path / 'clean').write_bytes(CLEAN.encode())
    (tmp_path / how).write_bytes(SAVED[how])
    assert read(tmp_path / how) == read(tmp_path / 'clean')


def test_yaml_1_1_does_not_reinterpret_text(write):
    cloud = file.load(
        write("""
        hosts: [{name: 1.10, cores: 16, cpu_shared_set: 010, zone: no}]
        flavors: [{name: 1:30, vcpus: 010, extra_specs: {a: yes, b: 0x10}}]
        """)
    )
    (host,), (flavor,) = cloud.hosts, cloud.flavors
    assert (host.name, host.numa_cells[0].cpuset) == ('1.10', {10})
    assert cloud.aggregates[0].metadata == {'availability_zone': 'no'}
    assert (flavor.name, flavor.vcpus) == ('1:30', 10)
    assert flavor.extra_specs == {'a': 'yes', 'b': '0x10'}


def test_hosts_report_what_libvirt_would(write):
    cloud = file.load(
        write("""
        hosts:
          - {name: plain}
          - {name: pin-set, vcpu_pin_set: 2-5}
          - {name: shared, cpu_shared_set: 0-1}
          - name: smt
            count: 2
            cores: 4
            threads_per_core: 2
            numa_nodes: 2
            cpu_shared_set: 0-1
            cpu_dedicated_set: 2-7,^5
            zone: z
        """)
    )
    hosts = {host.name: host for host in cloud.hosts}
    roots = {provider.name: provider for provider in cloud.providers}
    assert {
        name: (
            cpu.is_legacy(host.numa_cells),
            {
                c: i.total
                for c, i in roots[name].inventories.items()
                if 'CPU' in c
            },
        )
        for name, host in hosts.items()
    } == {
        'plain': (True, {'VCPU': 8}),
        'pin-set': (True, {'VCPU': 4}),
        'shared': (False, {'VCPU': 2}),
        'smt-1': (False, {'VCPU': 2, 'PCPU': 5}),
        'smt-2': (False, {'VCPU': 2, 'PCPU': 5}),
    }
    assert hosts['smt-2'].numa_cells[1].siblings == ({4}, {6, 7})
    assert (
        'HW_CPU_HYPERTHREADING'
        in roots['smt-1'].traits - roots['plain'].traits
    )
    (zone,) = cloud.aggregates
    assert zone.hosts == ('smt-1', 'smt-2')
    assert roots['smt-1'].aggregates == {zone.uuid}


FLAVOR = 'flavors: [{name: small, vcpus: 1}]\n'
MISTAKES = [
    ('hosts:\n- name: a\n  coers: 4', 4, 'hosts[0].coers: unknown key; did'),
    ('hosts:\n- name: a\n- cores: 4', 4, "hosts[1]: the key 'name' is miss"),
    ('hosts:\n- {name: a, cores: 4.5}', 3, "whole number, found '4.5'"),
    ('hosts:\n- {name: a, disk_gb: 1.000}', 3, 'without separators'),
    ('hosts:\n- {name: a, cores: 0}', 3, 'expected 1 to 8,192'),
    ('hosts:\n- {name: a, cores: }', 3, 'found nothing'),
    ('hosts:\n- {name: a, up: maybe}', 3, 'true or false'),
    ('hosts:\n- {name: a, cpu_allocation_ratio: nan}', 3, 'a number'),
    ('hosts:\n- {name: a, cpu_shared_set: 6-4}', 3, 'a CPU set such as'),
    ('hosts:\n- {name: a, cpu_shared_set: no}', 3, 'a CPU set such as'),
    ('hosts:\n- {name: a, cpu_shared_set: 0-99999999}', 3, 'end at 8191'),
    ('hosts:\n- {name: a, cpu_shared_set: 0-8}', 3, 'has no CPU 8'),
    ('hosts:\n- {name: a, cpu_shared_set: 0,2}', 3, 'comma needs quotes'),
    (
        'hosts:\n- name: a\n  cpu_shared_set: 0-3\n  cpu_dedicated_set: 3-5',
        5,
        'CPUs 3 are in cpu_shared_set too',
    ),
    ('hosts:\n- {name: a, numa_nodes: 3}', 3, 'do not divide'),
    ('hosts:\n- {name: a, traits: [fast]}', 3, 'nor CUSTOM_*'),
    ('hosts:\n- {name: a, gpus: [{owner: me}]}', 3, 'one of nova, cyborg'),
    ('hosts:\n- {name: a, aggregates: [x]}', 3, "no aggregate 'x'"),
    ('hosts:\n- {name: a, count: 2}\n- {name: a-2}', 4, "'a-2' already"),
    (
        'hosts: [{name: a, zone: x}]\n'
        'aggregates: [{name: g, zone: y, hosts: a}]',
        3,
        'would be in the zones',
    ),
    ('hosts:\n  name: a', 2, 'expected a list'),
    ('hosts: []\nhosts: []', 3, "'hosts' is given twice"),
    ('hosts:\n- name: a\n  Name: b', 3, 'given twice'),
    ('hosts:\n\t- name: a', 3, 'indented with a tab'),
    ('hosts:\n\u00a0\u00a0- name: a', 3, 'U+00A0'),
    ('hosts:\n- name:\u00a0a', 3, 'only looks like a space'),
    ('hosts: []\n```', 3, 'bad YAML'),
    ('hosts:\n- name: "a\\nb"', 3, 'printable characters'),
    ('hosts: [{name: a}\nflavors: []', 3, 'bad YAML'),
    ('hosts: *all', 2, '*all is not defined'),
    ('hosts: &a [*a]', 2, '*a is not defined'),
    ('hosts: []\n---\nhosts: []', 3, 'second YAML document'),
    ('description: a\x00', 2, 'not YAML text'),
    (FLAVOR + 'requests:\n- {flavor: Small}', 4, "did you mean 'small'?"),
    (FLAVOR + 'requests:\n- {flavor: small, zone: z}', 4, "no zone 'z'"),
    (FLAVOR + 'requests:\n- {flavor: small, group: g}', 4, 'no server group'),
    (FLAVOR + 'requests:\n- {flavor: small, host: h}', 4, 'does not take'),
    (FLAVOR + 'guests:\n- {flavor: small, host: h}', 4, "no host 'h'"),
    ('requests:\n- {count: 2}', 3, "'flavor' is missing"),
    ('requests:\n- {action: migrate}', 3, "needs 'guest' or 'host'"),
    ('hosts: [{name: h}]\ndisabled_cells: [x]', 3, "no cell 'x'"),
    *(
        (f'hosts: [{{name: h, count: 2}}]\nrequests:\n- {{{keys}}}', 4, cause)
        for keys, cause in (
            ('action: migrate, host: h-1, to: x', "no host 'x'"),
            ('action: evacuate, host: h-1, to: h', 'stands for 2 hosts'),
            ('action: delete, host: h-1, to: h-2', 'does not take'),
            ('flavor: f, to: h-2', 'does not take'),
        )
    ),
    ('requests:\n- {action: delete, guest: g}', 3, "no guest 'g'"),
    ('snapshot:\n  hosts:\n  - {uuid: u}', 4, "'name' is missing"),
    ('description: ' + '[' * 40, 2, 'nested more than 32 deep'),
    ('hosts:\n- {name: a, count: 100001}', 3, 'expected 1 to 100,000'),
    (
        'hosts:\n- {name: a, count: 60000}\n- {name: b, count: 60000}',
        2,
        '120,000 hosts; the limit is 100,000',
    ),
    (
        FLAVOR + 'hosts: [{name: a, count: 50000}]\n'
        'guests: [{flavor: small, host: a, count: 50000}]',
        4,
        'guests; the limit is 2,000,000',
    ),
    (
        'a0: &a0 [x, x, x, x, x, x, x, x, x]\n'
        + ''.join(
            f'a{n}: &a{n} [{", ".join([f"*a{n - 1}"] * 10)}]\n'
            for n in range(1, 20)
        ),
        8,
        'aliases expand to more than',
    ),
]


@pytest.mark.parametrize(
    ('body', 'line', 'cause'), MISTAKES, ids=[m[2] for m in MISTAKES]
)
def test_mistake_has_its_line_and_cause(write, body, line, cause):
    message = error_of(write(body))
    assert message.startswith(f':{line}: ')
    assert cause in message


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        (b'', ': the file is empty'),
        (b'[DEFAULT]', ': this is not a cloud file'),
        (b'hosts: []', ": the key 'version' is missing"),
        (b'new: 1\nversion: 2', ':2: version: this release reads format'),
        (CLEAN.encode('cp1252'), ':3: this is not UTF-8 text'),
        (CLEAN.encode('utf-32'), ':1: this is not YAML text'),
        (CLEAN.encode('utf-16-be'), ':3: this is not UTF-8 text'),
    ],
)
def test_file_of_another_kind(tmp_path, content, message):
    (tmp_path / 'f').write_bytes(content)
    assert error_of(tmp_path / 'f').startswith(message)


def test_unreadable_path(tmp_path):
    assert error_of(tmp_path / 'gone') == ': No such file or directory'
    assert error_of(tmp_path) == ': Is a directory'


def test_oversized_file_is_not_read(tmp_path):
    with open(tmp_path / 'f', 'wb') as sparse:
        sparse.truncate(limits.FILE_BYTES + 1)
    assert 'larger than 512 MiB' in error_of(tmp_path / 'f')


def test_too_many_values_are_not_parsed(write):
    path = write('hosts: [' + '1,' * (limits.VALUES // 2))
    assert error_of(path) == ': the file holds more than 60,000,000 values'
