"""The way to cut a variable into parts from before get_variable took a partitioner."""

from collections.abc import Sequence
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.variables.partitioned import parts_of
from shoal._v1.variables.scope import get_variable, variable_scope
from shoal._v1.variables.variable import Variable


def create_partitioned_variables(
    shape: Sequence[int],
    slicing: Sequence[int],
    initializer: Any,
    dtype: Any = dtypes.float32,
    trainable: bool = True,
    collections: Any = None,
    name: str | None = None,
    reuse: Any = None,
) -> list[Variable]:
    """The parts of a new variable. `slicing` has their number on one axis, and 1 on the others."""
    if len(shape) != len(slicing) or len(shape) == 0:
        raise ValueError(f"slicing {slicing} must have a number for each axis of the shape {shape}")
    if any(not 1 <= count <= max(size, 1) for count, size in zip(slicing, shape, strict=True)):
        raise ValueError(f"the shape {shape} cannot be cut into {slicing} parts")
    with variable_scope(name, "PartitionedVariable", reuse=reuse) as own:
        # The variable takes the scope's own name.
        whole_name, own.name = own.name, ""
        try:
            whole = get_variable(
                whole_name,
                shape,
                dtype,
                initializer,
                trainable=trainable,
                collections=collections,
                partitioner=lambda **_: list(slicing),
            )
        finally:
            own.name = whole_name
    return list(parts_of(whole))
