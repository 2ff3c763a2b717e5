"""The classes that a saved fit may hold, by the names that they have in its file."""

from typing import Any, TypeVar

T = TypeVar("T", bound=type)
CLASSES: dict[str, Any] = {}


def storable(kind: T) -> T:
    """Marks a dataclass or named tuple. Its name and its fields' are then part of the saved format."""
    CLASSES[kind.__name__] = kind
    return kind
