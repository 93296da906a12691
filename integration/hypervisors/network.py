"""A network namespace with only loopback, for the whole libvirt cloud."""

import ctypes
import os

from integration import layout
from integration import processes

_HOLDER = 'network'
_CLONE_NEWNET = 0x40000000


def create() -> None:
    """The namespace lasts as long as a daemon that does nothing."""
    ready = layout.RUN / 'network-ready'
    processes.start(
        _HOLDER,
        *('unshare', '--net', 'sh', '-c'),
        'ip link set lo up && touch "$0" && exec sleep infinity',
        ready,
    )
    processes.wait_until(_HOLDER, ready.exists)
    enter()


def enter() -> None:
    """Move this thread there, with the threads and children that it starts."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open(f'/proc/{processes.pid(_HOLDER)}/ns/net') as namespace:
        if libc.setns(namespace.fileno(), _CLONE_NEWNET):
            cause = os.strerror(ctypes.get_errno())
            raise layout.Error(f"Cannot enter the cloud's network: {cause}")
