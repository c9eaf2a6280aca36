"""Functions that change a variable, or a tensor that is a variable itself.

For a partitioned variable they give a list, with the new value of each part.
"""

from collections.abc import Callable
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Tensor
from shoal._v1.variables.updatable import Updatable
from shoal._v1.variables.variable import Variable, variable_behind

__all__ = [
    "assign", "assign_add", "assign_sub", "count_up_to", "scatter_add", "scatter_div",
    "scatter_max", "scatter_min", "scatter_mul", "scatter_nd_add", "scatter_nd_sub",
    "scatter_nd_update", "scatter_sub", "scatter_update",
]  # fmt: skip


def _update(op: str, ref: Any, operands: list[Any], name: str | None, **attrs: Any) -> Any:
    if isinstance(ref, Tensor) and ref.dtype is dtypes.resource:
        ref = variable_behind(ref) or ref
    if isinstance(ref, Updatable):
        return ref._update(op, operands, name, **attrs)
    if op == "Assign" and hasattr(ref, "assign"):  # A slice of a variable.
        return ref.assign(*operands, name=name)
    return apply(op, ref, *operands, name=name, **attrs)


def assign(
    ref: Any,
    value: TensorLike,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Any:
    """Sets the variable or a slice of it, and gives its new value."""
    return _update(
        "Assign", ref, [value], name, validate_shape=validate_shape, use_locking=use_locking
    )


def assign_add(
    ref: Any, value: TensorLike, use_locking: bool | None = None, name: str | None = None
) -> Any:
    return _update("AssignAdd", ref, [value], name, use_locking=use_locking)


def assign_sub(
    ref: Any, value: TensorLike, use_locking: bool | None = None, name: str | None = None
) -> Any:
    return _update("AssignSub", ref, [value], name, use_locking=use_locking)


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    if isinstance(ref, Variable) and ref._state.is_resource:
        return apply("ResourceCountUpTo", ref, limit=limit, T=ref.dtype, name=name)
    return apply("CountUpTo", ref, limit=limit, name=name)


def _scatter(op: str) -> Callable[..., Any]:
    def scatter(
        ref: Any,
        indices: TensorLike,
        updates: TensorLike,
        use_locking: bool | None = None,
        name: str | None = None,
    ) -> Any:
        """Changes the variable at `indices`, and gives its new value."""
        return _update(op, ref, [indices, updates], name, use_locking=use_locking)

    return scatter


scatter_update = _scatter("ScatterUpdate")
scatter_add = _scatter("ScatterAdd")
scatter_sub = _scatter("ScatterSub")
scatter_mul = _scatter("ScatterMul")
scatter_div = _scatter("ScatterDiv")
scatter_min = _scatter("ScatterMin")
scatter_max = _scatter("ScatterMax")
scatter_nd_update = _scatter("ScatterNdUpdate")
scatter_nd_add = _scatter("ScatterNdAdd")
scatter_nd_sub = _scatter("ScatterNdSub")
