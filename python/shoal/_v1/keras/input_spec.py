"""What a layer asks of its inputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from shoal._v1.framework import dtypes, nest
from shoal._v1.framework.shapes import TensorShape


@dataclasses.dataclass
class InputSpec:
    """A field of None asks nothing. `axes` maps an axis to its size."""

    dtype: Any = None
    shape: Any = None
    ndim: int | None = None
    max_ndim: int | None = None
    min_ndim: int | None = None
    axes: Mapping[int, int | None] | None = None

    def _admits(self, dtype: dtypes.DType, shape: TensorShape) -> bool:
        if self.dtype is not None and dtypes.as_base_dtype(self.dtype) is not dtype.base_dtype:
            return False
        if (rank := shape.rank) is None:
            return True
        most = rank if self.max_ndim is None else self.max_ndim
        return (
            self.ndim in (None, rank)
            and (self.min_ndim or 0) <= rank <= most
            and shape.is_compatible_with(self.shape)
            and all(shape[i].is_compatible_with(size) for i, size in (self.axes or {}).items())
        )


def check_inputs(specs: Any, inputs: Any, layer_name: str) -> None:
    if specs is None:
        return
    wanted, given = nest.flatten(specs), nest.flatten(inputs)
    if len(wanted) != len(given):
        raise ValueError(f"the layer {layer_name} takes {len(wanted)} inputs, not {len(given)}")
    for spec, x in zip(wanted, given, strict=True):
        if spec is not None and not spec._admits(x.dtype, x.shape):
            raise ValueError(f"{x!r} does not fit the layer {layer_name}, which takes {spec}")
