"""Add and remove hosts, power them on and off, and run commands on them.

A host's daemons are ``host-NAME``, which holds its namespaces,
``libvirtd-NAME`` and ``nova-compute-NAME``.
"""

import functools
import shutil
import subprocess

import psutil

from integration import backends
from integration import config
from integration import contents
from integration import layout
from integration import processes
from integration.hypervisors import files
from integration.hypervisors import hardware


def present() -> list[str]:
    return [name for name in hardware.HOSTS if (files.HOSTS / name).exists()]


def use(*names: str) -> None:
    """Give the cloud these hosts and no others, each in a rack of its own."""
    for name in present():
        if name not in names:
            remove(name)
    new = [name for name in names if name not in present()]
    for name in new:
        files.write_host(name)
    power_on(*names)
    if not new:
        return
    admin = contents.connect('admin')
    for name in new:
        processes.wait_until(
            f'nova-compute-{name}',
            functools.partial(contents.has_inventory, admin, name),
        )
    config.manage('nova-manage', 'nova', 'cell_v2', 'discover_hosts')
    for name in new:
        contents.add_aggregate(admin, 'failure_domain', f'rack-{name}', [name])


def remove(name: str) -> None:
    """Nova refuses this while the host has a server."""
    power_off(name)
    compute = contents.connect('admin').compute
    for service in compute.services(host=name):
        compute.delete_service(service)
    for aggregate in compute.aggregates():
        if aggregate.name == f'rack-{name}':
            compute.delete_aggregate(aggregate)
    shutil.rmtree(files.HOSTS / name)


def power_on(*names: str) -> None:
    """Start whatever does not run on these hosts, and wait for nova."""
    running = processes.running()
    for name in names:
        if f'host-{name}' not in running:
            _start_namespaces(name)
        if f'libvirtd-{name}' not in running:
            _start_libvirtd(name)
        if f'nova-compute-{name}' not in running:
            _start_compute(name)
    for name in names:
        processes.wait_until(
            f'nova-compute-{name}',
            functools.partial(backends.consumers, f'compute.{name}'),
        )


def power_off(name: str) -> None:
    """Pull the plug: the host's guests die too."""
    running = processes.running()
    if f'host-{name}' not in running:
        return
    guests = qemus(name).values()
    for daemon in (f'nova-compute-{name}', f'libvirtd-{name}', f'host-{name}'):
        if daemon in running:
            processes.stop(daemon)
    psutil.wait_procs(guests, timeout=60)


def restart_compute(name: str) -> None:
    processes.stop(f'nova-compute-{name}')
    power_on(name)


def qemus(name: str) -> dict[str, psutil.Process]:
    """By server ID. Libvirt is not asked, so it need not run."""
    found = {}
    for process in _init(name).children():
        try:
            words = process.cmdline()
        except psutil.NoSuchProcess:
            continue
        if '-uuid' in words:
            found[words[words.index('-uuid') + 1]] = process
    return found


def run(name: str, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [*_enter(name), *command],
        env=layout.environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def _init(name: str) -> psutil.Process:
    (init,) = psutil.Process(processes.pid(f'host-{name}')).children()
    return init


def _enter(name: str) -> list[str]:
    return [
        *('nsenter', f'--target={_init(name).pid}'),
        *('--mount', '--uts', '--pid', f'--wdns={layout.DATA}'),
    ]


def _start_namespaces(name: str) -> None:
    # As after a real boot, libvirt finds no record of running guests.
    state = files.HOSTS / name / 'run'
    shutil.rmtree(state)
    state.mkdir()
    processes.start(
        f'host-{name}',
        *('unshare', '--mount', '--uts', '--pid', '--mount-proc'),
        *('--kill-child', files.SOURCES / 'init', name, files.HOSTS),
    )
    processes.wait_until(f'host-{name}', (state / 'virtlogd-sock').exists)


def _start_libvirtd(name: str) -> None:
    processes.start(
        f'libvirtd-{name}',
        *_enter(name),
        *('env', f'LD_PRELOAD={files.TOOLS}/fold.so', 'libvirtd'),
    )
    processes.wait_until(
        f'libvirtd-{name}',
        lambda: (
            run(name, 'virsh', '-c', 'qemu:///system', 'list').returncode == 0
        ),
    )


def _start_compute(name: str) -> None:
    processes.start(
        f'nova-compute-{name}',
        *_enter(name),
        'nova-compute',
        f'--config-file={layout.NOVA_CONF}',
        f'--config-file={config.path(name)}',
        PATH=f'{files.TOOLS}:{layout.environment()["PATH"]}',
    )
