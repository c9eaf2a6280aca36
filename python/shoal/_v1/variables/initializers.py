"""What gives a new variable its first value."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from shoal import _core
from shoal._v1.framework import dtypes, literals
from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.convert import constant
from shoal._v1.framework.dtypes import DType
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.shapes import as_shape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, linalg, random, sources


class PartitionInfo(NamedTuple):
    """Where the part that is being initialised lies in the whole variable."""

    full_shape: list[int]
    var_offset: list[int]

    def single_offset(self, shape: Any) -> int:
        """Where a part of `shape` starts along the axis that is cut."""
        axis = self.single_slice_dim(shape)
        return 0 if axis is None else self.var_offset[axis]

    def single_slice_dim(self, shape: Any) -> int | None:
        """The axis that is cut, for a part of `shape`; None if the part is the whole."""
        sizes = zip(as_shape(shape).as_list(), self.full_shape, strict=True)
        return next((axis for axis, (own, full) in enumerate(sizes) if own != full), None)


class Initializer:
    """Called with a shape, builds a value. A subclass overrides `__call__`."""

    dtype = dtypes.float32

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return self._build(shape, dtypes.optional_dtype(dtype) or self.dtype, partition_info)

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def get_config(self) -> dict[str, Any]:
        settings = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        return {k: v.name if isinstance(v, DType) else v for k, v in settings.items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Initializer:
        return cls(**config)


def _run(initializer: _core.Initializer, shape: Any, dtype: DType, part: Any) -> Tensor:
    sizes = as_shape(shape)
    full_shape, offset = (part.full_shape, part.var_offset) if part else (sizes, [0] * len(sizes))
    return initializer(get_default_graph(), dtype, sizes, full_shape, offset)


def _floating(dtype: Any) -> DType:
    if not dtypes.as_dtype(dtype).is_floating:
        raise ValueError(f"Expected floating point type, got {dtype}.")
    return dtypes.as_base_dtype(dtype)


class FromBuilder(Initializer):
    """An initializer that C++ made."""

    def __init__(self, initializer: _core.Initializer, dtype: DType | None) -> None:
        self._initializer = initializer
        self.dtype = dtype or dtypes.float32

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        return _run(self._initializer, shape, dtype, part)


class Zeros(Initializer):
    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = dtypes.as_base_dtype(dtype)

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        return sources.zeros(shape, dtype)


class Ones(Initializer):
    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = dtypes.as_base_dtype(dtype)

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        return sources.ones(shape, dtype)


class Constant(Initializer):
    """A scalar, or the elements in order; if they are too few, the last one repeats.

    If they are as many as a partitioned variable has, each part gets its own.
    """

    def __init__(
        self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False
    ) -> None:
        if not (np.isscalar(value) or isinstance(value, (list, tuple, np.ndarray))):
            raise TypeError(f"the value must be a scalar, a list or an array, not {value!r}")
        self.value = value
        self.dtype = dtypes.as_base_dtype(dtype)
        self._verify_shape = verify_shape

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        array, sizes = literals.to_array(self.value, dtype), as_shape(shape).as_list()
        if part is not None and array.size == math.prod(part.full_shape):
            extents = zip(part.var_offset, sizes, strict=True)
            window = tuple(slice(start, start + size) for start, size in extents)
            return constant(array.reshape(part.full_shape)[window])
        if array.ndim == 0 and math.prod(sizes) > 1 and not self._verify_shape:
            return sources.fill(sizes, array, name="Const")  # Keeps the graph small.
        return constant(array, shape=sizes, verify_shape=self._verify_shape)


class RandomUniform(Initializer):
    def __init__(
        self, minval: Any = 0, maxval: Any = None, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed
        self.dtype = dtypes.as_base_dtype(dtype)

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        return random.random_uniform(shape, self.minval, self.maxval, dtype, self.seed)


class RandomNormal(Initializer):
    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed
        self.dtype = _floating(dtype)

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        return random.random_normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(RandomNormal):
    """Values more than two deviations from the mean are drawn again."""

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        return random.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class VarianceScaling(Initializer):
    """Values of variance `scale / fan`, where `mode` says which fan of the whole variable."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: Any = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        self.scale, self.mode, self.seed = scale, mode, seed
        self.distribution = distribution.lower()
        self.dtype = _floating(dtype)
        law = "truncated_normal" if self.distribution == "normal" else self.distribution
        if mode not in _core.Fan.__members__ or law not in _core.Distribution.__members__:
            raise ValueError(f"there is no mode {mode!r} with the distribution {distribution!r}")
        self._initializer = _core.variance_scaling_initializer(
            float(scale), _core.Fan[mode], _core.Distribution[law], random.as_seed(seed)
        )

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        return _run(self._initializer, shape, dtype, part)


class GlorotUniform(VarianceScaling):
    _distribution = "uniform"

    def __init__(self, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", self._distribution, seed, dtype)

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed, "dtype": self.dtype.name}


class GlorotNormal(GlorotUniform):
    _distribution = "truncated_normal"


class UniformUnitScaling(Initializer):
    """Uniform values that keep the scale of a layer's input, times `factor`."""

    def __init__(self, factor: float = 1.0, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        self.factor, self.seed = factor, seed
        self.dtype = _floating(dtype)

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        sizes = part.full_shape if part else as_shape(shape).as_list()
        limit = self.factor * math.sqrt(3 / max(1, math.prod(sizes[:-1])))
        return random.random_uniform(shape, -limit, limit, dtype, self.seed)


class Orthogonal(Initializer):
    """A matrix, of the last axis by all others, whose rows or columns are orthonormal."""

    def __init__(self, gain: float = 1.0, seed: Any = None, dtype: Any = dtypes.float32) -> None:
        self.gain, self.seed = gain, seed
        self.dtype = _floating(dtype)

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        *others, columns = sizes = as_shape(shape).with_rank_at_least(2).as_list()
        rows = math.prod(others)
        tall = [max(rows, columns), min(rows, columns)]
        q, r = apply_many("Qr", random.random_normal(tall, dtype=dtype, seed=self.seed))
        # With a positive diagonal in r, every orthogonal matrix is equally likely.
        q *= elementwise.sign(apply("DiagPart", r))
        return self.gain * arrays.reshape(q if rows >= columns else arrays.transpose(q), sizes)


class Identity(Initializer):
    """The identity matrix, times `gain`."""

    def __init__(self, gain: float = 1.0, dtype: Any = dtypes.float32) -> None:
        self.gain = gain
        self.dtype = _floating(dtype)

    def _build(self, shape: Any, dtype: DType, part: Any) -> Tensor:
        rows, columns = as_shape(part.full_shape if part else shape).with_rank(2).as_list()
        matrix = self.gain * linalg.eye(rows, columns, dtype=dtype)
        return apply("Slice", matrix, part.var_offset, shape) if part else matrix


def he_normal(seed: Any = None) -> VarianceScaling:
    return VarianceScaling(2.0, seed=seed)


def he_uniform(seed: Any = None) -> VarianceScaling:
    return VarianceScaling(2.0, distribution="uniform", seed=seed)


def lecun_normal(seed: Any = None) -> VarianceScaling:
    return VarianceScaling(seed=seed)


def lecun_uniform(seed: Any = None) -> VarianceScaling:
    return VarianceScaling(distribution="uniform", seed=seed)
