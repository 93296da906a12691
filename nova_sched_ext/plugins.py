"""Loading of entry points, ours and other packages'."""

from collections.abc import Iterable, Sequence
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


def paths(namespace: str) -> list[str]:
    """The dotted paths of a group's entry points. It imports none of them."""
    return [
        f'{entry_point.module}.{entry_point.attr}'
        for entry_point in metadata.entry_points(group=namespace)
    ]


def with_weighers(weight_classes: Sequence[str]) -> list[str]:
    """Adds the classes that our ``all_weighers`` stands for, if listed."""
    if 'nova_sched_ext.weights.all_weighers' not in weight_classes:
        return list(weight_classes)
    loaded = paths('nova_sched_ext.weighers')
    return list(dict.fromkeys([*weight_classes, *loaded]))


def _describe(namespace: str, entry_point: metadata.EntryPoint) -> str:
    return (
        f'entry point "{entry_point.name} = {entry_point.value}" '
        f'of {namespace}'
    )
