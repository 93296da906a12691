"""Mistakes that show when nova loads a cloud's filters and weighers."""

from collections.abc import Iterator
import contextlib

from nova import exception

from nova_sched_ext import plugins
from nova_sched_ext.cloud.file import mistakes


@contextlib.contextmanager
def naming_mistakes() -> Iterator[None]:
    """Raises Invalid if the options name a class that cannot be used."""
    section = 'filter_scheduler'
    try:
        yield
    except exception.SchedulerHostFilterNotFound as error:
        raise mistakes.Invalid(
            f'nova does not know {error.kwargs["filter_name"]}; check the '
            f'spelling and available_filters',
            ('options', section, 'enabled_filters'),
        ) from None
    except (
        ImportError,
        AttributeError,
        ValueError,
        exception.ClassNotFound,
        plugins.PluginError,
    ) as error:
        raise mistakes.Invalid(
            f'the scheduler cannot load its filters and weighers: {error}',
            ('options', section),
        ) from None
