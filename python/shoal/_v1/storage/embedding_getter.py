"""get_embedding_variable. It is here because a table may start from a checkpoint."""

from __future__ import annotations

import functools
from typing import Any

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.convert import convert_to_tensor
from shoal._v1.framework.dtypes import DType
from shoal._v1.framework.graph import GraphKeys, get_default_graph
from shoal._v1.framework.shapes import TensorShape, as_shape
from shoal._v1.storage.warm_start import init_from_checkpoint
from shoal._v1.variables import store
from shoal._v1.variables.embedding_options import EmbeddingVariableOption, builder_options, refuse
from shoal._v1.variables.embedding_variable import PartitionedEmbeddingVariable, is_growing
from shoal._v1.variables.initializers import TruncatedNormal
from shoal._v1.variables.scope import get_variable_scope

# A partitioner is asked about a table of this many rows, since it has no size of its own.
_ROWS_FOR_PARTITIONER = 1 << 35


def _count_shards(partitioner: Any, dim: int, dtype: DType) -> int:
    if partitioner is None:
        return 0
    rows, *others = partitioner(shape=TensorShape([_ROWS_FOR_PARTITIONER, dim]), dtype=dtype)
    if any(count != 1 for count in others):
        raise ValueError("an embedding variable can be partitioned only along axis 0")
    return int(rows)


def _shared(found: Any, name: str, dim: int, dtype: DType) -> Any:
    if not is_growing(found) or found.shape != [dim] or found.dtype is not dtype:
        raise ValueError(f"Cannot share {found!r} as the {dtype.name}[{dim}] embeddings '{name}'")
    return found


def _get_table(
    option: EmbeddingVariableOption,
    steps_to_live: int | None,
    name: str,
    shape: Any,
    dtype: DType,
    initializer: Any,
    reuse: Any,
    trainable: bool | None,
    collections: Any,
    partitioner: Any,
    regularizer: Any = None,
    constraint: Any = None,
    **_without_effect: Any,
) -> Any:
    """The getter beneath all custom getters."""
    if regularizer is not None or constraint is not None:
        refuse("regularizer or constraint", f"apply it to the rows that are looked up in '{name}'")
    [dim] = as_shape(shape).as_list()
    if (found := store.find_to_reuse(name, reuse)) is not None:
        return _shared(found, name, dim, dtype)
    options = builder_options(option, steps_to_live)
    options.name, options.trainable = name, trainable is None or bool(trainable)
    options.num_shards = _count_shards(partitioner, dim, dtype)
    if not callable(initializer):
        raise ValueError(f"the initializer of '{name}' must be callable, not {initializer!r}")
    function = initializer() if isinstance(initializer, type) else initializer

    def initial_rows() -> Any:
        sizes = TensorShape([options.num_initial_rows, dim])
        return convert_to_tensor(store.initial_value(name, sizes, dtype, function)(), dtype)

    graph = get_default_graph()
    shards = _core.make_embedding_variable(graph, dim, dtype, initial_rows, options)
    keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
    keys += [GraphKeys.EMBEDDING_VARIABLES] + [GraphKeys.TRAINABLE_VARIABLES] * options.trainable
    for number, shard in enumerate(shards):
        graph.add_to_collections(keys, shard)
        store.remember(f"{name}/part_{number}" if options.num_shards else name, shard)
    if options.num_shards:
        store.remember(name, PartitionedEmbeddingVariable(name, shards))
    if option.ckpt is not None and (source := option.ckpt.ckpt_to_load_from):
        init_from_checkpoint(source, {option.ckpt.tensor_name_in_ckpt or name: shards})
    return store.find(name)


def get_embedding_variable(
    name: str,
    embedding_dim: int,
    key_dtype: Any = dtypes.int64,
    value_dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = True,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    custom_getter: Any = None,
    constraint: Any = None,
    steps_to_live: int | None = None,
    init_data_source: Any = None,
    ev_option: EmbeddingVariableOption | None = None,
) -> Any:
    """Like get_variable, for an embedding table in which any integer is a key.

    A row is made by its first update. Look-ups, optimizers and the Saver take the table; it cannot
    be read as a whole. With a partitioner, the result iterates over its shards.
    """
    if dtypes.as_dtype(key_dtype) not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"key_dtype must be int64 or int32, not {key_dtype!r}")
    if init_data_source is not None:
        refuse("init_data_source", "load the rows with scatter_update")
    option, scope = ev_option or EmbeddingVariableOption(), get_variable_scope()
    initializers = option.init_option.initializer, initializer, scope.initializer, TruncatedNormal()
    getter = functools.partial(_get_table, option, steps_to_live)
    if custom_getter := custom_getter or scope.custom_getter:
        getter = functools.partial(custom_getter, getter)
    with get_default_graph().name_scope(None):
        return getter(
            name=scope._qualify(name),
            shape=TensorShape(embedding_dim).with_rank(1),
            dtype=dtypes.as_base_dtype(value_dtype or dtypes.float32),
            initializer=next(choice for choice in initializers if choice is not None),
            regularizer=regularizer or scope.regularizer,
            reuse=scope.reuse,
            trainable=trainable,
            collections=collections,
            caching_device=caching_device,
            partitioner=partitioner or scope.partitioner,
            validate_shape=validate_shape,
            constraint=constraint or scope.constraint,
        )
