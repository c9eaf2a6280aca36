"""The variables that get_variable has made in a graph, by name."""

from __future__ import annotations

import enum
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from shoal import _core
from shoal._v1.framework import dtypes, literals
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import colocate_with, init_scope, name_scope
from shoal._v1.framework.convert import convert_to_tensor, symbolic_dtype
from shoal._v1.framework.dtypes import DType
from shoal._v1.framework.graph import GraphKeys, get_default_graph
from shoal._v1.framework.shapes import TensorShape, as_shape
from shoal._v1.variables import initializers
from shoal._v1.variables.partitioned import PartitionedVariable, parts_of
from shoal._v1.variables.variable import Variable


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


# As `reuse`: finds the variable if it exists, and makes it otherwise.
AUTO_REUSE = _Reuse.AUTO_REUSE


class _ByName(dict[str, Any]):
    """A graph's variables and partitioned variables."""


class _ByScope(dict[str, list[tuple[str, Variable]]]):
    """The names and variables inside each scope. Its key ends in "/", or is empty for the root."""


def find(name: str) -> Any:
    """The variable or partitioned variable that get_variable made under `name`, or None."""
    return get_default_graph()._extension(_ByName).get(name)


def variables_in(scope: str) -> list[tuple[str, Variable]]:
    """Those, with their names, that it made inside `scope`, which is empty or ends in "/"."""
    return list(get_default_graph()._extension(_ByScope).get(scope, ()))


def remember(name: str, variable: Any) -> None:
    """A scope lists the parts of a partitioned variable, and not the whole."""
    graph = get_default_graph()
    graph._extension(_ByName)[name] = variable
    scopes = itertools.accumulate((f"{word}/" for word in name.split("/")[:-1]), initial="")
    for scope in scopes if isinstance(variable, Variable) else ():
        graph._extension(_ByScope).setdefault(scope, []).append((name, variable))


def find_to_reuse(name: str, reuse: Any) -> Any:
    """The variable to share, or None if one is to be made. Raises if `reuse` forbids either."""
    found = find(name)
    if found is not None and not reuse:
        raise ValueError(
            f"Variable {name} already exists, disallowed. "
            "To share it, open its variable scope with reuse=True or reuse=tf.AUTO_REUSE."
        )
    if found is None and reuse and reuse is not AUTO_REUSE:
        raise ValueError(
            f"Variable {name} does not exist, or was not made by get_variable. "
            "To make it when it is missing, use reuse=tf.AUTO_REUSE."
        )
    return found


def _is_value(initializer: Any) -> bool:
    return initializer is not None and not callable(initializer)


def of_dtype(initializer: Any, dtype: DType) -> Any:
    """`initializer`, which must have the type `dtype` if it is a value, or fit it without loss."""
    if not _is_value(initializer):
        return initializer
    if symbolic_dtype(initializer) is None:
        initializer = literals.to_array(initializer, None, _preferred(dtype))
    if (own := _value_dtype(initializer)) is not dtype:
        raise ValueError(f"the initializer's type, {own.name}, is not the variable's, {dtype.name}")
    return initializer


def _preferred(dtype: DType) -> DType | None:
    return None if dtype is dtypes.float32 else dtype


def _value_dtype(value: Any, preferred: DType | None = None) -> DType:
    own = symbolic_dtype(value)
    return own or dtypes.as_dtype(literals.to_array(value, None, preferred).dtype)


def _default_initializer(name: str, dtype: DType) -> Any:
    if dtype.is_floating:
        return initializers.GlorotUniform()
    if dtype.is_complex or dtype is dtypes.resource:
        raise ValueError(f"An initializer for variable {name} of {dtype.name} is required")
    return initializers.Zeros()


def _needs_no_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return True


def initial_value(
    name: str, shape: TensorShape, dtype: DType, initializer: Any, part: Any = None
) -> Callable[[], Any]:
    if not shape.is_fully_defined():
        if initializer is None or not _needs_no_arguments(initializer):
            raise ValueError(f"Shape of a new variable ({name}) must be fully defined, not {shape}")
        return lambda: initializer()
    function = _default_initializer(name, dtype) if initializer is None else initializer
    if isinstance(function, initializers.Initializer) or _takes_partition_info(function):
        return lambda: function(shape.as_list(), dtype=dtype, partition_info=part)
    return lambda: function(shape.as_list(), dtype=dtype)


def _takes_partition_info(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind_partial(partition_info=None)
    except TypeError:
        return False
    return True


def _create(
    name: str, value: Any, dtype: DType | None, regularizer: Any, **options: Any
) -> Variable:
    graph = get_default_graph()
    variable = Variable(value, name=name, dtype=dtype, **options)
    remember(name, variable)
    if regularizer is not None:
        with colocate_with(variable), name_scope(name + "/Regularizer/"), init_scope():
            loss = regularizer(variable)
        if loss is not None:
            graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _create_parts(
    name: str, shape: TensorShape, dtype: DType, initializer: Any, partitioner: Any, **options: Any
) -> PartitionedVariable:
    if not callable(partitioner):
        raise ValueError(f"a partitioner must be callable, not {partitioner!r}")
    whole = None
    if _is_value(initializer):
        with name_scope(name + "/PartitionedInitializer"), init_scope():
            whole = convert_to_tensor(initializer, dtype)
        shape = shape.merge_with(whole.shape)
    if not shape.is_fully_defined():
        raise ValueError(f"Shape of a new variable ({name}) must be fully defined, not {shape}")
    partitions = [int(count) for count in partitioner(shape=shape, dtype=dtype)]
    parts = []
    for index, piece in enumerate(_core.slice_variable(name, shape, partitions)):
        part_name = f"{name}/part_{index}"
        if find(part_name) is not None:
            raise ValueError(
                f"Variable {part_name} already exists, so {name} cannot be partitioned"
            )
        value: Any
        if whole is None:
            info = initializers.PartitionInfo(shape.as_list(), piece.offset)
            value = initial_value(part_name, piece.shape, dtype, initializer, info)
        else:
            with name_scope(part_name + "/PartitionedInitializer"), init_scope():
                value = apply("Slice", whole, piece.offset, piece.shape.as_list())
        parts.append(_create(part_name, value, dtype, **options))
        parts[-1]._state.set_slice(piece)
    variable = PartitionedVariable(name, shape, dtype, parts, partitions)
    remember(name, variable)
    return variable


def _check_shareable(found: Any, name: str, shape: TensorShape, dtype: DType, cut: Any) -> None:
    if not shape.is_compatible_with(found.shape):
        raise ValueError(f"Cannot share variable {name}: its shape is {found.shape}, not {shape}")
    if dtype is not found.dtype.base_dtype:
        raise ValueError(
            f"Cannot share variable {name}: its type is {found.dtype.name}, not {dtype.name}"
        )
    if cut is None or found.shape.rank == 0:
        return
    if not isinstance(found, PartitionedVariable):
        raise ValueError(f"Cannot share variable {name} with a partitioner: it is not partitioned")
    if list(cut(shape=found.shape, dtype=dtype)) != found._partitions:
        raise ValueError(f"Cannot share variable {name}: it is cut into {found._partitions}")


def _is_scalar(shape: TensorShape, initializer: Any) -> bool:
    if shape.rank is not None or not _is_value(initializer):
        return shape.rank == 0
    if isinstance(initializer, (list, tuple)):
        return False
    return as_shape(getattr(initializer, "shape", [])).rank == 0


def _dtype_of_parts(name: str, value: Any, asked: DType) -> DType:
    """As in TensorFlow, plain numbers that are cut to a given shape take the type asked for."""
    own = _value_dtype(value)
    if symbolic_dtype(value) is not None or not (own.is_floating or own.is_integer):
        return own
    if own.is_integer and not np.array_equal(literals.to_array(value, asked).astype(int), value):
        raise ValueError(f"the integers that {name} starts from do not fit {asked.name}: set dtype")
    return asked


def get(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    partitioner: Any = None,
    **options: Any,
) -> Any:
    """The getter beneath all custom getters. `options` are those of Variable."""
    sizes, asked = as_shape(shape), dtypes.as_base_dtype(dtype or dtypes.float32)
    if isinstance(initializer, type):
        initializer = initializer()
    found, base_dtype = find_to_reuse(name, reuse), asked
    is_partitioned = partitioner is not None and not _is_scalar(sizes, initializer)
    if _is_value(initializer):
        base_dtype = _value_dtype(initializer)
        if shape is not None and (is_partitioned or isinstance(found, PartitionedVariable)):
            base_dtype = _dtype_of_parts(name, initializer, asked)
    if found is not None:
        _check_shareable(found, name, sizes, base_dtype, partitioner)
        return found
    options["regularizer"] = regularizer
    made: Any
    if is_partitioned:
        made = _create_parts(name, sizes, base_dtype, initializer, partitioner, **options)
    elif not _is_value(initializer):
        value = initial_value(name, sizes, base_dtype, initializer)
        made = _create(name, value, base_dtype if sizes.is_fully_defined() else None, **options)
    elif shape is None:
        made = _create(name, initializer, base_dtype, **options)
    else:
        raise ValueError("If initializer is a constant, do not specify shape.")
    if _is_value(initializer) and _value_dtype(initializer, _preferred(asked)) is not base_dtype:
        for part in parts_of(made):
            part._had_other_dtype = True
    return made
