"""Small helpers for building graphs."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from shoal._v1.flow.branches import cond
from shoal._v1.framework.convert import constant_value, convert_to_tensor, is_tensor
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.tensor import Tensor
from shoal._v1.variables.variable import Variable

_ids = itertools.count(1)


def uid() -> int:
    """A number that no other call gives."""
    return next(_ids)


def get_name_scope() -> str:
    return get_default_graph().get_name_scope()


def in_graph_mode() -> bool:
    return True


def executing_eagerly_outside_functions() -> bool:
    return False


def convert_n_to_tensor(
    values: Iterable[Any], dtype: Any = None, name: str | None = None, preferred_dtype: Any = None
) -> list[Tensor]:
    return [
        convert_to_tensor(value, dtype, name and f"{name}_{i}", preferred_dtype)
        for i, value in enumerate(values)
    ]


def smart_constant_value(pred: Any) -> bool | None:
    """The value of a condition, if that is known while the graph is built."""
    if isinstance(pred, Variable):
        return None
    if is_tensor(pred):
        value = constant_value(pred)
        return None if value is None else bool(value)
    if pred not in (0, 1):
        raise TypeError(f"a condition is a Tensor or a bool, not {pred!r}")
    return bool(pred)


def smart_cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """tf.cond, but that a condition which is known builds only its own branch."""
    if not callable(true_fn) or not callable(false_fn):
        raise TypeError("true_fn and false_fn must be callable")
    if (known := smart_constant_value(pred)) is None:
        return cond(pred, true_fn, false_fn, name=name)
    return true_fn() if known else false_fn()
