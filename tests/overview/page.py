"""Uses the page as a person does, and compares it with the commands' JSON."""

import collections
import urllib.parse

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support import wait

from nova_sched_ext.checks import base
from nova_sched_ext.cmd.page import wording
from nova_sched_ext.cmd.printing import output
from tests import clouds
from tests.overview import browser
from tests.simulator import running

TUTORIAL = running.EXAMPLES / 'tutorial' / 'cloud.yaml'
_SHOWN = """
const shown = [...document.querySelectorAll(arguments[0])]
  .filter((element) => element.checkVisibility());
const text = (element) => element.textContent.trim().replace(/\\s+/g, ' ');
"""
_RESOURCES = {
    'VCPU': 'Shared CPUs',
    'PCPU': 'Dedicated CPUs',
    'MEMORY_MB': 'Memory',
    'DISK_GB': 'Disk',
    'VGPU': 'vGPUs',
}


def _words(value):
    return ' '.join(output.text(value).split())


class Page:
    def __init__(self, driver, folder):
        self.driver = driver
        self.path = folder / 'page.html'

    def open(self, cloud, *options):
        done = clouds.command(
            'overview', self.path, '--snapshot', cloud, *options
        )
        assert done.status == 0, done.err
        browser.open_file(self.driver, self.path)
        return done

    def texts(self, selector):
        """Of the elements that can be seen."""
        script = f'{_SHOWN} return shown.map(text)'
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        (found,) = self.texts(selector)
        return found

    def rows(self, selector):
        script = f'{_SHOWN} return shown.map((r) => [...r.cells].map(text))'
        return self.driver.execute_script(script, f'{selector} tbody tr')

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def find_all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def click(self, element):
        # The driver would scroll it to the top, under the sticky links.
        self.driver.execute_script(
            "arguments[0].scrollIntoView({block: 'center'})", element
        )
        element.click()

    def choose(self, name, value):
        self.click(self.find(f'[name={name}][value="{value}"]'))

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()
        return self.driver.switch_to.active_element

    def figures(self):
        """What the map shows for each host."""
        names, shown = self.texts('.host .name'), self.texts('.host .figure')
        return dict(zip(names, shown, strict=True))

    def open_host(self, name):
        position = self.texts('.host .name').index(name)
        self.click(self.find_all('.host')[position])
        assert self.text('#host-name') == name

    def search(self, query):
        box = self.find('#search')
        self.driver.execute_script("arguments[0].value = ''", box)
        box.send_keys(query)
        self.until(lambda: self.address().get('q') == query)

    def address(self):
        query = self.driver.current_url.partition('#')[2].partition('?')[2]
        return dict(urllib.parse.parse_qsl(query))

    def show_everything(self):
        while buttons := [
            button
            for button in self.find_all('.more:not([hidden]) button')
            if button.is_displayed()
        ]:
            self.click(buttons[0])

    def until(self, condition):
        wait.WebDriverWait(self.driver, 60, 0.05).until(lambda _: condition())

    def resize(self, width, height=700):
        self.driver.execute_cdp_cmd(
            'Emulation.setDeviceMetricsOverride',
            {
                'width': width,
                'height': height,
                'deviceScaleFactor': 1,
                'mobile': False,
            },
        )

    def planned(self, cloud, *goal):
        """The path of a plan's file, and its content."""
        done = clouds.command(
            'plan', *goal, '--snapshot', cloud, '--format=json'
        )
        path = self.path.with_name('plan.json')
        path.write_text(done.out)
        return path, done.json

    def assert_agrees_with_commands(self, cloud):
        def printed(*argv):
            return clouds.command(*argv, '--snapshot', cloud, '--format=json')

        self.show_everything()
        self.assert_findings(printed('audit').json)
        self._assert_rooms(printed('capacity').json['flavors'])
        for unit in ('host', 'rack'):
            self._assert_losses(
                unit, printed('capacity', '--survive', unit).json
            )

    def assert_findings(self, audit):
        shown = self.driver.execute_script("""
          return [...document.querySelectorAll('#finding-list .finding')].map(
            (item) => [
              item.closest('.kind').querySelector('.code').textContent,
              item.closest('.kind').querySelector('h3 .mark').classList[1],
              item.dataset.subject,
              item.querySelector('.message').textContent,
              item.closest('.kind').querySelector('.remedy span').textContent,
            ]);
        """)
        keys = 'code', 'severity', 'subject', 'message', 'remedy'
        # A finding that several checks repeat is shown once.
        assert sorted(map(tuple, shown)) == sorted(
            {
                tuple(output.text(finding[key]) for key in keys)
                for finding in audit['findings']
            }
        )
        counts = collections.Counter(finding[1] for finding in shown)
        words = self.text('[data-card=findings] strong').split()
        assert int(words[1]) == counts['failure']
        assert int(words[3]) == counts['warning']
        assert self.texts('.checks li > span') == list(
            audit['checks'].values()
        )

    def _assert_rooms(self, rooms):
        def limit(room):
            code = room['limited_by']
            if code.isupper():
                return _RESOURCES.get(code, code)
            return f'{wording.meaning(code)} {code}'

        expected = []
        for room in rooms:
            if room['fits'] is None:
                expected.append([_words(room['flavor']), 'not judged', ''])
            else:
                least = 'at least ' if room['hosts_not_judged'] else ''
                fits = f'{least}{room["fits"]:,}'
                why = limit(room)
                if least:
                    why += ' Not judged on '
                    why += base.first_few(room['hosts_not_judged'])
                expected.append([_words(room['flavor']), fits, why])
        shown = [[row[0], row[2], row[3]] for row in self.rows('#capacity')]
        assert shown == expected
        zoned = len(self.texts('.zone')) > 1
        assert self.texts('.zone-room') == [
            _words(f'{zone["zone"]} {zone["fits"]:,} {limit(zone)}')
            for room in rooms
            for zone in room['zones']
            if zoned
        ]

    def _assert_losses(self, unit, answer):
        def stranded(loss):
            count = len(loss['stranded'])
            if not loss['not_judged']:
                return str(count)
            return f'at least {count}' if count else 'not judged'

        losses = answer['losses']
        assert sorted(row[:3] for row in self.rows(f'#losses-{unit}')) == (
            sorted(
                [_words(x['lost']), str(x['guests']), stranded(x)]
                for x in losses
                if not x['survives']
            )
        )
        verdict = '✓ Survived' if answer['survives'] else '? Not judged'
        if any(loss['stranded'] for loss in losses):
            verdict = '✕ Not survived'
        assert self.text(f'[data-card={unit}] strong') == verdict
        stranding = sum(bool(loss['stranded']) for loss in losses)
        if stranding or answer['survives']:
            assert f'{stranding or "None"} of {len(losses)} {unit}' in (
                self.text(f'[data-card={unit}]')
            )
