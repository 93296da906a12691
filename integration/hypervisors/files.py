"""Write a host's folder and its part of nova.conf."""

import pathlib
import shutil
import uuid

from integration import config
from integration import layout
from integration import processes
from integration.hypervisors import hardware

SOURCES = pathlib.Path(__file__).parent
#: Each host sees this folder as /run/hosts.
HOSTS = layout.DATA / 'hosts'
TOOLS = '/run/hosts/tools'


def write_tools() -> None:
    tools = HOSTS / 'tools'
    tools.mkdir(parents=True)
    even, odd = hardware.real_cpus()
    processes.run(
        'gcc',
        *('gcc', '-shared', '-fPIC', SOURCES / 'fold.c'),
        *(f'-DEVEN_CPU={even}', f'-DODD_CPU={odd}', '-o', tools / 'fold.so'),
    )
    for name in ('ssh', 'scp'):
        shutil.copy(SOURCES / 'remote.py', tools / name)
    # Nova knows the other end of a move by its address.
    for host in hardware.HOSTS:
        (HOSTS / hardware.address(host)).symlink_to(host)


def write_host(host: str) -> None:
    for folder in ('dev', 'nova/instances', 'lib', 'log', 'cache', 'run'):
        (HOSTS / host / folder).mkdir(parents=True)
    _write(HOSTS / host / 'etc', _etc(host))
    _write(
        HOSTS / host / 'system', hardware.system_files(hardware.HOSTS[host])
    )
    write_options(host, hardware.HOSTS[host].options)


def write_options(host: str, options: dict[str, dict[str, str]]) -> None:
    """These take the place of the host's own CPU options."""
    address = hardware.address(host)
    sections: dict[str, dict] = {
        'DEFAULT': {
            'host': host,
            'my_ip': address,
            'state_path': '/run/nova',
            'compute_driver': 'libvirt.LibvirtDriver',
            # The guests have no system that could shut down.
            'shutdown_timeout': 1,
        },
        'oslo_concurrency': {'lock_path': '/run/nova/locks'},
        # The default needs sudo and rootwrap.
        'nova_sys_admin': {'helper_command': 'privsep-helper'},
        'libvirt': {
            'virt_type': 'qemu',
            'cpu_mode': 'custom',
            'cpu_models': 'qemu64',
            'live_migration_inbound_addr': address,
            'live_migration_uri': 'qemu+unix:///system'
            '?socket=/run/hosts/%s/run/libvirt-sock',
        },
    }
    for section, values in options.items():
        sections.setdefault(section, {}).update(values)
    config.write_file(host, sections)


def _etc(host: str) -> dict[str, object]:
    address = hardware.address(host)
    return {
        'hosts': '127.0.0.1 localhost\n'
        + '\n'.join(f'{hardware.address(h)} {h}' for h in hardware.HOSTS),
        # Debian's libvirtd looks this user up before it reads qemu.conf.
        'passwd': 'root:x:0:0::/:/bin/sh\n'
        'libvirt-qemu:x:64055:64055::/:/bin/false',
        'group': 'root:x:0:\nlibvirt-qemu:x:64055:',
        'libvirt/libvirtd.conf': f"""\
host_uuid = "{uuid.uuid4()}"
auth_unix_rw = "none"
auth_unix_ro = "none"
unix_sock_rw_perms = "0700"
log_outputs = "3:stderr"
keepalive_interval = -1
""",
        'libvirt/qemu.conf': f"""\
user = "+0"
group = "+0"
security_driver = "none"
dynamic_ownership = 0
remember_owner = 0
namespaces = []
cgroup_controllers = []
migration_address = "{address}"
migration_host = "{address}"
""",
    }


def _write(root: pathlib.Path, files: dict[str, object]) -> None:
    """A value that is a path makes a symbolic link."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pathlib.Path):
            path.symlink_to(content)
        else:
            path.write_text(f'{content}\n')
