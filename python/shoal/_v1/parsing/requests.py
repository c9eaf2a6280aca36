"""Turns a dict of feature specs into an op's arguments, and the op's outputs into a dict."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply_many
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import constant, convert_to_tensor, is_tensor
from shoal._v1.framework.dtypes import DType
from shoal._v1.framework.shapes import TensorShape, as_shape
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays
from shoal._v1.parsing.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    SparseFeature,
    VarLenFeature,
)

Specs = Mapping[Any, Any]
Parsed = dict[Any, Any]

_TYPES = (dtypes.float32, dtypes.int64, dtypes.string)


def _dtype_of(key: Any, spec: Any) -> DType:
    if spec.dtype is None:
        raise ValueError(f"the feature {key!r} has no dtype")
    dtype = dtypes.as_dtype(spec.dtype)
    if dtype not in _TYPES:
        raise TypeError(f"the feature {key!r} must be float32, int64 or string, not {dtype.name}")
    return dtype


def _index_keys(spec: SparseFeature) -> list[Any]:
    return [spec.index_key] if isinstance(spec.index_key, str | bytes) else list(spec.index_key)


class Request:
    """The features that one op is to read, in the order of their keys. `kinds` are allowed."""

    def __init__(self, specs: Specs | None, *kinds: type) -> None:
        self._specs = dict(sorted((specs or {}).items()))
        self._sparse: dict[Any, DType] = {}
        self._dense: dict[Any, Any] = {}
        for key, spec in self._specs.items():
            if not isinstance(spec, kinds):
                allowed = ", ".join(kind.__name__ for kind in kinds)
                raise ValueError(f"the feature {key!r} must be one of {allowed}, not {spec!r}")
            if isinstance(spec, VarLenFeature):
                self._add_sparse(key, _dtype_of(key, spec))
            elif isinstance(spec, SparseFeature):
                if not (spec.index_key and spec.value_key and spec.size):
                    raise ValueError(f"the feature {key!r} lacks a key or its size: {spec!r}")
                for index_key in _index_keys(spec):
                    self._add_sparse(index_key, dtypes.int64)
                self._add_sparse(spec.value_key, _dtype_of(key, spec))
            else:
                self._dense[key] = spec
        if both := self._sparse.keys() & self._dense.keys():
            raise ValueError(f"the features {sorted(both)} are asked for as sparse and as dense")
        self.sparse_keys, self.sparse_types = list(self._sparse), list(self._sparse.values())
        self.dense_keys = list(self._dense)
        self.dense_types = [_dtype_of(key, spec) for key, spec in self._dense.items()]
        self.dense_shapes = [self._shape_of(key) for key in self._dense]

    def _add_sparse(self, key: Any, dtype: DType) -> None:
        if (known := self._sparse.setdefault(key, dtype)) != dtype:
            raise ValueError(f"the feature {key!r} is asked for as {known.name} and {dtype.name}")

    def _shape_of(self, key: Any) -> TensorShape:
        shape = as_shape(self._dense[key].shape)
        if not shape.is_fully_defined():
            raise ValueError(
                f"the shape of the feature {key!r} must be fully defined, but is {shape}; "
                "for any number of values, use FixedLenSequenceFeature or VarLenFeature"
            )
        return shape

    def _is_sequence(self, key: Any) -> bool:
        return not isinstance(self._dense[key], FixedLenFeature)

    def padded_shapes(self) -> list[TensorShape]:
        """`dense_shapes`, for an op that takes a first axis of unknown size to mean a sequence."""
        shapes = []
        for key, shape in zip(self.dense_keys, self.dense_shapes, strict=True):
            if self._is_sequence(key) and not self._dense[key].allow_missing:
                raise ValueError(f"the FixedLenSequenceFeature {key!r} needs allow_missing=True")
            shapes.append(
                TensorShape([None]).concatenate(shape) if self._is_sequence(key) else shape
            )
        return shapes

    def defaults(self) -> list[Tensor]:
        """Adds a node for each dense feature's default, or for what it is padded with."""
        return list(map(self._default, self.dense_keys, self.dense_types, self.dense_shapes))

    def _default(self, key: Any, dtype: DType, shape: TensorShape) -> Tensor:
        value = self._dense[key].default_value
        text = key.decode(errors="replace") if isinstance(key, bytes) else key
        name = "key_" + re.sub(r"[^A-Za-z0-9_.\-]", "_", text)
        if value is None and not self._is_sequence(key):
            return constant([], dtype, name=name)
        if value is None:
            value = "" if dtype == dtypes.string else 0
        tensor = convert_to_tensor(value, dtype, name)
        wanted = TensorShape([]) if self._is_sequence(key) else shape
        if is_tensor(value) or tensor.shape == wanted:
            return tensor
        if tensor.shape.num_elements() != wanted.num_elements():
            raise ValueError(f"the default of {key!r} must fill the shape {wanted}: {value!r}")
        return arrays.reshape(tensor, wanted.as_list())

    def optional_lists(self) -> list[Any]:
        """The keys of the dense feature lists that a SequenceExample may lack."""
        for key, spec in self._dense.items():
            if spec.default_value is not None:
                raise ValueError(f"the feature list {key!r} cannot have a default_value")
        return [key for key, spec in self._dense.items() if spec.allow_missing]

    def results(self, outputs: Sequence[Sequence[Tensor]]) -> Parsed:
        """`outputs` are the op's sparse indices, values and shapes, and its dense values."""
        *parts, dense = outputs
        sparse = dict(zip(self.sparse_keys, map(SparseTensor, *parts), strict=True))
        parsed: Parsed = {key: x for key, x in sparse.items() if key in self._specs}
        parsed.update(zip(self.dense_keys, dense, strict=True))
        for key, spec in self._specs.items():
            if isinstance(spec, SparseFeature):
                parsed[key] = _merged(spec, sparse)
        return parsed


def _merged(spec: SparseFeature, sparse: Mapping[Any, SparseTensor]) -> SparseTensor:
    values = sparse[spec.value_key]
    sizes = np.array(spec.size, np.int64, ndmin=1)
    if len(sizes) != len(_index_keys(spec)):
        raise ValueError(f"a SparseFeature needs a size for each index_key: {spec!r}")
    with name_scope("SparseMerge"):
        axes = [arrays.expand_dims(sparse[key].values, 1) for key in _index_keys(spec)]
        indices = arrays.concat([values.indices[:, :-1], *axes], 1)
        dense_shape = arrays.concat([values.dense_shape[:-1], sizes], 0)
        if spec.already_sorted:
            return SparseTensor(indices, values.values, dense_shape)
        indices, ordered = apply_many("SparseReorder", indices, values.values, dense_shape)
        return SparseTensor(indices, ordered, dense_shape)


FEATURE_KINDS = (FixedLenFeature, VarLenFeature, FixedLenSequenceFeature, SparseFeature)
CONTEXT_KINDS = (FixedLenFeature, VarLenFeature)
LIST_KINDS = (FixedLenSequenceFeature, VarLenFeature)
