"""The graph: its nodes, its scopes and its collections."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from shoal import _core
from shoal._v1.framework import defaults
from shoal._v1.framework.collection import Collection
from shoal._v1.framework.device import DeviceSpec, canonical_name
from shoal._v1.framework.tensor import Operation, Tensor


class GraphKeys:
    """The names of the usual collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    METRIC_VARIABLES = "metric_variables"
    MODEL_VARIABLES = "model_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    CONCATENATED_VARIABLES = "concatenated_variables"
    TRAINABLE_RESOURCE_VARIABLES = "trainable_resource_variables"
    EMBEDDING_VARIABLES = "embedding_variables"
    GLOBAL_STEP = "global_step"
    EVAL_STEP = "eval_step"
    WEIGHTS = "weights"
    BIASES = "biases"
    ACTIVATIONS = "activations"
    LOSSES = "losses"
    REGULARIZATION_LOSSES = "regularization_losses"
    UPDATE_OPS = "update_ops"
    TRAIN_OP = "train_op"
    INIT_OP = "init_op"
    LOCAL_INIT_OP = "local_init_op"
    READY_OP = "ready_op"
    READY_FOR_LOCAL_INIT_OP = "ready_for_local_init_op"
    SUMMARY_OP = "summary_op"
    SUMMARIES = "summaries"
    SAVERS = "savers"
    SAVEABLE_OBJECTS = "saveable_objects"
    QUEUE_RUNNERS = "queue_runners"
    TABLE_INITIALIZERS = "table_initializer"
    ASSET_FILEPATHS = "asset_filepaths"
    RESOURCES = "resources"
    LOCAL_RESOURCES = "local_resources"
    COND_CONTEXT = "cond_context"
    WHILE_CONTEXT = "while_context"


class _Within:
    """Keeps one of the builder's scopes open for a `with` block."""

    __slots__ = ("_enter", "_result", "_scope")

    def __init__(self, enter: Callable[[], _core.Scope], result: Callable[[], Any] | None = None):
        self._enter, self._result = enter, result

    def __enter__(self) -> Any:
        self._scope = self._enter()
        return self._result and self._result()

    def __exit__(self, *failure: object) -> None:
        self._scope.exit()


def as_operation(element: Any) -> Operation:
    """The node behind an Operation, a tensor, a variable or an IndexedSlices."""
    op = element if isinstance(element, Operation) else getattr(element, "op", None)
    if op is None and hasattr(element, "_as_graph_element"):
        op = element._as_graph_element().op
    if not isinstance(op, Operation):
        raise TypeError(f"expected an Operation or a Tensor, not {element!r}")
    return op


class Graph(_core.GraphBase):
    """A dataflow graph. Any thread may add to it; each thread has its own scopes."""

    def __init__(self) -> None:
        super().__init__()
        self._operations: dict[int, Operation] = {}
        self._collections: dict[Any, Collection] = {}
        self._extensions: dict[type, Any] = {}
        _core.route_variables_through_python(self)

    def _operation(self, node_id: int) -> Operation:
        known = self._operations.get(node_id)
        return known or self._operations.setdefault(node_id, Operation(self, node_id))

    def _tensor(self, node_id: int, index: int) -> Tensor:
        return self._operation(node_id)._outputs[index]

    def _extension(self, cls: type) -> Any:
        """This graph's one instance of `cls`: state that a higher layer keeps with it."""
        known = self._extensions.get(cls)
        return self._extensions.setdefault(cls, cls()) if known is None else known

    def as_default(self) -> contextlib.AbstractContextManager[Graph]:
        return defaults.pushed(defaults.stacks.graphs, self)

    @property
    def seed(self) -> int | None:
        return self._seed

    @seed.setter
    def seed(self, seed: int | None) -> None:
        self._seed = None if seed is None else (int(seed) + 2**63) % 2**64 - 2**63

    @property
    def version(self) -> int:
        """Rises with every new node."""
        return self._size()

    @property
    def building_function(self) -> bool:
        return False

    def finalize(self) -> None:
        """Refuses any change from now on."""
        self._set_finalized(True)

    def _unsafe_unfinalize(self) -> None:
        self._set_finalized(False)

    def _check_not_finalized(self) -> None:
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        from shoal._wire.graph_pb2 import GraphDef

        return GraphDef.FromString(self._encode(bool(add_shapes)))

    # Finding nodes.

    def get_operation_by_name(self, name: str) -> Operation:
        op: Operation = self.as_graph_element(_checked_name(name), allow_tensor=False)
        return op

    def get_tensor_by_name(self, name: str) -> Tensor:
        tensor: Tensor = self.as_graph_element(_checked_name(name), allow_operation=False)
        return tensor

    def _element_named(self, name: str) -> Tensor | Operation:
        op_name, colon, index = name.partition(":")
        if colon and not index.isdecimal():
            raise ValueError(f"'{name}' is not a tensor's name, which is '<op name>:<index>'")
        op = self._find_operation(op_name)
        if op is None:
            raise KeyError(f"The name '{name}' refers to an operation that is not in the graph.")
        if colon and int(index) >= len(op._outputs):
            raise KeyError(f"There is no '{name}': '{op_name}' has {len(op._outputs)} outputs.")
        return op._outputs[int(index)] if colon else op

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """The Tensor or Operation of this graph that `obj` is, names or stands for."""
        by_name = isinstance(obj, (str, bytes))
        if by_name:
            obj = self._element_named(obj if isinstance(obj, str) else obj.decode())
        elif hasattr(obj, "_as_graph_element"):
            obj = obj._as_graph_element()
        is_tensor, is_op = isinstance(obj, Tensor), isinstance(obj, Operation)
        if not ((is_tensor and allow_tensor) or (is_op and allow_operation)):
            wanted = " or ".join(["a Tensor"] * allow_tensor + ["an Operation"] * allow_operation)
            raise (ValueError if by_name else TypeError)(f"expected {wanted}, not {obj!r}")
        if obj.graph is not self:
            raise ValueError(f"{obj!r} is not an element of this graph.")
        return obj

    def prevent_feeding(self, tensor: Tensor) -> None:
        self._prevent_feeding(tensor)

    def is_feedable(self, tensor: Tensor) -> bool:
        return self._is_feedable(tensor)

    def prevent_fetching(self, op: Operation) -> None:
        self._prevent_fetching(op)

    def is_fetchable(self, tensor_or_op: Tensor | Operation) -> bool:
        return self._is_fetchable(as_operation(tensor_or_op))

    # Scopes.

    def name_scope(self, name: str | None) -> contextlib.AbstractContextManager[str]:
        """Gives the new prefix. A name that ends in "/" is taken as it is, and None clears it."""
        return _Within(lambda: self._enter_name_scope(name or ""), self._name_prefix)

    def get_name_scope(self) -> str:
        return self._name_prefix().removesuffix("/")

    def device(self, device_name_or_function: Any) -> contextlib.AbstractContextManager[None]:
        """A name fills in what inner scopes leave open, a function decides, and None hides both."""
        device = device_name_or_function
        if device is None:
            return _Within(self._enter_no_device)
        if isinstance(device, (str, DeviceSpec)):
            return _Within(lambda: self._enter_device(canonical_name(device)))
        if not callable(device):
            raise TypeError(f"a device is a string, a DeviceSpec or a function, not {device!r}")
        return _Within(lambda: self._enter_device_function(lambda op: canonical_name(device(op))))

    def colocate_with(
        self, op: Any, ignore_existing: bool = False
    ) -> contextlib.AbstractContextManager[None]:
        node = None if op is None else self.as_graph_element(as_operation(op))
        return _Within(lambda: self._enter_colocation(node, ignore_existing))

    def control_dependencies(
        self, control_inputs: Iterable[Any] | None
    ) -> contextlib.AbstractContextManager[None]:
        """New nodes run after `control_inputs`. None hides the enclosing dependencies."""
        if control_inputs is None:
            return _Within(self._enter_no_control_dependencies)
        named = (self.as_graph_element(c) if isinstance(c, str) else c for c in control_inputs)
        ops = [self.as_graph_element(as_operation(element)) for element in named]
        return _Within(lambda: self._enter_control_dependencies(ops))

    def container(self, container_name: str) -> contextlib.AbstractContextManager[str]:
        return _Within(lambda: self._enter_container(container_name), lambda: container_name)

    def gradient_override_map(
        self, op_type_map: Mapping[str, str]
    ) -> contextlib.AbstractContextManager[None]:
        """New nodes of each op that is a key get the gradient that its value names."""
        if not isinstance(op_type_map, Mapping):
            raise TypeError(f"op_type_map must be a dict of strings, not {op_type_map!r}")
        return _Within(lambda: _core.override_gradients(self, list(op_type_map.items())))

    def switch_to_thread_local(self) -> None:
        """Has nothing to do: each thread has its own scopes from the start."""

    # Collections.

    @property
    def collections(self) -> list[Any]:
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        return [key for key in self._collections if isinstance(key, str)]

    def add_to_collection(self, name: Any, value: Any) -> None:
        self._check_not_finalized()
        self._collection(name).members.append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        """The list itself, which the caller may change."""
        collection = self._collection(name)
        collection.is_lent = True
        return collection.members

    def _collection(self, name: Any) -> Collection:
        return self._collections.get(name) or self._collections.setdefault(name, Collection())

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """A copy; with `scope`, of the members whose names begin with a match of that regex."""
        if (collection := self._collections.get(name)) is None:
            return []
        return list(collection.members) if scope is None else collection.in_scope(scope)

    def clear_collection(self, name: Any) -> None:
        self._check_not_finalized()
        self._collections.pop(name, None)


def _checked_name(name: Any) -> Any:
    if not isinstance(name, (str, bytes)):
        raise TypeError(f"a name is a string, not {name!r}")
    return name


_global_default: Graph | None = None
_global_default_lock = threading.Lock()


def get_default_graph() -> Graph:
    """The innermost graph that was made the default on this thread, or else the process's own."""
    global _global_default
    graphs: list[Graph] = defaults.stacks.graphs
    if graphs:
        return graphs[-1]
    if _global_default is None:
        with _global_default_lock:
            _global_default = _global_default or Graph()
    return _global_default


def reset_default_graph() -> None:
    global _global_default
    if defaults.stacks.graphs:
        raise AssertionError(
            "the default graph cannot be reset inside a `with graph.as_default():`"
        )
    _global_default = None


def _graphs_in(values: Iterable[Any]) -> Iterator[Graph]:
    for value in values:
        if isinstance(value, (list, tuple)):
            yield from _graphs_in(value)
        elif isinstance(graph := getattr(value, "graph", None), Graph):
            yield graph


def graph_of(values: Iterable[Any]) -> Graph:
    """The graph of the first tensor, variable or op among `values`, or else the default one."""
    return next(_graphs_in(values), None) or get_default_graph()
