"""How the parts of a cloud file are named, and found by name."""

from collections.abc import Collection, Iterable
from typing import Any, Generic, TypeVar
import uuid

from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import scalars

T = TypeVar('T')

_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_URL, 'nova-sched-ext:cloud-file')


def uuid_of(kind: str, name: str) -> str:
    """A UUID that is the same on every run, so that results repeat."""
    return str(uuid.uuid5(_NAMESPACE, f'{kind}:{name}'))


def numbered(stem: str, count: int | None, first: int = 1) -> list[str]:
    """``gpu-1``, ``gpu-2``...; without a count, the stem alone."""
    if count is None:
        return [stem]
    return [f'{stem}-{number}' for number in range(first, first + count)]


class Index(Generic[T]):
    """Things of one kind, by name or by ID. Names need not be unique."""

    def __init__(
        self, kind: str, things: Iterable[tuple[Any, ...]] = ()
    ) -> None:
        """:param things: the arguments of ``add`` for each thing."""
        self._kind = kind
        self._things: dict[str, list[T]] = {}
        for thing, *keys in things:
            self.add(thing, *keys)

    def __contains__(self, name: str) -> bool:
        return name in self._things

    def add(self, thing: T, *keys: str | None) -> None:
        for key in {scalars.tidy(key) for key in keys if key}:
            self._things.setdefault(key, []).append(thing)

    def define(self, name: str, things: Iterable[T]) -> None:
        """Add a name that must be new."""
        if name in self._things:
            raise location.Invalid(
                f'the name {location.quote(name)} already stands for another '
                f'{self._kind}',
                ('name',),
            )
        self._things[name] = list(things)

    def all(self, name: str, *where: str | int) -> list[T]:
        found = self._things.get(scalars.tidy(name))
        if found is None:
            raise location.Invalid(
                f'there is no {self._kind} {location.quote(name)}'
                f'{location.suggest(name, self._things)}',
                where,
            )
        return found

    def one(self, name: str, *where: str | int) -> T:
        first, *others = self.all(name, *where)
        if others:
            raise location.Invalid(
                f'{len(others) + 1} {self._kind}s are named '
                f'{location.quote(name)}; give the ID',
                where,
            )
        return first


def choose(kind: str, name: str, known: Collection[str], *where: str) -> str:
    """The name as ``known`` spells it. Raises Invalid if it is not there."""
    if name in known:
        return name
    return Index[str](kind, ((n, n) for n in sorted({*known}))).one(
        name, *where
    )
