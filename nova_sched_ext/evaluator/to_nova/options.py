"""A cloud's options in nova's global configuration."""

from collections.abc import Iterator, Mapping
import contextlib
from importlib import metadata
import json
from typing import Any

import nova.conf
from nova.pci import request as pci_request
from nova.scheduler import request_filter
from oslo_config import cfg
from oslo_log import log
import oslo_messaging

from nova_sched_ext import conf
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import nova_release
from nova_sched_ext.cloud.file import location
from nova_sched_ext.evaluator.to_nova import patching
from nova_sched_ext.scheduler import filter_facts

CONF = nova.conf.CONF
LOG = log.getLogger(__name__)

#: The only sections that a cloud file may set. It therefore cannot point the
#: simulator at a real database or service.
SECTIONS = (
    'DEFAULT',
    'cinder',
    'compute',
    'filter_scheduler',
    'metrics',
    conf.GROUP,
    'pci',
    'quota',
    'scheduler',
    'workarounds',
)
#: The sections of which it may set only some options.
_ONLY = {
    'DEFAULT': (
        'allow_resize_to_same_host',
        'default_availability_zone',
        'default_schedule_zone',
    ),
    'cinder': ('cross_az_attach',),
}
_FAKE_BUS = 'fake:/'
_OWN: dict[str, dict[str, object]] = {
    'DEFAULT': {
        'transport_url': _FAKE_BUS,
        # No compute sends heartbeats.
        'service_down_time': 365 * 24 * 3600,
    },
    # Nova picks its SQL dialect by this URL. The engines are made elsewhere.
    'database': {'connection': 'sqlite://', 'sqlite_synchronous': False},
    # A what-if request must not count in a real scheduler's metrics.
    conf.GROUP: {'metrics_dir': ''},
    'notifications': {'notification_format': 'unversioned'},
}


@contextlib.contextmanager
def applied(cloud: model.Cloud) -> Iterator[None]:
    """Make the cloud's options nova's own while the block runs.

    Raises Invalid for a bad option. No file or environment variable is read,
    and any earlier configuration is restored afterwards.
    """
    conf.register_opts(CONF)
    with contextlib.ExitStack() as stack:
        if CONF._namespace is None:
            CONF(
                [],
                default_config_files=[],
                default_config_dirs=[],
                use_env=False,
            )
            # Clear it afterwards, because oslo.config accepts no more command
            # line options once it has parsed.
            stack.callback(CONF.clear)
        # From release 32 nova remembers the aliases that it has parsed.
        aliases = vars(pci_request).get('get_alias_from_config')
        if forget := getattr(aliases, 'cache_clear', None):
            forget()
            stack.callback(forget)
        # This registers transport_url.
        oslo_messaging.TransportURL.parse(CONF, _FAKE_BUS)
        for section, name, value in [*_chosen(cloud), *_each(_OWN)]:
            group = None if section == 'DEFAULT' else section
            before = dict(CONF._get_opt_info(name, group))
            try:
                CONF.set_override(name, value, group)
            except (ValueError, TypeError, AttributeError) as error:
                raise location.Invalid(
                    f'bad value {location.quote(str(value))}: {error}',
                    ('options', section, name),
                ) from None
            if 'override' in before:
                stack.callback(
                    CONF.set_override, name, before['override'], group
                )
            else:
                stack.callback(CONF.clear_override, name, group)
        with patching.replaced(
            request_filter, ALL_REQUEST_FILTERS=_request_filters(cloud)
        ):
            yield


def _request_filters(cloud: model.Cloud) -> list[Any]:
    """Those of the cloud's release. Newer ones need traits that it lacks."""
    release = nova_release.of(index.Index(cloud))
    later = {
        name
        for name, step in filter_facts.STEPS.items()
        if release and step.since > release
    }
    installed = request_filter.ALL_REQUEST_FILTERS
    return [each for each in installed if each.__name__ not in later]


def _each(
    options: Mapping[str, Mapping[str, object]],
) -> Iterator[tuple[str, str, Any]]:
    for section, values in options.items():
        for name, value in values.items():
            if value is not None:
                yield section, name, value


def _chosen(cloud: model.Cloud) -> Iterator[tuple[str, str, object]]:
    other_nova = cloud.nova_version not in (None, metadata.version('nova'))
    for section, name, value in _each(cloud.options):
        if section not in SECTIONS:
            raise location.Invalid(
                f'the simulator takes no options from this section'
                f'{location.suggest(section, SECTIONS)}',
                ('options', section),
            )
        known = _ONLY.get(section) or CONF[section]
        if name in known:
            yield section, name, _as_in_a_file(section, name, value)
        elif other_nova:
            LOG.warning(
                'Ignoring [%s] %s, which this nova lacks.', section, name
            )
        else:
            homes = [s for s in SECTIONS if name in (_ONLY.get(s) or CONF[s])]
            advice = (
                f'; it belongs in {homes[0]}'
                if homes
                else location.suggest(name, known)
            )
            raise location.Invalid(
                f'unknown option{advice}', ('options', section, name)
            )


def _as_in_a_file(section: str, name: str, value: object) -> object:
    """The value as text, so that oslo.config checks it as in nova.conf."""
    if isinstance(value, list | tuple):
        # Nova wants JSON in [pci] alias.
        return [
            json.dumps(i) if isinstance(i, dict) else str(i) for i in value
        ]
    if isinstance(value, dict):
        return value
    repeatable = isinstance(definition(section, name), cfg.MultiOpt)
    return [str(value)] if repeatable else str(value)


def definition(section: str, name: str) -> Any:
    group = None if section == 'DEFAULT' else section
    return CONF._get_opt_info(name, group)['opt']
