"""The base of layers: where their variables live, and the function that goes with each class."""

from __future__ import annotations

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

from shoal._v1.framework import dtypes, nest
from shoal._v1.framework.context import add_to_collection, get_collection_ref, name_scope
from shoal._v1.framework.convert import convert_to_tensor, is_tensor
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import arrays, elementwise
from shoal._v1.ops.numerics import rounded_like, widened
from shoal._v1.variables.scope import AUTO_REUSE, VariableScope, get_variable, variable_scope
from shoal._v1.variables.variable import Variable

Regularizer = Callable[[Tensor], Tensor] | None


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


class Layer:
    """Makes its variables in a variable scope of its own, and then reuses them.

    A subclass makes them in build() with add_weight(), and computes in call(). The first call
    builds the layer, unless build() has been called and has set `built`.
    """

    def __init__(
        self,
        trainable: bool = True,
        name: str | None = None,
        dtype: dtypes.DType | None = None,
        activity_regularizer: Regularizer = None,
        _scope: Any = None,
        _reuse: Any = None,
    ) -> None:
        self.trainable = trainable
        self.name = name or _snake_case(type(self).__name__)
        self.dtype = dtype
        self.activity_regularizer = activity_regularizer
        self.built = False
        self.weights: list[Variable] = []
        self.trainable_weights: list[Variable] = []
        self.updates: list[Operation] = []
        self.losses: list[Tensor] = []
        # An unnamed layer that reuses variables means those of the first layer of its kind.
        self._wanted_scope = _scope or (self.name if _reuse else None)
        self._scope: VariableScope | None = None
        self._reuse = _reuse

    @property
    def variables(self) -> list[Variable]:
        return self.weights

    @property
    def trainable_variables(self) -> list[Variable]:
        return self.trainable_weights

    def build(self, input_shape: TensorShape) -> None:
        """Makes the variables."""
        self.built = True

    def call(self, inputs: Any) -> Any:
        return inputs

    def _variable_scope(self) -> VariableScope:
        """It lies inside the scope in which the layer is first used."""
        if self._scope is None:
            with variable_scope(self._wanted_scope, self.name, reuse=self._reuse) as scope:
                self._scope = scope
        return self._scope

    @contextlib.contextmanager
    def _in_own_scope(self) -> Iterator[None]:
        scope = self._variable_scope()
        reuse = AUTO_REUSE if self.built and not scope.reuse else None
        with (
            variable_scope(scope, reuse=reuse, auxiliary_name_scope=False),
            name_scope(scope.original_name_scope),
        ):
            yield

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: dtypes.DType | None = None,
        initializer: Any = None,
        regularizer: Regularizer = None,
        trainable: bool = True,
        constraint: Callable[[Tensor], Tensor] | None = None,
    ) -> Variable:
        penalties = get_collection_ref(GraphKeys.REGULARIZATION_LOSSES)
        earlier = len(penalties)
        trainable = trainable and self.trainable
        with self._in_own_scope():
            variable: Variable = get_variable(
                name,
                shape,
                dtype or self.dtype,
                initializer,
                regularizer,
                trainable,
                constraint=constraint,
            )
        self.losses += penalties[earlier:]
        if not any(variable is known for known in self.weights):
            self.weights.append(variable)
            if trainable:
                self.trainable_weights.append(variable)
        return variable

    add_variable = add_weight

    def add_update(self, update: Tensor) -> None:
        """Lists an op that should run with each training step, in UPDATE_OPS."""
        self.updates.append(update.op)
        add_to_collection(GraphKeys.UPDATE_OPS, update.op)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(inputs, (list, tuple)) or not any(map(is_tensor, inputs)):
            inputs = convert_to_tensor(inputs)
        with self._in_own_scope():
            if not self.built:
                self.dtype = self.dtype or nest.flatten(inputs)[0].dtype.base_dtype
                self.build(nest.map_structure(lambda x: x.shape, inputs))
                self.built = True
            outputs = self.call(inputs, *args, **kwargs)
            if self.activity_regularizer is not None:
                self._penalize(outputs)
        return outputs

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return self(inputs, *args, **kwargs)

    def _penalize(self, outputs: Tensor) -> None:
        assert self.activity_regularizer is not None
        total = self.activity_regularizer(outputs)
        wide = widened(total)
        mean = elementwise.div_no_nan(wide, elementwise.cast(arrays.shape(outputs)[0], wide.dtype))
        self.losses.append(rounded_like(mean, total))
        add_to_collection(GraphKeys.REGULARIZATION_LOSSES, self.losses[-1])


def known_size(shape: TensorShape, axis: int, layer: Layer) -> int:
    if shape.ndims is not None and not -shape.ndims <= axis < shape.ndims:
        raise ValueError(f"{layer.name} has the axis {axis}, which its input, {shape}, lacks")
    size = None if shape.ndims is None else shape.as_list()[axis]
    if size is None:
        raise ValueError(f"{layer.name} must know the size of axis {axis} of its input, {shape}")
    return int(size)


def as_function(kind: type[Layer], training_before: str | None = None) -> Callable[..., Any]:
    """The function that makes such a layer and calls it, once.

    It takes `inputs`, the layer's own arguments and `reuse`. A layer that behaves differently in
    training names the argument that `training` goes before.
    """
    keyword = inspect.Parameter.POSITIONAL_OR_KEYWORD
    own = [p for p in inspect.signature(kind).parameters.values() if p.kind is keyword]
    if training_before is not None:
        place = [p.name for p in own].index(training_before)
        own.insert(place, inspect.Parameter("training", keyword, default=False))
    own.insert(
        [p.name for p in own].index("name") + 1,
        inspect.Parameter("reuse", keyword, default=None),
    )
    signature = inspect.Signature([inspect.Parameter("inputs", keyword), *own])

    def function(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        inputs, reuse, scope = (
            given.pop("inputs"),
            given.pop("reuse", None),
            given.pop("name", None),
        )
        mode = {"training": given.pop("training")} if "training" in given else {}
        return kind(**given, _scope=scope, _reuse=reuse)(inputs, **mode)

    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = _snake_case(kind.__name__)
    function.__doc__ = kind.__doc__
    return function
