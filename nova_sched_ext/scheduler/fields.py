"""Reading nova's objects without a trip to the database."""

from typing import Any


def field(nova_object: Any, name: str) -> Any:
    """A field of a nova object, or None if unset. Never lazy-loads."""
    return getattr(nova_object, name) if name in nova_object else None
