"""What ``overview`` costs, and how soon its page can be used.

    python -m benchmarks.overview [--hosts 1000 10000] [--page-only]

The cloud is that of ``benchmarks.planning``. It needs Chromium.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from nova_sched_ext.cmd.printing import output
from tests.overview import browser

#: The page shows the figures of all of these.
_COMMANDS = (
    'audit',
    'capacity',
    'capacity --survive host',
    'capacity --survive rack',
)
# The second frame starts once the first, with the change in it, is painted.
_PAINTED = """
requestAnimationFrame(() => requestAnimationFrame(arguments[0]));
"""
_ACTIONS = {
    'Open a host, s': "document.querySelector('.host').click()",
    'Close it, s': "document.querySelector('.close').click()",
    'Show memory, s': "document.querySelector('[value=memory]').click()",
    'Search, s': "go({q: '7'})",
}


def _run(*arguments: str) -> tuple[float, float, int]:
    """Seconds on the clock, CPU seconds, and the largest process's MiB."""
    command = [sys.executable, '-m', 'nova_sched_ext.cmd.main', *arguments]
    started = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 3):
        sys.exit(f'{arguments[0]} failed')
    return (
        round(time.monotonic() - started, 1),
        round(used.ru_utime + used.ru_stime, 1),
        used.ru_maxrss // 1024,
    )


def in_browser(page: str) -> dict[str, object]:
    """Seconds on the clock until each result is painted."""
    found: dict[str, object] = {}
    with browser.started() as driver:
        started = time.monotonic()
        browser.open_file(driver, page)
        driver.execute_async_script(_PAINTED)
        found['Open the page, s'] = round(time.monotonic() - started, 2)
        for name, script in _ACTIONS.items():
            started = time.monotonic()
            driver.execute_async_script(f'{script}; {_PAINTED}')
            found[name] = round(time.monotonic() - started, 2)
        if errors := driver.get_log('browser'):
            sys.exit(f'The page logged {errors}')
    return found


def measure(hosts: int, folder: str, page_only: bool) -> dict[str, object]:
    cloud = os.path.join(folder, f'{hosts}.yaml')
    page = os.path.join(folder, f'{hosts}.html')
    build = ['-Wignore', '-m', 'benchmarks.planning.cloud', str(hosts), cloud]
    subprocess.run([sys.executable, *build], check=True)
    costs = {
        name: _run(*name.split(), '--snapshot', cloud)
        for name in (() if page_only else _COMMANDS)
    }
    costs['overview'] = _run('overview', page, '--snapshot', cloud)
    return {
        **{
            name: f'{clock} s, {cpu} CPU s, {mib} MiB'
            for name, (clock, cpu, mib) in costs.items()
        },
        'Page, MB': round(os.path.getsize(page) / 1e6, 1),
        **in_browser(page),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--hosts', type=int, nargs='+', default=[1000])
    parser.add_argument('--keep', metavar='FOLDER', help='for the files')
    parser.add_argument(
        '--page-only', action='store_true', help='run no other command'
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        columns = [
            measure(n, args.keep or folder, args.page_only) for n in args.hosts
        ]
    headings = [f'{hosts:,} hosts' for hosts in args.hosts]
    output.print_table(
        ['', *headings],
        ([name, *(column[name] for column in columns)] for name in columns[0]),
        right=headings,
    )


if __name__ == '__main__':
    main()
