"""Layers that only rearrange their input. Their axes and shapes leave out the batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras.standard import StandardLayer, checked_format
from shoal._v1.ops import arrays, reductions, sources

__all__ = ["Flatten", "Permute", "RepeatVector", "Reshape"]


class Flatten(StandardLayer):
    """Joins all axes but the first."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = checked_format(data_format)

    def call(self, inputs: Tensor) -> Tensor:
        inputs.shape.with_rank_at_least(1)
        channels_first = self.data_format == "channels_first"
        if channels_first and inputs.shape.ndims is None:
            axes = sources.range(arrays.rank(inputs))
            inputs = arrays.transpose(inputs, arrays.concat([axes[:1], axes[2:], axes[1:2]], 0))
        elif channels_first and (rank := inputs.shape.ndims or 0) > 2:
            inputs = arrays.transpose(inputs, [0, *range(2, rank), 1])
        # A size of -1 means nothing beside one of 0.
        rest = inputs.shape[1:]
        if rest.is_fully_defined() and (width := math.prod(rest.as_list())):
            return arrays.reshape(inputs, [-1, width])
        shape = arrays.shape(inputs)
        return arrays.reshape(inputs, [shape[0], reductions.reduce_prod(shape[1:])])


class Reshape(StandardLayer):
    """Gives each example the shape `target_shape`, in which one size may be -1."""

    def __init__(self, target_shape: Sequence[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_shape = tuple(int(size) for size in target_shape)

    def call(self, inputs: Tensor) -> Tensor:
        sizes, count = list(self.target_shape), inputs.shape[1:].num_elements()
        if count is not None:
            product = math.prod(sizes)
            if sizes.count(-1) == 1 and product < 0:
                sizes[sizes.index(-1)] = count // -product
            if math.prod(sizes) != count:
                raise ValueError(f"{self.name} cannot make {self.target_shape} of {inputs.shape}")
        return arrays.reshape(inputs, [arrays.shape(inputs)[0], *sizes])


class Permute(StandardLayer):
    def __init__(self, dims: Sequence[int], **kwargs: Any) -> None:
        if sorted(dims) != list(range(1, len(dims) + 1)):
            raise ValueError(f"dims must order the axes from 1 on, but is {dims}")
        super().__init__(**kwargs)
        self.dims = tuple(dims)

    def call(self, inputs: Tensor) -> Tensor:
        return arrays.transpose(inputs, [0, *self.dims])


class RepeatVector(StandardLayer):
    """Makes [batch, n, features] of [batch, features]."""

    def __init__(self, n: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.n = int(n)

    def call(self, inputs: Tensor) -> Tensor:
        return arrays.tile(arrays.expand_dims(inputs, 1), [1, self.n, 1])
