"""Crosses of features: in each row, every way to take one value of each."""

from collections.abc import Sequence
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply_many
from shoal._v1.framework.convert import TensorLike, convert_to_tensor, is_tensor
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import elementwise, strings

DEFAULT_HASH_KEY = 0xDECAFCAFFE

_Features = Sequence[Tensor | SparseTensor]


def _crossable(values: Tensor) -> Tensor:
    return values if values.dtype == dtypes.string else elementwise.cast(values, dtypes.int64)


def _arguments(inputs: _Features) -> list[list[Tensor]]:
    if not isinstance(inputs, list | tuple) or not all(map(is_tensor, inputs)):
        raise TypeError(f"inputs must be a list of tensors and sparse tensors, not {inputs!r}")
    sparse = [x for x in inputs if isinstance(x, SparseTensor)]
    return [
        [x.indices for x in sparse],
        [_crossable(x.values) for x in sparse],
        [x.dense_shape for x in sparse],
        [_crossable(convert_to_tensor(x)) for x in inputs if not isinstance(x, SparseTensor)],
    ]


def _cross(
    inputs: _Features, is_hashed: bool, num_buckets: int, hash_key: int, name: str | None
) -> SparseTensor:
    out_type = dtypes.int64 if is_hashed else dtypes.string
    attrs: dict[str, Any] = {
        "hashed_output": is_hashed,
        "num_buckets": num_buckets,
        "hash_key": strings.as_int64(hash_key),
        "out_type": out_type,
        "internal_type": out_type,
    }
    return SparseTensor(*apply_many("SparseCross", *_arguments(inputs), name=name, **attrs))


def cross(inputs: _Features, name: str | None = None, separator: TensorLike = None) -> SparseTensor:
    """Joins the values of matrices with "_X_". The sparse ones come first, then the dense ones."""
    if separator is None:
        return _cross(inputs, False, 0, DEFAULT_HASH_KEY, name)
    return SparseTensor(*apply_many("SparseCrossV2", *_arguments(inputs), separator, name=name))


def cross_hashed(
    inputs: _Features, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    """Like `cross`, but each combination is hashed. With 0 buckets there are 2**63 - 1."""
    return _cross(inputs, True, num_buckets, hash_key or DEFAULT_HASH_KEY, name)
