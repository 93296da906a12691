"""The recipe for OpenStack-Ansible, rendered as its nova role does."""

import pathlib
import re
import textwrap

import pytest
import yaml

from nova_sched_ext.checks import config

PAGE = pathlib.Path(__file__).parents[2] / 'doc' / 'source' / 'install.rst'


@pytest.mark.parametrize(
    'blazar, line_kept, codes',
    [(False, False, []), (True, True, []), (True, False, ['unknown-filter'])],
)
def test_openstack_ansible(tmp_path, blazar, line_kept, codes):
    section = PAGE.read_text().partition('With OpenStack-Ansible')[2]
    block = re.search(r'code-block:: yaml\n((\n|   .*\n)+)', section)[1]
    if line_kept:
        block = block.replace('# ? ', '? ')
    variables = yaml.safe_load(textwrap.dedent(block))
    overrides = variables['nova_nova_conf_overrides']['filter_scheduler']
    enabled = [
        *variables['nova_scheduler_default_filters'],
        *['BlazarFilter'] * blazar,
        *variables['nova_scheduler_extra_filters'],
    ]
    lines = [
        '[filter_scheduler]',
        *(f'available_filters = {p}' for p in overrides['available_filters']),
        f'enabled_filters = {",".join(enabled)}',
        f'weight_classes = {",".join(overrides["weight_classes"])}',
    ]
    path = tmp_path / 'nova.conf'
    path.write_text('\n'.join(lines))
    assert [found.code for found in config.check_files([path])] == codes
    assert variables['nova_scheduler_host_subset_size'] == 1
