"""The manual and the sample file against the code."""

import configparser
import pathlib
import re
import subprocess
import sys
import textwrap

import nova.conf

from nova_sched_ext import filters
from nova_sched_ext import reasons
from nova_sched_ext.cloud import plugin_options

ROOT = pathlib.Path(__file__).parents[2]


def test_every_code_has_one_row():
    page = (ROOT / 'doc/source/codes.rst').read_text()
    for_users, for_operators = (
        re.findall(r'\* - ``([a-z-]+)``', part)
        for part in page.split('What the operator sees')
    )
    codes = [
        value
        for name, value in vars(reasons).items()
        if name.isupper() and isinstance(value, str)
    ]
    assert sorted(for_users) == sorted(reasons.FAULT_SENTENCES)
    assert sorted(for_users + for_operators) == sorted(codes)


def test_documented_nova_conf_is_novas_with_the_plugin_turned_on():
    text = (ROOT / 'doc/source/configuration.rst').read_text()
    block = re.search(r' +\[filter_scheduler\]\n(.+\n)+', text).group()
    parser = configparser.ConfigParser(strict=False)
    parser.read_string(textwrap.dedent(block))
    enabled = parser['filter_scheduler']['enabled_filters'].split(',')
    ours = plugin_options.ADDITIONS['enabled_filters']
    assert enabled == [*nova.conf.CONF.filter_scheduler.enabled_filters, *ours]
    assert set(ours) <= {cls.__name__ for cls in filters.all_filters()}


def test_sample_file_is_current(tmp_path):
    fresh = tmp_path / 'sample'
    subprocess.run(
        [sys.executable, '-m', 'oslo_config.generator']
        + ['--config-file', ROOT / 'etc/config-generator.conf']
        + ['--output-file', fresh],
        check=True,
    )
    sample = ROOT / 'etc/nova-sched-ext.conf.sample'
    assert fresh.read_text().split() == sample.read_text().split()
