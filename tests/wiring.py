"""Turn the plugin on in a nova test case, as nova.conf would."""

import pathlib

import nova.conf

from nova_sched_ext import conf

RULE_FILTERS = [
    'CPUAccountingFilter',
    'SMTPolicyFilter',
    'ProviderOwnerFilter',
    'OvercommitFilter',
    'SpreadConstraintFilter',
]


def enable(case, filters, options):
    conf.register_opts(nova.conf.CONF)
    case.flags(group=conf.GROUP, **options)
    additions = {
        'enabled_filters': filters,
        'available_filters': ['nova_sched_ext.filters.all_filters'],
        'weight_classes': ['nova_sched_ext.weights.all_weighers'],
    }
    for name, added in additions.items():
        nova.conf.CONF.clear_override(name, 'filter_scheduler')
        value = [*nova.conf.CONF.filter_scheduler[name], *added]
        case.flags(group='filter_scheduler', **{name: value})


def install_entry_point(folder, group, name, value):
    """As another package would. The folder must be on ``sys.path``."""
    info = pathlib.Path(folder, 'theirs-1.dist-info')
    info.mkdir()
    (info / 'METADATA').write_text('Name: theirs\nVersion: 1\n')
    (info / 'entry_points.txt').write_text(f'[{group}]\n{name} = {value}\n')


class HookOff:
    """Mix in to run a class of tests again without the hook."""

    OPTIONS = {'placement_hook': False}
