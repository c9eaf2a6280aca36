"""Arguments that TensorFlow has renamed, and that programs spell either way."""

from typing import Any


def either(**spellings: Any) -> Any:
    """The value of the one spelling that was given, or None."""
    given = [name for name, value in spellings.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"Cannot specify both '{given[0]}' and '{given[1]}'")
    return spellings[given[0]] if given else None
