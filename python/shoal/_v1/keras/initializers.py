"""Keras's names for the initializers, three of which have defaults of their own."""

from __future__ import annotations

from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.keras.identifiers import Catalog, serialize
from shoal._v1.variables import initializers
from shoal._v1.variables.initializers import (
    Constant,
    GlorotNormal,
    GlorotUniform,
    Identity,
    Initializer,
    Ones,
    Orthogonal,
    VarianceScaling,
    Zeros,
)


class RandomUniform(initializers.RandomUniform):
    def __init__(
        self, minval: Any = -0.05, maxval: Any = 0.05, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(minval, maxval, seed, dtype)


class RandomNormal(initializers.RandomNormal):
    def __init__(
        self, mean: Any = 0.0, stddev: Any = 0.05, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(mean, stddev, seed, dtype)


class TruncatedNormal(RandomNormal, initializers.TruncatedNormal):
    pass


class HeNormal(VarianceScaling):
    _law = 2.0, "fan_in", "truncated_normal"

    def __init__(self, seed: Any = None) -> None:
        super().__init__(*self._law, seed)

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed}


class HeUniform(HeNormal):
    _law = 2.0, "fan_in", "uniform"


class LecunNormal(HeNormal):
    _law = 1.0, "fan_in", "truncated_normal"


class LecunUniform(HeNormal):
    _law = 1.0, "fan_in", "uniform"


constant, identity, ones, orthogonal, zeros = Constant, Identity, Ones, Orthogonal, Zeros
glorot_normal, glorot_uniform, variance_scaling = GlorotNormal, GlorotUniform, VarianceScaling
he_normal, he_uniform, lecun_normal, lecun_uniform = HeNormal, HeUniform, LecunNormal, LecunUniform
normal = random_normal = RandomNormal
uniform = random_uniform = RandomUniform
truncated_normal = TruncatedNormal

_CATALOG = Catalog(
    "initializer",
    {
        name: kind
        for name, kind in globals().items()
        if isinstance(kind, type) and issubclass(kind, Initializer)
    },
)
get, deserialize = _CATALOG.get, _CATALOG.deserialize

__all__ = [*_CATALOG.members, "deserialize", "get", "serialize"]
