"""Whether a method of nova still takes what the hook passes it."""

from collections.abc import Callable
import inspect
from typing import Any


def parameters(method: Callable[..., Any], name: str) -> list[str] | None:
    """The names of a method's parameters, seen through its decorators.

    None if all that can be seen takes anything.
    """
    found = inspect.signature(method).parameters.values()
    if not any(p.kind is p.VAR_POSITIONAL for p in found):
        return [p.name for p in found]
    # oslo.messaging's expected_exceptions does not use functools.wraps.
    for cell in getattr(inspect.unwrap(method), '__closure__', None) or ():
        inner = cell.cell_contents
        if inspect.isfunction(inner) and inner.__name__ == name:
            return parameters(inner, name)
    return None
