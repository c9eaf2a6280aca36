"""Derivatives, as more nodes of the graph."""

import enum
from typing import Any

from shoal import _core
from shoal._v1.flow import custom_gradients
from shoal._v1.flow.indexed_slices import (
    IndexedSlices,
    as_gradient_parts,
    from_gradient_parts,
)
from shoal._v1.flow.partitioned_gradients import join_gradients
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import convert
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import sources
from shoal._v1.variables.partitioned import PartitionedVariable, all_parts
from shoal._v1.variables.variable import Variable


class AggregationMethod:
    """Ways to add up the gradients of one tensor. They give the same sum; Shoal uses the first."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


class UnconnectedGradients(enum.Enum):
    """What stands for the gradient of a tensor on which nothing depends."""

    NONE = "none"
    ZERO = "zero"


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, (list, tuple)) else [values]


def _source(x: Any) -> Tensor:
    """The tensor at which the gradients of all uses of `x` meet."""
    return x._state.handle if isinstance(x, Variable) else convert(x, name="x")


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str | None = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
) -> list[Any]:
    """For each of `xs`, the derivative of the sum of `ys`: a Tensor, an IndexedSlices or None.

    `grad_ys` weights each of `ys`. Nothing flows through `stop_gradients` to their inputs. Raises
    LookupError, naming the node, if an op on the way has no gradient.
    """
    fill_with_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    if aggregation_method not in (None, 0, 1, 2):
        raise ValueError(f"{aggregation_method!r} is not an AggregationMethod")
    ys, xs = _as_list(ys), _as_list(xs)
    stops = [] if stop_gradients is None else _as_list(stop_gradients)
    weights = [None] * len(ys) if grad_ys is None else _as_list(grad_ys)
    if len(weights) != len(ys):
        raise ValueError(f"there are {len(ys)} ys, but {len(weights)} grad_ys")
    with name_scope(name, "gradients", ys + xs) as scope:
        outputs = [convert(y, name="y") for y in ys]
        for i, (y, weight) in enumerate(zip(outputs, weights, strict=True)):
            if weight is not None and not isinstance(weight, IndexedSlices):
                weights[i] = convert(weight, name="grad_y", preferred=y.dtype.base_dtype)
        found = _core.gradients(
            outputs,
            [_source(x) for x in all_parts(xs)],
            [as_gradient_parts(weight) for weight in weights],
            [_source(x) for x in all_parts(stops)],
            bool(colocate_gradients_with_ops),
            bool(gate_gradients),
            scope,
            custom_gradients.registered(),
        )
        each = map(from_gradient_parts, found)
        results = [
            join_gradients(x, [next(each) for _ in x])
            if isinstance(x, PartitionedVariable)
            else next(each)
            for x in xs
        ]
        for i, x in enumerate(xs):
            if fill_with_zeros and results[i] is None:
                results[i] = sources.zeros_like(x)
        return results
