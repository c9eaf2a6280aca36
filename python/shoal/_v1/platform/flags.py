"""Command-line flags: absl's, which here parse themselves on first use."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from absl import flags

_OLD_ARGUMENT_NAMES = {"flag_name": "name", "default_value": "default", "docstring": "help"}


class _ParsedOnFirstUse:
    """absl's FLAGS. Reading a flag first parses sys.argv, leaving unknown arguments alone."""

    def __getattr__(self, name: str) -> Any:
        if name == "__flags":  # How old programs list them.
            return flags.FLAGS._flags()
        if name in flags.FLAGS and not flags.FLAGS.is_parsed():
            self._parse_flags()
        return getattr(flags.FLAGS, name)

    def _parse_flags(self) -> list[str]:
        """Gives the arguments that are not flags of ours."""
        return list(flags.FLAGS(sys.argv, known_only=True)[1:])

    def flag_values_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self}

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(flags.FLAGS, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(flags.FLAGS, name)

    def __getitem__(self, name: str) -> Any:
        return flags.FLAGS[name]

    def __setitem__(self, name: str, flag: Any) -> None:
        flags.FLAGS[name] = flag

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return flags.FLAGS(*args, **kwargs)

    def __contains__(self, name: str) -> bool:
        return name in flags.FLAGS

    def __iter__(self) -> Iterator[str]:
        return iter(flags.FLAGS)

    def __len__(self) -> int:
        return len(flags.FLAGS)

    def __dir__(self) -> list[str]:
        return dir(flags.FLAGS)

    def __str__(self) -> str:
        return str(flags.FLAGS)


FLAGS = _ParsedOnFirstUse()


def _with_old_names(define: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(define)
    def define_flag(*args: Any, **kwargs: Any) -> Any:
        return define(*args, **{_OLD_ARGUMENT_NAMES.get(k, k): v for k, v in kwargs.items()})

    return define_flag


# Makes --help list a flag under the module that defined it, and not under this one.
flags.disclaim_key_flags()

DEFINE_string = _with_old_names(flags.DEFINE_string)
DEFINE_integer = _with_old_names(flags.DEFINE_integer)
DEFINE_float = _with_old_names(flags.DEFINE_float)
DEFINE_bool = DEFINE_boolean = _with_old_names(flags.DEFINE_boolean)
