"""A variable as a VariableDef, which names its nodes, and back."""

from collections.abc import Callable, Set
from typing import Any

from shoal import _core
from shoal._wire.meta_graph_pb2 import VariableDef

# Gives a node's or a tensor's name in an exported graph, or None if it is left out.
Renamer = Callable[[str], str | None]


def renamer(
    export_scope: str | None,
    dropped_scopes: tuple[str, ...] = (),
    dropped_nodes: Set[str] = frozenset(),
) -> Renamer:
    """Keeps what is under `export_scope`, without that prefix."""
    prefix = export_scope.rstrip("/") + "/" if export_scope else ""

    def rename(name: str) -> str | None:
        is_kept = name.startswith(prefix) and not name.startswith(dropped_scopes)
        is_kept &= name.partition(":")[0] not in dropped_nodes
        return name.removeprefix(prefix) if is_kept else None

    return rename


def to_variable_def(state: _core.VariableState, rename: Renamer) -> VariableDef | None:
    if (name := rename(state.handle.name)) is None:
        return None
    first_value: Any = state.initial_value
    message = VariableDef(
        variable_name=name,
        initializer_name=rename(state.initializer.name),
        snapshot_name=rename(state.snapshot.name),
        initial_value_name=None if first_value is None else rename(first_value.name),
        is_resource=state.is_resource,
        trainable=state.trainable,
    )
    if part := state.slice():
        info = message.save_slice_info_def
        info.full_name = rename(part.full_name) or part.full_name
        info.full_shape.extend(part.full_shape.as_list())
        info.var_offset.extend(part.offset)
        info.var_shape.extend(part.shape.as_list())
    return message


def from_variable_def(
    message: VariableDef, find: Callable[[str], Any], prefix: str
) -> _core.VariableState:
    """`find` gives the node or tensor that had a name, and `prefix` is the scope of the import."""
    state = _core.VariableState.from_nodes(
        find(message.variable_name),
        find(message.initializer_name),
        find(message.snapshot_name),
        find(message.initial_value_name) if message.initial_value_name else None,
        message.trainable,
    )
    if message.HasField("save_slice_info_def"):
        info = message.save_slice_info_def
        full_shape, offset, shape = map(list, (info.full_shape, info.var_offset, info.var_shape))
        state.set_slice(_core.VariableSlice(prefix + info.full_name, full_shape, offset, shape))
    return state
