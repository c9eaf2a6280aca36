"""What a program asks for of an Example's features."""

from typing import Any, NamedTuple

from shoal._v1.framework.dtypes import DType


class FixedLenFeature(NamedTuple):
    """A value of one shape in every Example. Without a default it is required."""

    shape: Any
    dtype: DType
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, given as a SparseTensor."""

    dtype: DType


class FixedLenSequenceFeature(NamedTuple):
    """Any number of values of one shape. A batch is padded with `default_value`, or zeros."""

    shape: Any
    dtype: DType
    allow_missing: bool = False
    default_value: Any = None


class SparseFeature(NamedTuple):
    """A SparseTensor whose indices, with a key for each axis, and values are features."""

    index_key: Any
    value_key: str
    dtype: DType
    size: Any
    already_sorted: bool = False
