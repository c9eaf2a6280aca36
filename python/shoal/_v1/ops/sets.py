"""Functions that take the last axis of a dense or sparse tensor as a set."""

from typing import Any

from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.sparse import (
    SparseLike,
    SparseTensor,
    as_sparse,
    convert_to_tensor_or_sparse_tensor,
)
from shoal._v1.framework.tensor import Tensor

_MIRRORED = {"a-b": "b-a", "b-a": "a-b"}


def _combine(operation: str, a: Any, b: Any, validate_indices: bool) -> SparseTensor:
    operands = [convert_to_tensor_or_sparse_tensor(x) for x in (a, b)]
    kinds = ["Sparse" if isinstance(x, SparseTensor) else "Dense" for x in operands]
    if kinds == ["Sparse", "Dense"]:
        return _combine(
            _MIRRORED.get(operation, operation), operands[1], operands[0], validate_indices
        )
    inputs = [
        part for x in operands for part in (x._parts() if isinstance(x, SparseTensor) else [x])
    ]
    op = "{}To{}SetOperation".format(*kinds)
    attrs: dict[str, Any] = {"set_operation": operation, "validate_indices": bool(validate_indices)}
    return SparseTensor(*apply_many(op, *inputs, **attrs))


def intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    return _combine("intersection", a, b, validate_indices)


def union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    return _combine("union", a, b, validate_indices)


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    return _combine("a-b" if aminusb else "b-a", a, b, validate_indices)


def size(a: SparseLike, validate_indices: bool = True) -> Tensor:
    return apply("SetSize", *as_sparse(a)._parts(), validate_indices=bool(validate_indices))
