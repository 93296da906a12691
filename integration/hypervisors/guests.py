"""The flavors and the image of the libvirt cloud."""

import struct

from integration import contents

#: vCPUs and extra specs, by name.
FLAVORS = {
    'small': (1, {}),
    'medium': (2, {}),
    'pinned': (1, contents.PINNED),
    'emulator': (
        1,
        {**contents.PINNED, 'hw:emulator_threads_policy': 'isolate'},
    ),
    'isolated': contents.FLAVORS['isolated'],
    'siblings': contents.FLAVORS['siblings'],
}
MEMORY_MB = 64
_SECTORS = 2048


def disk() -> bytes:
    """A disk whose boot sector halts, so that a guest costs no CPU."""
    halt = bytes.fromhex('fa f4 eb fd')  # cli; hlt; jmp to the hlt
    # Glance and nova refuse a boot sector without a partition.
    partition = struct.pack(
        '<8B2I', 0x80, 0, 2, 0, 0x83, 0, 3, 0, 1, _SECTORS - 1
    )
    sector = (halt.ljust(446, b'\0') + partition).ljust(510, b'\0')
    return (sector + b'\x55\xaa').ljust(_SECTORS * 512, b'\0')


def populate() -> None:
    admin = contents.connect('admin')
    contents.add_flavors(admin, FLAVORS, MEMORY_MB)
    contents.add_image(admin, contents.IMAGE, disk())
