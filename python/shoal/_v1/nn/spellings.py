"""Arguments that have gone by two names."""

from typing import Any


def either(default: Any = None, **spellings: Any) -> Any:
    """The one of `spellings` that is not None."""
    given = [name for name, value in spellings.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"Cannot specify both '{given[0]}' and '{given[1]}'")
    return spellings[given[0]] if given else default
