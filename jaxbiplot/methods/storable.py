"""The classes that a saved fit may hold, by the names that they have in its file."""

from typing import Any

CLASSES: dict[str, Any] = {}


def storable[T: type](kind: T) -> T:
    """Marks a dataclass or named tuple. Its name and its fields' are then part of the saved format."""
    CLASSES[kind.__name__] = kind
    return kind
