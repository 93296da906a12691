"""Each verdict, beside what oslo.config and nova really do with the file."""

import contextlib
from importlib import metadata
import json
import random
import types
from unittest import mock

import jsonschema
from keystoneauth1 import loading
from nova import exception
import nova.conf
from nova.conf import opts
from nova.pci import request
from nova.pci import whitelist
from nova.scheduler import filters
from nova.scheduler import host_manager
from nova.scheduler import weights
from nova.virt import hardware
from nova.virt.libvirt import driver
from oslo_config import cfg
import pytest

from nova_sched_ext import conf
from nova_sched_ext.checks import config
from nova_sched_ext.checks.config import classes
from nova_sched_ext.checks.config import options
from nova_sched_ext.cloud import cpu_sets
from nova_sched_ext.scheduler.hook import wrappers
from tests.checks.config import cases

NOVA_OPTIONS = {
    (getattr(group, 'name', group), option.dest): option
    for group, group_options in opts.list_opts()
    for option in group_options
}
TYPES = {options.KEYS[n]: o.type for n, o in options.SCHEDULING.items()}
#: Some of those that are judged by the installed nova's own types.
OTHERS = (
    ('DEFAULT', 'reserved_host_memory_mb'),
    ('libvirt', 'cpu_mode'),
    ('pci', 'alias'),
    ('pci', 'device_spec'),
    ('pci', 'report_in_placement'),
)


def start_nova(*paths):
    """Run the start-up steps that read these options. Returns the values."""
    parsed = cfg.ConfigOpts()
    conf.register_opts(parsed)
    for key in (*TYPES, *OTHERS):
        if key in NOVA_OPTIONS:
            group = None if key[0] == 'DEFAULT' else key[0]
            parsed.register_opt(NOVA_OPTIONS[key], group)
    parsed([], default_config_files=paths, default_config_dirs=[])
    values = {
        (section, name): (
            parsed[name] if section == 'DEFAULT' else parsed[section][name]
        )
        for section, name in (*TYPES, *OTHERS)
        if section == conf.GROUP or (section, name) in NOVA_OPTIONS
    }
    nova.conf.devices.register_dynamic_opts(parsed)
    values['mdev'] = [
        dict(parsed[f'mdev_{name}'])
        for name in values['devices', 'enabled_mdev_types']
    ]
    with (
        mock.patch.object(hardware, 'CONF', parsed),
        mock.patch.object(driver, 'CONF', parsed),
        mock.patch.object(wrappers, 'install'),
    ):
        hardware.numa_get_reserved_huge_pages()
        whitelist.Whitelist(parsed.pci.device_spec)
        for alias in parsed.pci.alias:
            jsonschema.validate(json.loads(alias), request._ALIAS_SCHEMA)
        driver.LibvirtDriver._check_cpu_set_configuration(None)
        available = filters.HostFilterHandler().get_matching_classes(
            values[options.KEYS['available_filters']]
        )
        manager = types.SimpleNamespace(
            filter_cls_map={cls.__name__: cls for cls in available},
            filter_obj_map={},
        )
        host_manager.HostManager._choose_host_filters(
            manager, values[options.KEYS['enabled_filters']]
        )
        weights.HostWeightHandler().get_matching_classes(
            values[options.KEYS['weight_classes']]
        )
    return values


def verdict(*paths):
    return [(f.code, f.severity, f.line) for f in config.check_files(paths)]


@pytest.mark.parametrize('text', cases.FINE, ids=range(len(cases.FINE)))
def test_fine_for_nova_is_fine(tmp_path, text):
    path = cases.write(tmp_path, text)
    start_nova(path)
    assert verdict(path) == []


@pytest.mark.parametrize(('text', 'code', 'line'), cases.WARNINGS)
def test_nova_starts_despite_a_warning(tmp_path, text, code, line):
    path = cases.write(tmp_path, text)
    values = start_nova(path)
    assert verdict(path) == [(code, 'warning', line)]
    if code.endswith(('-option', '-section', '-case', '-line')):
        lines = text.split('\n')
        del lines[line - 1]
        without = cases.write(tmp_path, '\n'.join(lines), 'without.conf')
        assert start_nova(without) == values


@pytest.mark.parametrize(
    ('text', 'code', 'line'), cases.FAILURES, ids=lambda v: ascii(v)[-30:]
)
def test_nova_refuses_a_failure(tmp_path, text, code, line):
    path = cases.write(tmp_path, text)
    refusals = cfg.Error, exception.NovaException, ImportError, ValueError
    with pytest.raises((*refusals, jsonschema.ValidationError)):
        start_nova(path)
    assert verdict(path) == [(code, 'failure', line)]


@pytest.mark.parametrize(
    'text',
    [
        cases.SETS + cases.FS + 'max_io_ops_per_host = 4',
        cases.SETS + cases.ENABLED + 'ComputeFilter',
        cases.SETS + cases.PLUGIN + 'SMTPolicyFilter',
        cases.FS + 'weight_classes = nova.scheduler.weights.ram.RAMWeigher',
        cases.FS + f'weight_classes = {cases.OUR_WEIGHERS}',
        cases.PLUGIN + 'OvercommitFilter',
        cases.PLUGIN + 'SMTPolicyFilter\nweight_classes = '
        'nova.scheduler.weights.affinity.ServerGroupSoftAffinityWeigher,'
        'nova.scheduler.weights.affinity.ServerGroupSoftAntiAffinityWeigher',
    ],
    ids=range(7),
)
def test_following_the_remedy_for_a_list_only_adds_to_it(tmp_path, text):
    def classes_of(path):
        values = start_nova(path)
        weighers = weights.HostWeightHandler().get_matching_classes(
            values['filter_scheduler', 'weight_classes']
        )
        names = [cls.__name__ for cls in weighers]
        return names + values['filter_scheduler', 'enabled_filters']

    before = cases.write(tmp_path, text, 'before.conf')
    (finding,) = config.check_files([before])
    verb, *words = finding.remedy.split()
    # Each text ends with the list that the remedy adds to.
    text += f',{words[0]}' if verb == 'Add' else f'\n{" ".join(words[:3])}'
    after = cases.write(tmp_path, text)
    assert verdict(after) == []
    loaded = classes_of(after)
    assert set(classes_of(before)) < set(loaded)
    assert len(set(loaded)) == len(loaded)


def test_later_files_override_but_available_filters_add_up(tmp_path):
    first = cases.write(
        tmp_path, cases.ENABLED + 'RetryFilter\n' + cases.NOVA, 'a.conf'
    )
    second = cases.write(
        tmp_path,
        cases.ENABLED + 'ComputeFilter,SMTPolicyFilter\n' + cases.OURS,
        'b.conf',
    )
    start_nova(first, second)
    assert verdict(first, second) == []
    with pytest.raises(exception.SchedulerHostFilterNotFound):
        start_nova(second, first)
    (finding,) = config.check_files([second, first])
    assert (finding.code, finding.file) == ('unknown-filter', first)


def test_variable_of_ones_own_is_not_passed_as_fine(tmp_path):
    path = cases.write(tmp_path, cases.DEDICATED + '$pins\n[DEFAULT]\npins=4')
    with pytest.raises(cfg.NoSuchOptError):
        start_nova(path)
    assert verdict(path) == [('unresolved-reference', 'warning', 2)]


def test_cpu_sets_are_read_as_nova_reads_them():
    rng = random.Random(0)
    for _ in range(5000):
        text = ''.join(rng.choices('0123--,,^^ +_\n', k=rng.randint(1, 5)))
        try:
            expected = hardware.parse_cpu_spec(text)
        except exception.Invalid:
            expected = set()
        try:
            found = cpu_sets.parse(text)
        except ValueError:
            found = set()
        assert found == expected, repr(text)


def test_class_lists_are_novas():
    def paths(found):
        return {f'{c.__module__.split(".")[-1]}.{c.__name__}' for c in found}

    assert paths(filters.all_filters()) == set(classes.NOVA_FILTERS)
    assert paths(weights.all_weighers()) == set(classes.NOVA_WEIGHERS)
    assert not classes.filters().nova & set(classes.REMOVED_FILTERS)
    default = NOVA_OPTIONS[options.KEYS['enabled_filters']].default
    assert tuple(default) == classes.DEFAULT_FILTERS


def test_option_list_is_novas():
    listed = *options._NOVA.values(), conf.OPTIONS, options.COMPUTE
    assert len(options.ALL) == sum(map(len, listed)), 'Two share a name.'
    for key, option in NOVA_OPTIONS.items():
        if key[0] in ('scheduler', 'filter_scheduler') or key in TYPES:
            assert (key in options.REPEATABLE) == option.multi
            kind = TYPES[key]
            assert isinstance(option.type, type(kind)), key
            assert vars(kind).get('min') == vars(option.type).get('min'), key
    ours = {key for key in TYPES if key[0] == conf.GROUP}
    assert set(TYPES) - ours <= set(NOVA_OPTIONS)


def library_options():
    """Those that nova's libraries read from its file, old names included."""
    listed = [
        pair
        for entry in metadata.entry_points(group='oslo.config.opts')
        if entry.name.startswith(('oslo.', 'os_', 'keystonem', 'castellan'))
        for pair in entry.load()()
    ]
    listed += [
        (section, loading.get_auth_plugin_conf_options(name))
        for name in loading.get_available_plugin_names()
        for section in ('cinder', 'neutron', 'placement', 'service_user')
    ]
    for group, group_options in listed:
        section = getattr(group, 'name', group) or 'DEFAULT'
        for option in group_options:
            yield section, option.dest
            for old in option.deprecated_opts:
                name = (old.name or option.dest).replace('-', '_')
                yield old.group or section, name


def valid_value(key):
    if key in (*options.PCI_ALIAS, *options.PCI_SPEC):
        return '{"name": "a", "vendor_id": "8086", "product_id": "1520"}'
    option = NOVA_OPTIONS.get(key)
    if option is None or option.multi:
        return '1'
    if option.default is None:
        choices = getattr(option.type, 'choices', None) or ()
        tried = (
            *map(str, filter(None, choices)),
            '1',
            '1024',
            'a:b',
            'https://a',
            'telnet://a',
            'a',
        )
    elif isinstance(option.default, dict):
        tried = ('a:b',)
    elif isinstance(option.default, list):
        tried = (','.join(map(str, option.default)),)
    else:
        tried = (' '.join(str(option.default).split()),)
    for text in tried:
        with contextlib.suppress(ValueError):
            if '$' not in text:
                option.type(text)
            return text
    raise AssertionError(key)


def test_no_real_option_is_taken_for_a_mistake(tmp_path):
    keys = {
        *NOVA_OPTIONS,
        *(('DEFAULT', name) for name in nova.conf.CONF._opts),
        *(
            (section, name)
            for section, group in nova.conf.CONF._groups.items()
            for name in group._opts
            # Other tests leave the sections of their mdev types registered.
            if not section.startswith('mdev_')
        ),
        *library_options(),
    }
    text = ''.join(
        f'[{section}]\n{name} = {valid_value((section, name))}\n'
        for section, name in keys
        - {*options.KEYS.values(), *options.DEPRECATED}
    )
    assert len(keys) > 500
    assert config.check_files([cases.write(tmp_path, text)]) == []
