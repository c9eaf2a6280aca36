"""The base of tf.layers: a Keras layer whose variables live in a variable scope."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from shoal._v1.framework.context import add_to_collection, get_collection_ref, name_scope
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.keras import layer as keras
from shoal._v1.keras.state import snake_case
from shoal._v1.variables.scope import AUTO_REUSE, VariableScope, get_variable, variable_scope


class Layer(keras.Layer):
    """Makes its variables with get_variable, in a scope of its own, and then reuses them.

    Its losses and updates also go into the collections REGULARIZATION_LOSSES and UPDATE_OPS.
    """

    def __init__(
        self,
        trainable: bool = True,
        name: str | VariableScope | None = None,
        dtype: Any = None,
        *,
        _scope: Any = None,
        _reuse: Any = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(name, VariableScope):
            name, _scope = name.name, _scope or name
        named_scope = _scope.name if isinstance(_scope, VariableScope) else _scope
        super().__init__(trainable, name or named_scope, dtype, **kwargs)
        self._base_name = name or snake_case(type(self).__name__)
        self._wanted_scope = _scope
        self._scope: VariableScope | None = None
        self._reuse = _reuse

    @property
    def scope_name(self) -> str:
        if self._scope is None:
            raise ValueError(f"the layer {self.name} has no scope until it is first used")
        return self._scope.name

    def _variable_scope(self) -> VariableScope:
        """It lies inside the scope in which the layer is first used."""
        if self._scope is None:
            # An unnamed layer that reuses variables means those of the first layer of its kind.
            wanted = self._wanted_scope or (self._base_name if self._reuse else None)
            with variable_scope(wanted, self._base_name, reuse=self._reuse) as scope:
                self._scope = scope
        return self._scope

    @contextlib.contextmanager
    def _own_scope(self) -> Iterator[None]:
        scope = self._variable_scope()
        reuse = AUTO_REUSE if self.built and not scope.reuse else None
        with (
            variable_scope(scope, reuse=reuse, auxiliary_name_scope=False),
            name_scope(scope.original_name_scope),
        ):
            yield

    @contextlib.contextmanager
    def _whole_variables(self) -> Iterator[None]:
        scope = self._variable_scope()
        partitioner = scope.partitioner
        scope.set_partitioner(None)
        try:
            yield
        finally:
            scope.set_partitioner(partitioner)

    def _make_weight(self, regularizer: Any, getter: Any = None, **request: Any) -> Any:
        penalties = get_collection_ref(GraphKeys.REGULARIZATION_LOSSES)
        earlier = len(penalties)
        request["trainable"] &= bool(self.trainable)
        with self._own_scope():
            variable = (getter or get_variable)(regularizer=regularizer, **request)
        self._losses += penalties[earlier:]
        return variable

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        known, unbuilt = len(self._losses), len(self._callable_losses)
        super().add_loss(losses, inputs)
        while len(self._callable_losses) > unbuilt:
            super().add_loss(self._callable_losses.pop(unbuilt)())
        for loss in self._losses[known:]:
            add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        known = len(self._updates)
        super().add_update(updates, inputs)
        for update in self._updates[known:]:
            add_to_collection(GraphKeys.UPDATE_OPS, update)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """The first call may give a `scope`, in place of the one that is named after the layer."""
        scope = kwargs.pop("scope", None)
        self._wanted_scope = getattr(self, "_wanted_scope", None) or scope
        return super().__call__(inputs, *args, **kwargs)


def as_function(kind: type[Layer], ending: str = "name reuse") -> Callable[..., Any]:
    """The function that makes such a layer and calls it, once.

    It takes `inputs`, the layer's own arguments, and last those in `ending`. That names `training`
    if the layer behaves differently in training.
    """
    keyword = inspect.Parameter.POSITIONAL_OR_KEYWORD
    own = {p.name: p for p in inspect.signature(kind).parameters.values() if p.kind is keyword}
    own["reuse"] = inspect.Parameter("reuse", keyword, default=None)
    training = inspect.Parameter("training", keyword, default=False)
    last = [own.pop(name, training) for name in ending.split()]
    signature = inspect.Signature([inspect.Parameter("inputs", keyword), *own.values(), *last])

    def function(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        inputs, scope = given.pop("inputs"), given.pop("name", None)
        mode = {"training": given.pop("training", False)} if training in last else {}
        reuse = given.pop("reuse", None)
        return kind(**given, _scope=scope, _reuse=reuse)(inputs, **mode)

    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = snake_case(kind.__name__)
    function.__doc__ = inspect.getdoc(kind)
    return function
