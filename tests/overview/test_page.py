"""The page in a real browser."""

import base64
import collections
import dataclasses
import json

from selenium.webdriver.common.keys import Keys

from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names
from nova_sched_ext.simulator import launch
from tests import clouds
from tests.overview.page import TUTORIAL

MARKUP = (
    '</script><img src=x onerror=document.title=1><!--',
    '"\'><b>&amp; {{ 7*7 }}',
    '__proto__',
    'right\u202eto left \U0001f600',
)


def test_figures_map_and_hosts(page):
    page.open(TUTORIAL)
    page.assert_agrees_with_commands(TUTORIAL)
    headings = page.texts('.attention div > a')
    assert headings[0] == 'pinned-floating-conflict'
    assert 'Losing a rack would strand guests' in headings
    assert page.texts('.zone h3 span') == ['data', 'web']
    assert page.texts('.rack h4') == [f'rack {name}' for name in 'deabc']
    assert page.texts('.host.disabled .name') == ['web-c-3']
    for view, expected in {
        'cpu': ('75%', '19%'),
        'memory': ('25%', '38%'),
        'disk': ('20%', '12%'),
        'devices': ('–', '75%'),
        'fullest': ('75%', '38%'),
    }.items():
        page.choose('view', view)
        shown = page.figures()
        assert (shown['db-1'], shown['gpu-1']) == expected, view

    page.open_host('db-2')
    assert len(page.texts('.numa-node')) == 2
    assert [
        len(page.texts(f'.core .{use}'))
        for use in ('pinned', 'shared', 'free')
    ] == [6, 8, 10]
    assert sorted(page.texts('.pages b')) == ['0 of 32', '16 of 32']
    assert page.texts('#host .guest') == ['postgres-2']
    rooms = clouds.command('capacity', '--snapshot', TUTORIAL, '--format=json')
    assert page.texts('#host .chip') == [
        f'{room["hosts"]["db-2"]} × {room["flavor"]}'
        for room in rooms.json['flavors']
        if 'db-2' in room['hosts']
    ]
    page.press(Keys.ESCAPE)
    page.open_host('old-1')
    assert page.texts('.core .clashing') == list('0123')
    assert 'pinned-floating-conflict' in page.text('[data-part=Findings]')
    page.click(page.find('.close'))

    etcd, postgres = page.rows('#groups')
    assert etcd[1:4] == ['anti-affinity', '3', '3']
    assert 'group-crowded' in etcd[0]
    assert 'rack ddb-1: postgres-1' in postgres[4]

    page.search('RESEARCH')
    assert page.texts('.match .name') == ['gpu-1', 'gpu-2']
    page.search('db-3')
    assert page.texts('.match .name') == ['db-3']
    page.search('notebook')
    assert page.rows('#results') == [
        ['notebook', 'gpu-2', 'research', 'gpu.small', 'active']
    ]
    page.click(page.find('#results .link'))
    assert page.text('#host-name') == 'gpu-2'
    page.press(Keys.ESCAPE)
    page.search('no such thing')
    assert page.text('#matches') == 'Nothing matches.'


def test_keyboard_narrow_window_and_print(page):
    page.open(TUTORIAL)
    assert page.press('/').get_attribute('id') == 'search'
    assert page.press(Keys.TAB).accessible_name.startswith('db-1, 75% in use')
    tile = page.press(Keys.ARROW_DOWN)
    page.press(Keys.ENTER)
    assert page.text('#host-name') == 'gpu-1'
    assert page.press(Keys.ESCAPE) == tile
    page.find('[name=view]:checked').send_keys(Keys.ARROW_RIGHT)
    assert page.text('#view-name') == 'CPU'

    page.resize(360)
    page.open_host('db-1')
    for element in page.find('html'), page.find('#host'):
        content, box = map(
            element.get_property, ('scrollWidth', 'clientWidth')
        )
        assert content <= box
    page.press(Keys.ESCAPE)

    page.driver.execute_cdp_cmd(
        'Emulation.setEmulatedMedia', {'media': 'print'}
    )
    assert page.texts('nav, #search') == []
    assert len(page.texts('.host')) == 15 and page.texts('.remedy')
    assert base64.b64decode(page.driver.print_page()).startswith(b'%PDF')


def test_a_plan(page):
    path, plan = page.planned(TUTORIAL, 'mend')
    page.open(TUTORIAL, '--plan', path)
    assert [row[:5] for row in page.rows('#moves')] == [
        [str(m['step']), m['name'], m['source'], m['destination'], m['kind']]
        for m in plan['moves']
    ]
    # The tutorial points these two out.
    assert ['Failures', '1', '0'] in page.rows('#comparison')
    assert ['Room for pinned.large', '0', '1'] in page.rows('#comparison')
    for stage, key in enumerate(('before', 'after')):
        page.choose('stage', stage)
        shown = page.figures()
        for load in plan['loads']:
            assert abs(int(shown[load['host']][:-1]) - load[key]) <= 0.55
    assert 'pinned-floating-conflict' not in page.text('#finding-list')
    assert page.rows('#groups')[0][3] == '1'
    page.open_host('old-1')
    assert page.texts('[data-part=Guests] .guest') == ['router-1', 'router-2']
    assert page.texts('.core .clashing') == []


def test_names_stay_text(page, tmp_path):
    def entries(**keys):
        return [
            {
                key: name if value is ... else value
                for key, value in keys.items()
            }
            for name in MARKUP
        ]

    cloud = tmp_path / '<i>cloud.yaml'
    document = {
        'version': 1,
        'hosts': [
            *entries(name=..., zone=MARKUP[1], rack=...),
            {'name': 'x' * 250, 'zone': MARKUP[0]},
        ],
        'flavors': entries(name=..., vcpus=2),
        'groups': entries(name=..., policy='anti-affinity'),
        'guests': entries(
            name=..., flavor=..., host=..., group=..., project=..., count=2
        ),
    }
    cloud.write_text(json.dumps(document, ensure_ascii=False), 'utf-8')
    path, _ = page.planned(cloud, 'drain', MARKUP[0])
    page.open(cloud, '--plan', path)
    page.assert_agrees_with_commands(cloud)
    shown = [name.replace('\u202e', r'\u202e') for name in MARKUP]
    assert set(page.figures()) == {*shown, 'x' * 250}
    assert set(page.texts('.rack h4')) > {f'rack {name}' for name in shown}
    for name in shown:
        page.open_host(name)
        assert page.rows('[data-part=Guests]')[0][1] == name
        page.press(Keys.ESCAPE)
    page.search('onerror')
    assert page.texts('.match .name') == [MARKUP[0]]
    page.choose('stage', 1)
    assert page.texts('.host.disabled .name') == [MARKUP[0]]
    assert page.driver.title == 'Cloud overview: <i>cloud.yaml'
    assert page.find_all('img, h1 i') == []
    html = page.find('html')
    assert html.get_property('scrollWidth') == html.get_property('clientWidth')


def test_an_empty_cloud(page, write):
    cloud = write('')
    page.open(cloud)
    page.assert_agrees_with_commands(cloud)
    assert page.text('#zones') == 'This cloud has no hosts.'
    assert page.text('[data-card=host] strong') == '? Not judged'
    page.search('a')
    assert page.text('#matches').startswith('Nothing matches.')


def test_down_hosts_devices_and_many_hosts(page, write):
    cloud = write("""
        hosts:
          - {name: a, up: false, rack: r1, cpu_shared_set: 0-7}
          - name: b
            rack: r1
            disabled: true
            gpus: [{owner: cyborg, vgpus: 2, tagged: false}, {owner: nova}]
          - {name: c, count: 130, rack: r2}
        flavors: [{name: all, vcpus: 1, memory_mb: 60000}]
        guests:
          - {flavor: all, host: a}
          - {flavor: all, host: b}
          - {flavor: all, host: c}
    """)
    page.open(cloud)
    assert len(page.texts('#finding-list .finding')) < 131
    page.assert_agrees_with_commands(cloud)
    page.click(page.find('#search'))
    first = page.press(Keys.TAB)
    assert first.text.startswith('down')
    disabled = page.press(Keys.ARROW_RIGHT)
    assert disabled.text.startswith('92')
    assert page.text('#focused').startswith('b, disabled, 92% in use')
    page.press(Keys.ENTER)
    assert sorted(row[2:4] for row in page.rows('[data-part=Devices]')) == [
        ['Cyborg', '0 of 2'],
        ['Nova', '0 of 1'],
    ]
    assert 'owner-missing' in page.text('[data-part=Findings]')
    page.press(Keys.ESCAPE)
    assert page.press(Keys.END).accessible_name.startswith('c-130, ')
    assert page.press(Keys.TAB).tag_name == 'summary'


def test_a_shared_disk_pci_devices_and_bare_metal(page, write, tmp_path):
    cloud = launch.load_cloud(write('hosts: [{name: a}]'))
    (host,), (root,) = cloud.hosts, cloud.providers
    shared = frozenset([names.uuid_of('aggregate', 'ceph')])
    own = {k: v for k, v in root.inventories.items() if k != 'DISK_GB'}

    def provider(name, resource_class, total, **fields):
        uuid = names.uuid_of('provider', name)
        inventories = {resource_class: model.Inventory(total)}
        return model.Provider(
            uuid, name, uuid, inventories=inventories, **fields
        )

    sharing = frozenset(['MISC_SHARES_VIA_AGGREGATE'])
    pool = provider('ceph', 'DISK_GB', 100, traits=sharing, aggregates=shared)
    nodes = [provider(name, 'CUSTOM_METAL', 1) for name in ('n1', 'n2')]
    cloud = dataclasses.replace(
        cloud,
        hosts=(
            dataclasses.replace(
                host, pci_pools=(model.PCIPool('8086', '1520', 3, 0),)
            ),
            *(
                model.Host(
                    n.uuid, 'ironic', n.name, 0, 0, 0, hypervisor_type='ironic'
                )
                for n in nodes
            ),
        ),
        providers=(
            dataclasses.replace(root, inventories=own, aggregates=shared),
            pool,
            *nodes,
        ),
        other_allocations={host.uuid: {pool.uuid: {'DISK_GB': 40}}},
    )
    file.save(cloud, tmp_path / 'mixed.yaml')
    page.open(tmp_path / 'mixed.yaml')
    page.choose('view', 'disk')
    assert page.figures() == {'a': '40%', 'n1': '–', 'n2': '–'}
    page.choose('view', 'devices')
    assert page.figures() == {'a': '?', 'n1': '0%', 'n2': '0%'}
    page.open_host('a')
    assert page.rows('[data-part=Resources]')[-1] == [
        'Disk shared from ceph',
        '40 GiB',
        '100 GiB',
        '40%',
    ]
    assert page.rows('[data-part=Devices]') == [['8086:1520', '0', '3']]


def test_without_placement_nothing_is_a_yes(page, tmp_path):
    cloud = dataclasses.replace(
        launch.load_cloud(TUTORIAL),
        providers=(),
        gaps=(model.Gap('placement', 'placement', 'timed out'),),
    )
    path = tmp_path / 'partial.yaml'
    file.save(cloud, path)
    assert 'timed out' in page.open(path).err
    audit = clouds.command('audit', '--snapshot', path, '--format=json')
    page.assert_findings(audit.json)
    assert page.texts('[data-card] strong')[1:] == ['? Not judged'] * 2
    assert set(page.figures().values()) == {'?'}
    assert 'Not judged: Placement cannot be read' in page.text('#capacity')


def test_marks_codes_and_legends_say_what_they_mean(page):
    page.open(TUTORIAL)
    marks = page.texts('.attention li:has(.failure, .warning) div > span')
    listed = collections.Counter()
    for count, severity in (text.split()[:2] for text in marks):
        listed[severity[:7]] += int(count)
    assert page.text('[data-card=findings] strong') == (
        f'✕ {listed["failure"]} failure, {listed["warning"]} warnings'
    )
    assert not page.driver.execute_script("""
      return [...document.querySelectorAll('.attention small')]
        .some((text) => text.scrollWidth > text.clientWidth);
    """)
    assert 'pinned and floating guests would share CPUs' in (
        page.text('#losses-rack')
    )
    sections = [s.get_attribute('id') for s in page.find_all('section')]
    assert sections.index('findings') < sections.index('groups')
    page.open_host('db-1')
    assert [text.split(': ')[-1] for text in page.texts('.pages')] == [
        'orders has 16',
        'postgres-1 has 16',
    ]
    page.press(Keys.ESCAPE)
    page.open_host('old-1')
    assert page.text('#host .legend').count('(0-3)') == 1


def test_totals_leave_out_a_disabled_cell_and_count_a_pool_once(page, write):
    page.open(
        write("""
        hosts: [{name: a, count: 2}, {name: b, cell: closed}]
        aggregates:
          - {name: ceph, hosts: [a], metadata: {shared_disk_pool: ceph}}
        disabled_cells: [closed]
    """)
    )
    totals = dict(
        zip(page.texts('.total b'), page.texts('.total b + span'), strict=True)
    )
    assert totals['Shared CPUs'] == '0 of 64 · 0%'
    assert totals['Disk'] == '0 of 1,000 GiB · 0%'


def test_room_on_a_host_with_a_fault_has_a_caveat(page, write):
    page.open(
        write("""
        hosts: [{name: a, cpu_shared_set: 0-7, huge_pages_1g: 60}]
        flavors: [{name: f, vcpus: 1, memory_mb: 4096}]
        guests: [{flavor: f, host: a, count: 2}]
    """)
    )
    page.open_host('a')
    assert 'small-pages-exhausted' in page.text('[data-part="Room for"]')


def test_the_map_shows_measured_use(page, write, tmp_path):
    path = write("""
        hosts: [{name: h, count: 3, cpu_shared_set: 0-7}]
        flavors: [{name: f, vcpus: 8}]
        guests: [{name: g, flavor: f, host: h}]
    """)
    page.open(path)
    assert page.find_all('[value=busy]') == []
    busy, calm, _ = launch.load_cloud(path).guests
    result = [
        {
            'metric': {'resource': guest.uuid},
            'values': [[300 * step, str(cpus)] for step in range(20)],
        }
        for guest, cpus in ((busy, 7.6), (calm, 2))
    ]
    reply = {'resultType': 'matrix', 'result': result}
    usage = tmp_path / 'use.json'
    usage.write_text(json.dumps({'status': 'success', 'data': reply}))
    page.open(path, '--usage', usage)
    page.choose('view', 'busy')
    assert page.figures() == {'h-1': '95%', 'h-2': '25%', 'h-3': '?'}
