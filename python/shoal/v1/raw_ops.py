"""tf.raw_ops: a function for each of the engine's ops, with the op's own argument names."""

from typing import Any as _Any

from shoal import _core, _face
from shoal._v1.framework import apply as _apply


def __dir__() -> list[str]:
    return _core.op_names()


def __getattr__(name: str) -> _Any:
    if name.startswith("_") or _core.find_op(name) is None:
        raise AttributeError(_face.lacks(f"tf.raw_ops.{name}"))
    return _apply.raw_op(name)
