"""Checks on a head's logits, of shape [..., dimension], and on the labels and weights for them.

What static shapes settle raises ValueError. The rest fails the step with InvalidArgumentError.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from shoal._v1.feature_column.cache import LazyBuilder
from shoal._v1.feature_column.numeric import NumericColumn, numeric_column
from shoal._v1.framework import dtypes
from shoal._v1.framework.context import control_dependencies
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.sparse import SparseTensor, convert_to_tensor_or_sparse_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.weights import match_rank
from shoal._v1.ops import arrays, checks, elementwise, reductions

Features = Mapping[str, Any]
WeightColumn = str | NumericColumn | None


def _checked(x: Tensor, holds: Tensor, complaint: list[Any]) -> Tensor:
    with control_dependencies([checks.Assert(holds, complaint)]):
        return arrays.identity(x)


def within(labels: Tensor, most: int, complaint: str) -> Tensor:
    """The labels, which must be from 0 to `most`."""
    return _checked(labels, reductions.reduce_all((labels >= 0) & (labels <= most)), [complaint])


def checked_logits(given: TensorLike, dimension: int) -> Tensor:
    logits = elementwise.to_float(convert_to_tensor(given))
    complaint = f"logits must have the shape [batch, ..., {dimension}], not"
    known = logits.shape
    if known.ndims is not None:
        last = known.as_list()[-1] if known.ndims >= 2 else 0
        if last == dimension:
            return logits
        if last is not None:
            raise ValueError(f"{complaint} {known}")
    shape = arrays.shape(logits)
    fits = (arrays.size(shape) >= 2) & reductions.reduce_all(
        elementwise.equal(shape[-1:], dimension)
    )
    logits = _checked(logits, fits, [complaint, shape])
    logits.set_shape(known[:-1].concatenate([dimension]))
    return logits


def require_shape(what: str, x: Tensor, logits: Tensor, *widths: int) -> Tensor:
    """`x`, which must have the shape of `logits` but for its last size, one of `widths`."""
    width = widths[0] if len(set(widths)) == 1 else None
    wanted = logits.shape[:-1].concatenate([width])
    complaint = f"{what} must have the shape of the logits with a last size in {sorted({*widths})}"
    last = x.shape.as_list()[-1] if x.shape.ndims else None
    if not x.shape.is_compatible_with(wanted) or last not in (None, *widths):
        raise ValueError(f"{complaint}, but the shapes are {x.shape} and {logits.shape}")
    if x.shape.is_fully_defined() and logits.shape.is_fully_defined():
        return x
    own, theirs = arrays.shape(x), arrays.shape(logits)
    fits = reductions.reduce_all(elementwise.equal(own[:-1], theirs[:-1]))
    if x.shape.ndims is None or logits.shape.ndims is None:
        fits &= elementwise.equal(arrays.size(own), arrays.size(theirs))
    if last is None:
        fits &= reductions.reduce_any(elementwise.equal(own[-1], widths))
    x = _checked(x, fits, [f"{complaint}, but the shapes are", own, "and", theirs])
    x.set_shape(wanted)
    return x


def checked_labels(labels: Any, logits: Tensor, width: int) -> Tensor:
    """Dense labels of shape [..., width]. A last axis of size 1 may be missing."""
    if labels is None:
        raise ValueError("Training and evaluation need labels, but the input gave None")
    labels = convert_to_tensor_or_sparse_tensor(labels)
    if isinstance(labels, SparseTensor):
        raise ValueError(f"This head takes dense labels of shape [batch, {width}], not sparse ones")
    return require_shape("labels", match_rank(labels, logits), logits, width)


def as_weight_column(weight_column: WeightColumn) -> NumericColumn | None:
    if isinstance(weight_column, str):
        return numeric_column(weight_column)
    if weight_column is None or isinstance(weight_column, NumericColumn):
        return weight_column
    raise TypeError(f"weight_column must be a key or a numeric column, not {weight_column!r}")


def example_weights(
    features: Features, column: NumericColumn, logits: Tensor, width: int
) -> Tensor:
    """Of shape [..., 1] or [..., width]."""
    weights = LazyBuilder(features).get(column)
    if not (weights.dtype.is_floating or weights.dtype.is_integer):
        raise ValueError(f"The weights '{column.key}' must be numbers, not {weights.dtype.name}")
    weights = match_rank(elementwise.cast(weights, dtypes.float32), logits)
    return require_shape(f"The weights '{column.key}'", weights, logits, 1, width)
