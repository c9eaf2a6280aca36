"""The modules gen_*_ops: each op as a function with a name in snake case."""

import functools
from collections.abc import Callable
from typing import Any

from shoal import _core
from shoal._v1.framework.apply import raw_op


@functools.cache
def _ops_by_letters() -> dict[str, str]:
    return {op.lower(): op for op in _core.op_names() if not op.startswith("_")}


def _parameters_after_inputs(schema: _core.OpSchema) -> list[str]:
    """The attrs that the inputs do not decide, those without a default first, and the name."""
    decided = {attr for arg in schema.inputs for attr in (arg.type_attr, arg.count_attr)}
    free = [attr for attr in schema.attrs if attr.name not in decided]
    return [attr.name for attr in sorted(free, key=lambda a: a.default is not None)] + ["name"]


def __getattr__(name: str) -> Callable[..., Any]:
    op = _ops_by_letters().get(name.replace("_", "")) if not name.startswith("__") else None
    if op is None or (schema := _core.find_op(op)) is None:
        raise AttributeError(name)
    count, others = len(schema.inputs), _parameters_after_inputs(schema)

    def function(*args: Any, **kwargs: Any) -> Any:
        if len(args) > count + len(others):
            raise TypeError(f"{name} takes at most {count + len(others)} arguments")
        return raw_op(op)(*args[:count], **dict(zip(others, args[count:], strict=False)), **kwargs)

    function.__name__ = function.__qualname__ = name
    return function
