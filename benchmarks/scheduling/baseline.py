"""Has nova load the plugin from another checkout, to compare with it."""

import configparser
import importlib
from importlib import metadata
import pathlib
import sys

import nova.conf
from stevedore import extension

from nova_sched_ext import conf


def use(checkout: str, *, cache: bool) -> None:
    """Call it after the cloud is loaded, and before the scheduler starts."""
    # The other checkout registers its own definitions.
    nova.conf.CONF._groups[conf.GROUP]._opts.clear()
    for name in list(sys.modules):
        if name.partition('.')[0] == 'nova_sched_ext':
            del sys.modules[name]
    sys.path.insert(0, checkout)
    setup = configparser.ConfigParser()
    setup.read_string(pathlib.Path(checkout, 'setup.cfg').read_text())
    for group, lines in setup['options.entry_points'].items():
        pairs = (line.split(' = ') for line in lines.strip().splitlines())
        extension.ExtensionManager.ENTRY_POINT_CACHE[group] = [
            metadata.EntryPoint(name, value, group) for name, value in pairs
        ]
    # The override went with this checkout's definition of the option.
    importlib.import_module(conf.__name__).register_opts(nova.conf.CONF)
    nova.conf.CONF.set_override('cache_hosts', cache, conf.GROUP)
