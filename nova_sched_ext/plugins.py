"""Loading of entry points, ours and other packages'."""

from collections.abc import Iterable
from importlib import metadata
from typing import Any, TypeVar

from stevedore import extension

T = TypeVar('T')


class PluginError(Exception):
    """An entry point is broken, of the wrong type or a duplicate."""


def load_classes(
    namespace: str, base: type[T], reserved: Iterable[type] = ()
) -> list[type[T]]:
    """The subclasses of ``base`` in an entry point group, by name.

    :param reserved: classes whose names no entry point may take.
    """

    def fail(
        manager: Any, entry_point: metadata.EntryPoint, error: BaseException
    ) -> None:
        raise PluginError(
            f'Cannot load {_describe(namespace, entry_point)}: '
            f'{type(error).__name__}: {error}'
        ) from error

    manager: Any = extension.ExtensionManager(
        namespace, on_load_failure_callback=fail
    )
    classes = []
    taken = {c.__name__: f'{c.__module__}.{c.__name__}' for c in reserved}
    for found in sorted(manager, key=lambda found: found.name):
        entry_point, plugin = found.entry_point, found.plugin
        if not (isinstance(plugin, type) and issubclass(plugin, base)):
            raise PluginError(
                f'Cannot use {_describe(namespace, entry_point)}: it is not '
                f'a subclass of {base.__module__}.{base.__name__}'
            )
        # Nova keys filters by class name, and keeps the last one silently.
        for name in {found.name, plugin.__name__}:
            if name in taken:
                raise PluginError(
                    f'Duplicate name {name}: {taken[name]} and '
                    f'{_describe(namespace, entry_point)}'
                )
            taken[name] = _describe(namespace, entry_point)
        classes.append(plugin)
    return classes


def _describe(namespace: str, entry_point: metadata.EntryPoint) -> str:
    return (
        f'entry point "{entry_point.name} = {entry_point.value}" '
        f'of {namespace}'
    )
