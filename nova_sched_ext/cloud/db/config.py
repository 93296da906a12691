"""nova.conf: loading it, and the part of it that a cloud keeps."""

from collections.abc import Callable, Iterable, Sequence
import dataclasses
import functools
import glob
import logging
import os

from nova import config as nova_config
import nova.conf
from nova.db.api import api as api_db
from oslo_config import cfg
import oslo_messaging

from nova_sched_ext import conf
from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import redact

CONF = nova.conf.CONF

#: Finds the mistakes in files that are merged in this order.
CheckFiles = Callable[[Sequence[str]], Iterable[model.ConfigProblem]]

# The tools read the files that this program reads by default.
_PROGRAM = 'nova-scheduler'
_HTTP_TIMEOUT_SECONDS = 60
_WHOLE_SECTIONS = ('scheduler', 'filter_scheduler', 'metrics', conf.GROUP)
# While this option is unset it follows nova's multipliers, so its default
# must not be saved as if the operator had set it.
_FOLLOWS_NOVA = 'load_spread_weight_multiplier'
_SINGLE_OPTIONS = {
    'DEFAULT': (
        'allow_resize_to_same_host',
        'default_availability_zone',
        'default_schedule_zone',
    ),
    'cinder': ('cross_az_attach',),
    'compute': ('packing_host_numa_cells_allocation_strategy',),
    'pci': ('alias',),
    'quota': ('count_usage_from_placement', 'driver'),
    'workarounds': (
        'disable_fallback_pcpu_query',
        'disable_group_policy_check_upcall',
        'skip_hypervisor_version_check_on_lm',
        'unified_limits_count_pcpu_as_vcpu',
    ),
}


def configure(
    config_files: Sequence[str],
    config_dirs: Sequence[str],
    check_files: CheckFiles,
) -> None:
    """Load nova's configuration. Call it before reading.

    :raises errors.Error: if nova could not start with these files.
    """
    _load(tuple(config_files), tuple(config_dirs), check_files)


# Nova's database engine cannot be configured again once it has been used.
@functools.cache
def _load(
    config_files: Sequence[str],
    config_dirs: Sequence[str],
    check_files: CheckFiles,
) -> None:
    # What goes wrong is reported as a gap. Logs would only repeat it.
    logging.getLogger().addHandler(logging.NullHandler())
    defaults = cfg.find_config_files('nova', _PROGRAM)
    if not (config_files or config_dirs or defaults):
        raise errors.Error(
            'Found no nova.conf in ~/.nova, ~, /etc/nova or /etc. Run this '
            'on a controller, or give --config-file.'
        )
    argv = [
        _PROGRAM,
        *(f'--config-file={path}' for path in config_files),
        *(f'--config-dir={path}' for path in config_dirs),
    ]
    try:
        nova_config.parse_args(
            argv, defaults, configure_db=False, init_rpc=False
        )
        _configure_clients()
    except (cfg.Error, OSError, ValueError, SystemExit) as error:
        paths = _paths(config_files or defaults, config_dirs)
        raise errors.Error(_why_unusable(paths, error, check_files)) from None
    if not CONF.api_database.connection:
        raise errors.Error(
            '[api_database] connection is not set in '
            f"{', '.join(_loaded_paths())}. Give a controller's nova.conf. "
            'Nova ignores an option whose name is not in lower case.'
        )


def _configure_clients() -> None:
    # This registers transport_url, which cell mappings may refer to.
    oslo_messaging.TransportURL.parse(CONF, 'none:/')
    # Nova may retry a database that is down for ever, but a command must end.
    for section in ('database', 'api_database'):
        CONF.set_override('max_retries', 0, section)
    for section in ('placement', 'cyborg'):
        CONF.set_default('timeout', _HTTP_TIMEOUT_SECONDS, section)
    api_db.configure(CONF)


def _why_unusable(
    paths: Sequence[str], error: BaseException, check_files: CheckFiles
) -> str:
    # oslo.config's own text quotes the line, which may hold a password.
    causes = [
        f'{found.location}: {found.message} {found.remedy}'
        for found in check_files(paths)
        if found.severity == 'failure'
    ]
    if isinstance(error, cfg.ConfigDirNotFoundError):
        causes.append(str(error))
    fallback = f'{type(error).__name__} in {", ".join(paths)}'
    return 'Cannot load the configuration: ' + ('\n'.join(causes) or fallback)


def _paths(files: Sequence[str], directories: Sequence[str]) -> list[str]:
    paths = [os.path.expanduser(path) for path in files]
    for directory in directories:
        pattern = os.path.join(
            glob.escape(os.path.expanduser(directory)), '*.conf'
        )
        paths.extend(sorted(glob.glob(pattern)))
    return paths


def _loaded_paths() -> list[str]:
    return _paths(CONF.config_file or (), CONF.config_dirs)


def target() -> str:
    """The cloud whose Placement nova.conf leads to."""
    files, region = ', '.join(_loaded_paths()), CONF.placement.region_name
    return f'the cloud of {files}' + (f', region {region}' if region else '')


def problems(check_files: CheckFiles) -> tuple[model.ConfigProblem, ...]:
    return tuple(
        dataclasses.replace(
            found,
            message=redact.text(found.message),
            remedy=redact.text(found.remedy),
        )
        for found in check_files(_loaded_paths())
    )


def options() -> dict[str, dict[str, object]]:
    """The values in force of the options that bear on scheduling."""
    conf.register_opts(CONF)
    names = {
        **{section: tuple(CONF[section]) for section in _WHOLE_SECTIONS},
        **_SINGLE_OPTIONS,
    }
    kept: dict[str, dict[str, object]] = {}
    for section, in_section in names.items():
        group = CONF if section == 'DEFAULT' else CONF[section]
        for name in sorted(in_section):
            try:
                value = group[name]
            except cfg.Error:
                # The bad value is reported by ``problems``.
                continue
            if value is not None:
                kept.setdefault(section, {})[name] = value
    if not conf.is_set(CONF, _FOLLOWS_NOVA):
        kept[conf.GROUP].pop(_FOLLOWS_NOVA, None)
    # A path on the controller, which bears on no placement.
    kept[conf.GROUP].pop('metrics_dir', None)
    return kept
