"""What was not read never shows as a number."""

import dataclasses
import json
import re

import pytest

from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.simulator import launch
from tests import clouds
from tests import workstation
from tests.functional.base import PINNED
from tests.overview.page import TUTORIAL

HEDGE = re.compile(r'not judged|not known|at least|≥|\?|may be more', re.I)


def test_a_cell_that_is_down(page, tmp_path):
    cloud = launch.load_cloud(TUTORIAL)
    unread = [guest for guest in cloud.guests if guest.name.startswith('etcd')]
    path = tmp_path / 'partial.yaml'
    file.save(
        dataclasses.replace(
            cloud,
            guests=tuple(g for g in cloud.guests if g not in unread),
            gaps=(model.Gap('cell', 'cell2', 'it timed out'),),
        ),
        path,
    )
    page.open(path)
    audit = clouds.command('audit', '--snapshot', path, '--format=json')
    page.assert_findings(audit.json)
    assert page.text('#census').startswith('at least 15 hosts · at least')
    assert sorted(row[2] for row in page.rows('#groups')) == [
        'at least 2',
        'not known',
    ]


def test_a_zone_that_is_not_judged_is_listed(page, tmp_path):
    cloud = launch.load_cloud(TUTORIAL)
    hosts = tuple(
        dataclasses.replace(host, numa_cells=())
        if host.name.startswith('web') or host.name == 'db-2'
        else host
        for host in cloud.hosts
    )
    gaps = model.Gap('host-topology', 'hosts'), model.Gap('hardware', 'hosts')
    path = tmp_path / 'partial.yaml'
    file.save(dataclasses.replace(cloud, hosts=hosts, gaps=gaps), path)
    plan, _ = page.planned(path, 'drain', 'web-b-1')
    page.open(path, '--plan', plan)
    (row,) = (r for r in page.rows('#capacity') if r[0] == 'pinned.small')
    assert re.fullmatch(r'data at least \d+ .* web not judged', row[4])
    assert all(
        HEDGE.search(count) for count in page.rows('#comparison')[0][1:]
    )


class FromAWorkstation(workstation.Cloud):
    @pytest.fixture(autouse=True)
    def _use(self, page):
        self.page = page

    def test_what_the_apis_do_not_show_is_not_judged(self):
        for name in ('one', 'two'):
            self.modern_host(name)
        self.must_boot(self.flavor(PINNED))
        self.must_boot(self.flavor())
        snapshot = self.folder / 'cloud.yaml'
        self.assertEqual(0, self.command('snapshot', snapshot).status)
        page = self.page
        live = self.command('overview', page.path, '--format=json').json
        saved = json.loads(page.open(snapshot, '--format=json').out)
        self.assertEqual({**live, 'read_at': 0}, {**saved, 'read_at': 0})
        page.assert_agrees_with_commands(snapshot)
        self.assertEqual('? Not judged', page.text('[data-card=host] strong'))
        self.assertIn('not checked', page.texts('.checks li > span'))
        self.assertIn('not judged', page.texts('.fits'))
        page.open_host('one')
        self.assertIn('Not judged', page.text('[data-part="NUMA nodes"]'))
        self.assertRegex(
            page.text('#not-checked'), 'CPUs.*NUMA.*Remedy: .*controller'
        )

    def test_no_figure_differs_from_the_databases_without_saying_so(self):
        self.modern_host('one')
        self.must_boot(self.flavor())
        self.must_boot(self.flavor(PINNED))
        self.modern_host('two')
        self.host('old')
        self.must_boot(self.flavor(PINNED), host='old')
        pages = []
        for cloud in self.from_databases(), self.from_apis():
            file.save(cloud, self.folder / 'cloud.yaml')
            self.page.open(self.folder / 'cloud.yaml')
            pages.append(self._figures())
        whole, partial = pages
        self.assertEqual('≥', partial['cpu old'][0])
        differing = [key for key in whole if whole[key] != partial.get(key)]
        self.assertLess(len(differing), len(whole) / 2)
        for key in differing:
            self.assertRegex(partial.get(key, 'missing'), HEDGE, key)

    def _figures(self):
        page, found = self.page, {}
        for card in 'findings', 'host', 'rack':
            found[card] = page.text(f'[data-card={card}]')
        found.update(enumerate(page.texts('.total')))
        found.update((row[0], row[2]) for row in page.rows('#capacity'))
        for view in 'fullest', 'cpu', 'memory', 'disk', 'devices':
            page.choose('view', view)
            found.update((f'{view} {h}', x) for h, x in page.figures().items())
        for host in page.figures():
            page.open_host(host)
            for part in 'Resources', 'Guests':
                for row in page.rows(f'[data-part={part}]'):
                    found[host, row[0]] = ' '.join(row)
            found[host] = page.text('[data-part="NUMA nodes"]')
            page.click(page.find('.close'))
        return found
