"""Variables: tensors that a task keeps between steps."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from shoal import _core
from shoal._v1.framework import defaults, dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert, convert_to_tensor, operand
from shoal._v1.framework.device import canonical_name
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph, graph_of
from shoal._v1.framework.shapes import TensorShape, as_shape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.variables import settings
from shoal._v1.variables.updatable import Updatable


class VariableSynchronization(enum.Enum):
    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


class SaveSliceInfo:
    """Where a variable lies in the larger one of which it is a part."""

    def __init__(self, full_name: str, full_shape: Any, var_offset: Any, var_shape: Any) -> None:
        self.full_name = full_name
        self.full_shape = as_shape(full_shape).as_list()
        self.var_offset = [int(start) for start in var_offset]
        self.var_shape = as_shape(var_shape).as_list()

    @property
    def spec(self) -> str:
        """As checkpoints have it: "10 4 0,3:0,4"."""
        extents = zip(self.var_offset, self.var_shape, strict=True)
        return " ".join([*map(str, self.full_shape), ":".join(f"{o},{s}" for o, s in extents)])


class _ByNode(dict[Operation, "Variable"]):
    """A graph's variables."""


def wrap(state: _core.VariableState) -> Variable:
    """The one Python object for a variable of the builder."""
    op = state.handle.op
    known: _ByNode = op.graph._extension(_ByNode)
    if op not in known:
        object.__new__(Variable)._adopt(state)
    return known[op]


def _class_for(state: _core.VariableState) -> type[Variable]:
    if state.is_growing:
        from shoal._v1.variables.embedding_variable import EmbeddingVariable

        return EmbeddingVariable
    return ResourceVariable if state.is_resource else RefVariable


def variable_named(name: str) -> Variable | None:
    """The variable of the default graph whose node has this name."""
    graph = get_default_graph()
    found: Variable | None = graph._extension(_ByNode).get(graph._find_operation(name))
    return found


def variable_behind(value: Any) -> Variable | None:
    """The variable that `value` is, or whose node or plain read it is."""
    if not isinstance(value, Tensor):
        return value if isinstance(value, Variable) else None
    if value.op.type == "ReadVariableOp":
        value = value.op.inputs[0]
    op, graph = value.op, value.graph
    known: Variable | None = graph._extension(_ByNode).get(op)
    if known is not None or op.type not in ("Variable", "VariableV2", "VarHandleOp"):
        return known
    # A node that was imported without its collections, or built by hand, has no initializer.
    snapshot = value
    if op.type == "VarHandleOp":
        with (
            graph.control_dependencies(None),
            graph.name_scope(op.name + "/"),
            graph.colocate_with(op, ignore_existing=True),
        ):
            snapshot = apply("ReadVariableOp", value, dtype=op.get_attr("dtype"))
    return wrap(_core.VariableState.from_nodes(value, op, snapshot, None, False))


def _build(initial_value: Any, graph: Graph, options: _core.VariableOptions) -> _core.VariableState:
    if callable(initial_value):
        return _core.VariableState.from_function(
            graph,
            lambda: convert_to_tensor(initial_value(), options.dtype, "initial_value"),
            options,
        )
    with graph.control_dependencies(None):
        value = operand(initial_value, options.dtype)
        if isinstance(value, Tensor):
            value = convert_to_tensor(value, options.dtype)
    return _core.VariableState.from_value(graph, value, options)


class Variable(Updatable):
    """A tensor that a task keeps between steps, and shares by name with every session.

    Every update is atomic, whatever `use_locking` says. With `use_resource`, a value that was read
    never changes afterwards. `synchronization` and `aggregation` concern mirrored variables only.
    """

    SaveSliceInfo = SaveSliceInfo
    constraint: Callable[[Tensor], Tensor] | None = None
    # Its key in the checkpoints of Shoal 0.1.0, where that cannot be told from its name.
    _former_key: str | None = None
    # Whether that release gave it another type.
    _had_other_dtype = False

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Any = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        if variable_def is not None:
            self._import(variable_def, import_scope)
            return
        if initial_value is None:
            raise ValueError("initial_value must be specified.")
        if collections is not None and not isinstance(collections, (list, tuple, set)):
            raise ValueError(f"collections must be a list, a tuple or a set, not {collections!r}")
        if constraint is not None and not callable(constraint):
            raise ValueError("The `constraint` argument must be a callable.")
        if trainable is None:
            trainable = synchronization != VariableSynchronization.ON_READ
        if use_resource is None:
            use_resource = isinstance(self, ResourceVariable) or settings.uses_resources()
        open_shape = shape is not None and not as_shape(shape).is_fully_defined()
        options = _core.VariableOptions(
            name or "Variable",
            dtypes.optional_dtype(dtype),
            bool(trainable),
            bool(use_resource),
            bool(validate_shape) and not open_shape,
            "" if callable(caching_device) else canonical_name(caching_device),
        )
        with graph_of([initial_value]).as_default() as graph:
            self._adopt(_build(initial_value, graph, options))
        if shape is not None:
            self.set_shape(shape)
        if callable(caching_device):
            self._cache_with(caching_device)
        self.constraint = constraint
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        graph.add_to_collections(keys + [GraphKeys.TRAINABLE_VARIABLES] * bool(trainable), self)

    def _adopt(self, state: _core.VariableState) -> None:
        self._state = state
        self._variable = state.handle
        self._cache: Tensor | None = None
        # The variables that start as copies of this one, each with the initializer that does so.
        self._copies: dict[Variable, Operation] = {}
        self.op: Operation = self._variable.op
        self.graph = self.op.graph
        self.dtype = state.dtype if state.is_resource else self._variable.dtype
        if type(self) is Variable:
            self.__class__ = _class_for(state)
        self.graph._extension(_ByNode).setdefault(self.op, self)

    def _cache_with(self, choose_device: Callable[[Operation], Any]) -> None:
        graph = self.graph
        with (
            graph.control_dependencies(None),
            graph.name_scope(self.op.name + "/"),
            graph.colocate_with(None, ignore_existing=True),
            graph.device(choose_device),
        ):
            self._cache = apply("Identity", self._state.snapshot, name="cache")

    def _import(self, variable_def: Any, import_scope: str | None) -> None:
        from shoal._v1.variables.variable_defs import from_variable_def

        prefix = f"{import_scope}/" if import_scope else ""
        find = get_default_graph().as_graph_element
        self._adopt(from_variable_def(variable_def, lambda name: find(prefix + name), prefix))

    def to_proto(self, export_scope: str | None = None) -> Any:
        """A VariableDef, or None if the variable is not under `export_scope`."""
        from shoal._v1.variables.variable_defs import renamer, to_variable_def

        return to_variable_def(self._state, renamer(export_scope))

    @staticmethod
    def from_proto(variable_def: Any, import_scope: str | None = None) -> Variable:
        return wrap(Variable(variable_def=variable_def, import_scope=import_scope)._state)

    @property
    def name(self) -> str:
        return self._variable.name

    @property
    def _shared_name(self) -> str:
        return self.op.name

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def shape(self) -> TensorShape:
        return self._state.shape

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        self._state.set_shape(as_shape(shape))

    @property
    def trainable(self) -> bool:
        return self._state.trainable

    @property
    def initializer(self) -> Operation:
        return self._state.initializer

    @property
    def initial_value(self) -> Tensor:
        return self._state.initial_value

    @property
    def _save_slice_info(self) -> Any:
        part = self._state.slice()
        return part and SaveSliceInfo(part.full_name, part.full_shape, part.offset, part.shape)

    def _set_save_slice_info(self, info: Any) -> None:
        self._state.set_slice(
            _core.VariableSlice(info.full_name, info.full_shape, info.var_offset, info.var_shape)
        )

    # Reading.

    def value(self) -> Tensor:
        """The variable as an operand."""
        return self._state.value() if self._cache is None else self._cache

    def read_value(self) -> Tensor:
        """A new read, which obeys the current control dependencies."""
        return self._state.read()

    def sparse_read(self, indices: TensorLike, name: str | None = None) -> Tensor:
        return self._state.sparse_read(operand(indices), name or "")

    def is_initialized(self, name: str | None = None) -> Tensor:
        return self._state.is_initialized()

    def initialized_value(self) -> Tensor:
        """Its value if it has one, and otherwise its initial value."""
        return self._state.initialized_value()

    def eval(self, session: Any = None) -> Any:
        return defaults.session_for(self, session).run(self)

    def _as_operand(self) -> Tensor:
        return self.value()

    def _as_graph_element(self) -> Tensor:
        return self._state.snapshot if self._state.is_resource else self._variable

    def _to_tensor(self, dtype: dtypes.DType | None, name: str | None, as_ref: bool) -> Tensor:
        if self._state.is_resource:
            return self._variable if dtype is dtypes.resource else self.value()
        return self._variable if as_ref else self.value()

    # Updating.

    def _update(
        self, op: str, operands: list[Any], name: str | None, read_value: bool = True, **attrs: Any
    ) -> Any:
        with self.graph.as_default():
            *indices, value = operands
            inputs = [*map(operand, indices), operand(value, self._state.dtype)]
        update = self._state.update(op, inputs, attrs, name or "")
        return self._state.value_after(update) if read_value else update

    def count_up_to(self, limit: int) -> Tensor:
        """Gives the value and adds one to it, or fails with OutOfRangeError at `limit`."""
        if self._state.is_resource:
            return apply("ResourceCountUpTo", self, limit=limit, T=self.dtype)
        return apply("CountUpTo", self, limit=limit)

    def load(self, value: Any, session: Any = None) -> None:
        """Sets the value at once, without adding to the graph."""
        feeds = {self.initializer.inputs[1]: value}
        defaults.session_for(self, session).run(self.initializer, feeds)

    def __getitem__(self, key: Any) -> Tensor:
        """A part of the value. Its method `assign` sets that part of the variable."""
        part = self.value()[key]
        if part.op.type != "StridedSlice":
            return part

        def assign(val: TensorLike, name: str | None = None) -> Tensor:
            masks = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
            attrs = {f"{mask}_mask": part.op.get_attr(f"{mask}_mask") for mask in masks}
            with name_scope(name, part.op.name + "/_assign/", [self]) as scope:
                operands = [*part.op.inputs[1:], convert(val, self._state.dtype, "value")]
                result: Tensor = self._update("StridedSliceAssign", operands, scope, **attrs)
                return result

        part.assign = assign  # type: ignore[attr-defined]
        return part

    def __copy__(self) -> Variable:
        return self

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


class RefVariable(Variable):
    """A VariableV2 node. A value that was read from it may show a later update."""

    def _ref(self) -> Tensor:
        return self._variable


class ResourceVariable(Variable):
    """A VarHandleOp node."""

    @property
    def handle(self) -> Tensor:
        return self._variable


def is_resource_variable(var: Any) -> bool:
    return isinstance(var, Variable) and var._state.is_resource
