"""What ``overview`` costs, and how soon its page can be used.

    python -m benchmarks.overview [--hosts 1000 10000] [--keep FOLDER]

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

# The second frame starts once the first, with the change in it, is painted.
_PAINTED = """
requestAnimationFrame(() => requestAnimationFrame(arguments[0]));
"""
_ACTIONS = {
    'Open a host, s': "document.querySelector('.host').click()",
    'Close it, s': "document.querySelector('.close').click()",
    'Show memory, s': "document.querySelector('[value=memory]').click()",
    'Search, s': "document.getElementById('search').value = '7'; search()",
}


def _cpu_seconds(*arguments: str) -> tuple[float, int]:
    """Of one command in a process of its own, with its peak MiB."""
    command = [sys.executable, '-m', 'nova_sched_ext.cmd.main', *arguments]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 3):
        sys.exit(f'{arguments[0]} failed')
    return used.ru_utime + used.ru_stime, used.ru_maxrss // 1024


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


def measure(hosts: int, folder: str) -> dict[str, object]:
    cloud = os.path.join(folder, f'{hosts}.yaml')
    page = os.path.join(folder, f'{hosts}.html')
    build = ['-Wignore', '-m', 'benchmarks.planning.cloud', str(hosts), cloud]
    subprocess.run([sys.executable, *build], check=True)
    audit, _ = _cpu_seconds('audit', '--snapshot', cloud)
    capacity, _ = _cpu_seconds('capacity', '--snapshot', cloud)
    overview, mib = _cpu_seconds('overview', page, '--snapshot', cloud)
    return {
        'audit, CPU s': round(audit, 1),
        'capacity, CPU s': round(capacity, 1),
        'overview, CPU s': round(overview, 1),
        'overview / (audit + capacity)': round(
            overview / (audit + capacity), 2
        ),
        'overview, MiB': mib,
        'Page, MB': round(os.path.getsize(page) / 1e6, 1),
        **in_browser(page),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--hosts', type=int, nargs='+', default=[1000])
    parser.add_argument('--keep', metavar='FOLDER', help='for the files')
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        columns = [measure(n, args.keep or folder) for n in args.hosts]
    headings = [f'{hosts:,} hosts' for hosts in args.hosts]
    output.print_table(
        ['', *headings],
        ([name, *(column[name] for column in columns)] for name in columns[0]),
        right=headings,
    )


if __name__ == '__main__':
    main()
