"""The page keeps the reader's place, by mouse, keyboard and address."""

import pytest
from selenium import webdriver
from selenium.webdriver.common.actions import wheel_input
from selenium.webdriver.common.keys import Keys

from nova_sched_ext.simulator import launch
from tests.overview.page import TUTORIAL

PROJECT = '5c3a9e1fd0b24c7e8a6f4b2d1e0c9a87'


def scrolled(page):
    return page.driver.execute_script('return scrollY')


def test_back_reload_and_a_link_show_the_same(page):
    page.open(TUTORIAL, '--plan', page.planned(TUTORIAL, 'mend')[0])
    page.choose('stage', 1)
    page.choose('view', 'memory')
    page.search('postgres')
    page.open_host('db-2')
    behind = scrolled(page)
    chosen = {'stage': 'after', 'view': 'memory', 'q': 'postgres'}
    assert page.address() == {**chosen, 'host': 'db-2'}

    def assert_as_chosen():
        assert page.text('#view-name') == 'Memory'
        assert page.find('[name=stage]:checked').get_attribute('value') == '1'
        assert page.find('#search').get_attribute('value') == 'postgres'
        assert page.texts('.match .name') == ['db-1', 'db-2']

    link = page.driver.current_url
    page.driver.back()
    page.until(lambda: not page.texts('#host-name'))
    assert scrolled(page) == behind
    assert_as_chosen()
    page.driver.forward()
    page.until(lambda: page.texts('#host-name') == ['db-2'])
    page.driver.refresh()
    assert page.text('#host-name') == 'db-2'
    assert_as_chosen()
    page.driver.get('about:blank')
    page.driver.get(link)
    assert page.text('#host .stage-name') == 'after the plan'
    assert_as_chosen()

    page.press(Keys.ESCAPE)
    page.click(page.find('nav [href="#capacity"]'))
    assert page.address() == chosen and scrolled(page) > behind
    # An address that was typed wrong shows the page as it starts.
    page.driver.get(f'{page.path.as_uri()}#x?view=__proto__&host=%&stage=9')
    page.until(lambda: page.text('#view-name') == 'Fullest resource')


def test_the_panel_survives_the_wheel_a_double_click_and_a_drag(page):
    page.open(TUTORIAL)
    tile = page.find('.host')
    page.driver.execute_script(
        "arguments[0].scrollIntoView({block: 'center'})", tile
    )
    behind, actions = scrolled(page), webdriver.ActionChains(page.driver)
    actions.double_click(tile).perform()
    assert page.text('#host-name') == 'db-1'
    for x in 1200, 1200, 20:
        origin = wheel_input.ScrollOrigin.from_viewport(x, 300)
        actions.scroll_from_origin(origin, 0, 3000).perform()
    uuid = page.find('#host .uuid')
    actions.click_and_hold(uuid).move_by_offset(-560, 0).release().perform()
    assert page.text('#host-name') == 'db-1' and scrolled(page) == behind
    actions.pause(0.6).move_by_offset(0, -50).click().perform()
    assert page.texts('#host-name') == []


@pytest.fixture
def crowded(write):
    return write(f"""
        hosts:
          - {{name: h, count: 2, cores: 32, cpu_shared_set: 0-31, rack: r1}}
          - {{name: other, cpu_shared_set: 0-7, rack: r10, zone: z}}
        flavors:
          - {{name: tiny, vcpus: 1, memory_mb: 512}}
          - {{name: rare, vcpus: 1}}
        guests:
          - {{name: a, flavor: tiny, host: h-1, count: 60, project: {PROJECT}}}
          - {{name: zebra, flavor: rare, host: h-1}}
    """)


def test_search(page, crowded):
    page.open(crowded)
    uuid = launch.load_cloud(crowded).hosts[1].uuid
    for query, hosts in {
        uuid[:8]: ['h-2'],
        'rack r1': ['h-1', 'h-2'],
        'zone z': ['other'],
        'rare': ['h-1'],
        PROJECT[:8]: ['h-1'],
        PROJECT[4:9]: [],
    }.items():
        page.search(query)
        assert page.texts('.match .name') == hosts, query
    assert 'at least its first 8 characters' in page.text('#matches')

    page.driver.execute_script('document.activeElement.blur()')
    page.press('/', 'zebra', Keys.ENTER)
    assert page.text('#host-name') == 'h-1'
    assert page.text('#host mark') == page.texts('#host .guest')[0] == 'zebra'


def test_unfolded_lists_stay_so_after_the_plan(page, crowded):
    page.open(crowded, '--plan', page.planned(crowded, 'drain', 'h-1')[0])
    page.search('tiny')
    page.show_everything()
    before = len(page.rows('#results')), len(page.rows('#moves'))
    page.choose('stage', 1)
    assert before == (60, 61)
    assert (len(page.rows('#results')), len(page.rows('#moves'))) == before


def test_a_phone_cuts_nothing_off(page, crowded):
    page.open(crowded, '--plan', page.planned(crowded, 'drain', 'h-1')[0])
    page.resize(360)
    page.search('a-1')
    for opened in None, 'h-1':
        if opened:
            page.open_host(opened)
        assert not page.driver.execute_script("""
          return [...document.querySelectorAll('html, dialog, .scroll')]
            .filter((box) => box.scrollWidth > box.clientWidth)
            .map((box) => box.textContent.slice(0, 60));
        """)


def test_the_arrows_follow_the_layout(page):
    page.open(TUTORIAL)
    page.press('/', Keys.TAB)
    for key, host in (
        (Keys.ARROW_DOWN, 'gpu-1'),
        (Keys.ARROW_RIGHT, 'db-3'),
        (Keys.ARROW_RIGHT, 'web-a-2'),
        (Keys.ARROW_UP, 'web-a-1'),
        (Keys.ARROW_UP, 'web-a-1'),
        (Keys.ARROW_LEFT, 'db-2'),
    ):
        assert page.press(key).accessible_name.startswith(f'{host}, ')


def test_findings_and_the_summary_lead_to_their_hosts(page):
    page.open(TUTORIAL)
    for subject, hosts in (
        ('[data-subject=web]', ['web-a-1', 'web-b-1']),
        (':has(pre)', ['web-a-1', 'web-a-2', 'web-a-3']),
    ):
        assert sorted(page.texts(f'.finding{subject} .related a')) == hosts
    page.click(page.find('.attention [href*="host=old-1"]'))
    assert page.text('#host-name') == 'old-1'
    page.press(Keys.ESCAPE)
    page.click(page.find('.attention [href*="q=data/e"]'))
    assert page.texts('.match .name') == ['db-2', 'db-3', 'gpu-2']

    page.click(page.find('summary'))
    page.show_everything()
    loads = [int(row[4][:-1]) for row in page.rows('#hosts-by-load')]
    assert len(loads) == 15 and loads == sorted(loads, reverse=True)
