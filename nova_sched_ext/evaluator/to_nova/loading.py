"""Loads a cloud's filters and weighers, and names the mistakes that show."""

from collections.abc import Iterator
import contextlib

from nova import exception
from nova.scheduler import filters as nova_filters

from nova_sched_ext import filters
from nova_sched_ext import plugins
from nova_sched_ext.cloud.file import location
from nova_sched_ext.model import Depends
from nova_sched_ext.scheduler import filter_facts

#: The evaluator knows exactly what these rules read, and relies on that to
#: reuse their verdicts.
_MODELLED_RULES = (
    'CPUAccountingFilter',
    'OvercommitFilter',
    'ProviderOwnerFilter',
    'SMTPolicyFilter',
    'SpreadConstraintFilter',
)


def is_foreign(cls: type) -> bool:
    """Whether all that is known of a class is what it declares.

    That holds for another package's class, and for a new rule of our own.
    """
    if cls.__module__.partition('.')[0] not in ('nova', 'nova_sched_ext'):
        return True
    rule = getattr(cls, 'rule', None)
    return rule is not None and rule.filter_name not in _MODELLED_RULES


@contextlib.contextmanager
def naming_mistakes() -> Iterator[None]:
    """Raises Invalid if the options name a class that cannot be used."""
    section = 'filter_scheduler'
    try:
        yield
    except exception.SchedulerHostFilterNotFound as error:
        raise location.Invalid(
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
        raise location.Invalid(
            f'the scheduler cannot load its filters and weighers: {error}',
            ('options', section),
        ) from None


def flavor_filters(path: str) -> list[type]:
    """The filters that read the flavor, and nothing else but the image.

    :param path: an entry of ``available_filters``. If it cannot be loaded
        here, there are none.
    """
    classes: list[type] = []
    with contextlib.suppress(location.Invalid), naming_mistakes():
        # Calling our all_filters would also install the hook.
        if path == f'{filters.__name__}.{filters.all_filters.__name__}':
            classes = plugins.load_classes(
                filters.NAMESPACE, nova_filters.BaseHostFilter
            )
        else:
            handler = nova_filters.HostFilterHandler()
            classes = handler.get_matching_classes([path])
    return [
        cls
        for cls in classes
        if filter_facts.depends_on(cls) & ~Depends.IMAGE == Depends.FLAVOR
    ]
