"""Whoever approves a plan on the page sees what it does to guests."""

import dataclasses
import json

from nova_sched_ext.cloud import file
from nova_sched_ext.simulator import launch
from tests.overview.page import TUTORIAL

DEAD_HOST = """
    hosts:
      - {name: dead, cpu_shared_set: 0-7, up: false}
      - {name: spare, cpu_shared_set: 0-7}
    flavors: [{name: f, vcpus: 1, root_gb: 20}, {name: no-size, vcpus: 1}]
    guests:
      - {name: local, flavor: f, host: dead, project: shop}
      - {name: sizeless, flavor: no-size, host: dead}
      - {name: volume, flavor: f, host: dead, volume_backed: true}
"""


def test_a_stop_far_down_the_list_is_named_and_printed(page, write):
    cloud = write("""
        hosts: [{name: h, count: 2, cores: 32, cpu_shared_set: 0-31}]
        flavors: [{name: f, vcpus: 1, memory_mb: 512}]
        guests: [{flavor: f, host: h-1, count: 61}]
    """)
    path, plan = page.planned(cloud, 'drain', 'h-1')
    page.open(cloud, '--plan', path)
    assert 'No guest is stopped. No guest loses a disk.' in page.text(
        '#opening'
    )

    last = plan['moves'][-1]
    last.update(kind='cold', stops=True)
    path.write_text(json.dumps(plan))
    page.open(cloud, '--plan', path)
    assert f'1 guest is stopped and started again: {last["name"]}.' in (
        page.text('#opening')
    )
    assert len(page.rows('#moves')) == 50
    page.driver.execute_script("""
      addEventListener('beforeprint', () => {
        window.printed = document.getElementById('moves').textContent;
      });
    """)
    page.driver.print_page()
    assert 'cold, stops the guest' in page.driver.execute_script(
        'return window.printed'
    )


def test_an_evacuation_names_the_disks_that_are_lost(page, write):
    cloud = write(DEAD_HOST)
    page.open(cloud, '--plan', page.planned(cloud, 'evacuate')[0])
    opening = page.text('#opening')
    assert '3 guests are evacuated, which restarts them' in opening
    erased = opening.partition('2 guests lose their local disks')[2]
    assert 'local' in erased and 'sizeless' in erased
    assert 'volume' not in erased
    rows = {row[1]: row[4:] for row in page.rows('#moves')}
    assert rows['local'] == [
        'evacuate, restarts the guest',
        '1 GiB',
        '20 GiB lost: rebuilt from its image',
        'shop',
    ]
    assert rows['sizeless'][2] == 'lost: rebuilt from its image'
    assert rows['volume'][2].startswith('kept')


def test_a_plan_that_the_cloud_now_refuses_is_not_complete(page, tmp_path):
    path, plan = page.planned(TUTORIAL, 'drain', 'web-b-1')
    assert plan['complete']
    cloud = launch.load_cloud(TUTORIAL)
    closed = tuple(dataclasses.replace(h, disabled=True) for h in cloud.hosts)
    file.save(dataclasses.replace(cloud, hosts=closed), tmp_path / 'now.yaml')
    page.open(tmp_path / 'now.yaml', '--plan', path)
    assert page.text('#opening').startswith('The plan no longer fits')
    assert 'complete' not in page.text('#opening')


def test_the_findings_that_go_and_stay_are_named(page):
    page.open(TUTORIAL, '--plan', page.planned(TUTORIAL, 'mend')[0])
    assert 'pinned-floating-conflict: old-1' in page.text('[data-fate=go]')
    assert 'legacy-host: old-1' in page.text('[data-fate=stay]')
    page.open(TUTORIAL, '--plan', page.planned(TUTORIAL, 'drain', 'db-2')[0])
    assert 'db-2' in page.text('[data-fate="are new"]')
