"""Variable scopes: names, sharing and defaults for get_variable."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, ParamSpec

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.context import get_collection, name_scope
from shoal._v1.framework.graph import GraphKeys, get_default_graph, graph_of
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.variables import initializers, store
from shoal._v1.variables.settings import open_scopes
from shoal._v1.variables.store import AUTO_REUSE
from shoal._v1.variables.variable import Variable, VariableAggregation, VariableSynchronization

__all__ = [
    "AUTO_REUSE", "VariableScope", "get_local_variable", "get_variable", "get_variable_scope",
    "no_regularizer", "variable_scope",
]  # fmt: skip

_Arguments = ParamSpec("_Arguments")

# What a scope hands to the scopes and the variables inside it, unless they say otherwise.
_INHERITED = (
    "initializer", "regularizer", "caching_device", "partitioner", "dtype", "use_resource",
    "constraint",
)  # fmt: skip


def no_regularizer(_: Any) -> None:
    """Turns off the regularizer of an enclosing scope."""


class VariableScope:
    """A prefix for the names of variables, and defaults for get_variable."""

    def __init__(
        self,
        reuse: Any,
        name: str = "",
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        name_scope: str = "",
        dtype: Any = dtypes.float32,
        use_resource: bool | None = None,
        constraint: Any = None,
    ) -> None:
        self.reuse = reuse
        self.name = name
        self.initializer = initializer
        self.regularizer = regularizer
        self.caching_device = caching_device
        self.partitioner = partitioner
        self.custom_getter = custom_getter
        self.original_name_scope = name_scope
        self.dtype = dtype
        self.use_resource = use_resource
        self.constraint = constraint

    def reuse_variables(self) -> None:
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        self.regularizer = regularizer

    def set_caching_device(self, caching_device: Any) -> None:
        self.caching_device = caching_device

    def set_partitioner(self, partitioner: Any) -> None:
        self.partitioner = partitioner

    def set_custom_getter(self, custom_getter: Any) -> None:
        self.custom_getter = custom_getter

    def set_dtype(self, dtype: Any) -> None:
        self.dtype = dtype

    def set_use_resource(self, use_resource: bool | None) -> None:
        self.use_resource = use_resource

    def get_collection(self, name: str) -> list[Any]:
        return get_collection(name, self._qualify(""))

    def global_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def trainable_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def _qualify(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


def get_variable_scope() -> VariableScope:
    scopes = open_scopes()
    if scopes.current is None:
        scopes.current = VariableScope(False)
    current: VariableScope = scopes.current
    return current


def _chain(inner: Callable[..., Any], outer: Callable[..., Any] | None) -> Callable[..., Any]:
    """A custom getter that sees `outer` as the getter beneath it."""
    if outer is None:
        return inner
    return lambda getter, *args, **kwargs: inner(functools.partial(outer, getter), *args, **kwargs)


@contextlib.contextmanager
def _opened(scope: VariableScope, is_reentry: bool) -> Iterator[None]:
    scopes, outer = open_scopes(), get_variable_scope()
    with (scopes.names.entered_again if is_reentry else scopes.names.opened)(scope.name):
        scopes.current = scope
        try:
            yield
        finally:
            scopes.current = outer


class _Reusable:
    """A context that may be entered any number of times, or decorate a function."""

    def __init__(self, make: Callable[[], AbstractContextManager[VariableScope]]) -> None:
        self._make = make
        self._entered: list[AbstractContextManager[VariableScope]] = []

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def within(*args: Any, **kwargs: Any) -> Any:
            with self._make():
                return function(*args, **kwargs)

        return within

    def __enter__(self) -> VariableScope:
        context = self._make()
        scope = context.__enter__()
        self._entered.append(context)
        return scope

    def __exit__(self, *failure: Any) -> None:
        self._entered.pop().__exit__(*failure)


def _reusable(
    function: Callable[_Arguments, Iterator[VariableScope]],
) -> Callable[_Arguments, _Reusable]:
    opener = contextlib.contextmanager(function)

    @functools.wraps(function)
    def make(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Reusable:
        return _Reusable(lambda: opener(*args, **kwargs))

    return make


@_reusable
def variable_scope(
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    values: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    constraint: Any = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """Opens a scope inside the current one, or enters again one that was opened before."""
    if name_or_scope is None and default_name is None:
        raise TypeError("variable_scope needs a name_or_scope or a default_name")
    if not isinstance(name_or_scope, (str, VariableScope, type(None))):
        raise TypeError(f"name_or_scope must be a string or a VariableScope, not {name_or_scope!r}")
    if name_or_scope is None and reuse:
        raise ValueError("reuse=True cannot be used without a name_or_scope")
    given = (initializer, regularizer, caching_device, partitioner, dtype, use_resource, constraint)

    with contextlib.ExitStack() as stack:
        graph = stack.enter_context(graph_of(values or ()).as_default())
        if isinstance(name_or_scope, VariableScope):
            scope, last_name = copy.copy(name_or_scope), name_or_scope.name.rpartition("/")[2]
        else:
            scope = copy.copy(get_variable_scope())
            last_name = (default_name if name_or_scope is None else name_or_scope) or ""
            scope.name = scope._qualify(last_name)
            if name_or_scope is None:
                scope.name += open_scopes().names.unused_suffix(scope.name)
        if auxiliary_name_scope and last_name:
            stack.enter_context(name_scope(last_name))
        if not isinstance(name_or_scope, VariableScope):
            scope.original_name_scope = graph._name_prefix()
        scope.reuse = reuse or scope.reuse
        vars(scope).update((k, v) for k, v in zip(_INHERITED, given, strict=True) if v is not None)
        if custom_getter is not None:
            scope.custom_getter = _chain(custom_getter, scope.custom_getter)
        stack.enter_context(_opened(scope, isinstance(name_or_scope, VariableScope)))
        yield scope


def _ask(custom_getter: Any, **request: Any) -> Any:
    with get_default_graph().name_scope(None):
        if custom_getter is None:
            return store.get(**request)
        if not callable(custom_getter):
            raise ValueError(f"custom_getter must be callable, not {custom_getter!r}")
        return custom_getter(store.get, **request)


def get_variable(
    name: str | bytes,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """Makes the variable `name` of the current variable scope or, under `reuse`, finds it.

    `initializer` is a function of the shape, or the initial value itself. With a partitioner, the
    result is a PartitionedVariable.
    """
    scope = get_variable_scope()
    if dtype is not None:
        initializer = store.of_dtype(initializer, dtypes.as_base_dtype(dtype))
    given = (initializer, regularizer, caching_device, partitioner, dtype, use_resource, constraint)
    pairs = zip(_INHERITED, given, strict=True)
    return _ask(
        scope.custom_getter if custom_getter is None else custom_getter,
        name=scope._qualify(name.decode() if isinstance(name, bytes) else name),
        shape=shape,
        reuse=scope.reuse,
        trainable=trainable,
        collections=collections,
        validate_shape=validate_shape,
        synchronization=synchronization,
        aggregation=aggregation,
        **{key: getattr(scope, key) if value is None else value for key, value in pairs},
    )


def get_local_variable(name: str, *args: Any, collections: Any = None, **kwargs: Any) -> Any:
    """Like get_variable, for a variable that is neither trained nor saved."""
    keys = [GraphKeys.LOCAL_VARIABLES, *(collections or ())]
    kwargs.update(trainable=False, collections=keys)
    return get_variable(name, *args, **kwargs)


def unused_variable_name(name: str) -> str:
    """`name` in the current variable scope, with a suffix if a node has it already."""
    graph = get_default_graph()
    with graph.name_scope(None):
        return str(graph.unique_name(get_variable_scope()._qualify(name), mark_as_used=False))


def get_state_variable(
    name: str,
    shape: TensorShape,
    dtype: dtypes.DType,
    initializer: Any,
    reuse: Any = None,
    trainable: bool = False,
    use_resource: bool | None = None,
) -> Variable:
    """get_variable for the library's own state: never partitioned, regularized or constrained.

    `name` has its scope already. Unless `shape` is fully known, `initializer` takes no arguments.
    """
    variable: Variable = _ask(
        get_variable_scope().custom_getter,
        name=name,
        shape=shape if shape.is_fully_defined() else None,
        dtype=dtype,
        initializer=initializer,
        reuse=reuse,
        trainable=trainable,
        validate_shape=shape.is_fully_defined(),
        use_resource=use_resource,
    )
    return variable


def get_library_variable(
    shape: TensorShape, initializer: _core.Initializer, options: _core.VariableOptions
) -> Variable:
    """Makes a variable that C++ asks for, such as an optimizer's slot. It is always a new one."""
    builder = initializers.FromBuilder(initializer, options.dtype)
    return get_state_variable(
        unused_variable_name(options.name),
        shape,
        builder.dtype,
        builder if shape.is_fully_defined() else lambda: builder([]),
        trainable=options.trainable,
        use_resource=options.use_resource,
    )


def list_slot(slot: Variable) -> None:
    """Is told of each slot that C++ makes in the rows of a growing table."""
    slot.graph.add_to_collection(GraphKeys.GLOBAL_VARIABLES, slot)
