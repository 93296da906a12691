"""Reading nova's objects without a trip to the database."""

from typing import Any


def field(value: Any, *path: str) -> Any:
    """A nova object's field, or a field of that. None if any is unset."""
    for name in path:
        if value is None or name not in value:
            return None
        value = getattr(value, name)
    return value
