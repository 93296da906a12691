"""Wraps a method of nova, if it still takes the arguments that we read."""

from collections.abc import Callable
import functools
import inspect
import types
from typing import Any, NamedTuple

Method = Callable[..., Any]
#: Calls nova's method, with the given arguments replaced.
Proceed = Callable[..., Any]
#: The arguments of a call, by name.
Given = dict[str, Any]

_MARK = '_nova_sched_ext_hook'


class Target(NamedTuple):
    owner: type
    name: str
    #: The parameters that the handler reads. Nova may add any others.
    uses: str
    #: The method's first parameters in known releases. They are assumed if a
    #: decorator hides the real ones.
    usual: str
    handler: Callable[[Proceed, Given], Any]

    def mismatch(self) -> str | None:
        label = f'{self.owner.__name__}.{self.name}'
        method = getattr(self.owner, self.name, None)
        if not callable(method):
            return f'{label} is gone'
        names = self._names(method)
        if missing := [n for n in self.uses.split() if n not in names]:
            return f'{label} takes no {" or ".join(missing)}'
        return None

    def wrap(self) -> None:
        """Wrap the method, unless it is wrapped already."""
        method = getattr(self.owner, self.name)
        if getattr(method, _MARK, None) is not True:
            wrapper = _wrapper(method, self._names(method), self.handler)
            setattr(self.owner, self.name, wrapper)

    def _names(self, method: Method) -> list[str]:
        return parameters(method, self.name) or self.usual.split()


def is_original(method: Any, module: types.ModuleType) -> bool:
    """Whether no other package has patched a method of this module."""
    if getattr(method, _MARK, None) is True:
        method = method.__wrapped__
    return getattr(method, '__globals__', None) is vars(module)


def parameters(method: Method, name: str) -> list[str] | None:
    """The names of a method's parameters, seen through its decorators.

    None if only a wrapper that takes ``*args`` can be found.
    """
    try:
        found = inspect.signature(method).parameters.values()
        if not any(p.kind is p.VAR_POSITIONAL for p in found):
            return [p.name for p in found]
        # oslo.messaging's expected_exceptions does not use functools.wraps.
        for cell in getattr(inspect.unwrap(method), '__closure__', None) or ():
            inner = cell.cell_contents
            if inspect.isfunction(inner) and inner.__name__ == name:
                return parameters(inner, name)
    except (TypeError, ValueError):
        pass
    return None


def _wrapper(
    method: Method, names: list[str], handler: Callable[[Proceed, Given], Any]
) -> Method:
    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        named = dict(zip(names, args, strict=False))

        def proceed(**replaced: Any) -> Any:
            return method(
                *(replaced.get(n, a) for n, a in named.items()),
                *args[len(named) :],
                **{n: replaced.get(n, a) for n, a in kwargs.items()},
            )

        return handler(proceed, {**named, **kwargs})

    setattr(wrapper, _MARK, True)
    return wrapper
