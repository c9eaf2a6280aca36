"""The base of every layer."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import numbers
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from shoal._v1.framework import dtypes, nest
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import convert, is_tensor
from shoal._v1.framework.graph import as_operation, graph_of
from shoal._v1.framework.shapes import TensorShape, as_shape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.keras import constraints, initializers, regularizers, state
from shoal._v1.keras.holdings import Holder
from shoal._v1.keras.input_spec import check_inputs
from shoal._v1.ops import arrays, elementwise
from shoal._v1.ops.numerics import rounded_like, widened
from shoal._v1.variables.initializers import Constant
from shoal._v1.variables.partitioned import parts_of
from shoal._v1.variables.variable import Variable


class _Calls(threading.local):
    # The `training` of the call that this thread is in, which the layers inside it inherit.
    training: Any = None


_calls = _Calls()


@functools.cache
def parameters_of(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names of a function's parameters, with "**" if it takes any keyword."""
    parameters = inspect.signature(function).parameters.values()
    return tuple("**" if p.kind is p.VAR_KEYWORD else p.name for p in parameters)


def mask_of(x: Any) -> Tensor | None:
    return getattr(x, "_keras_mask", None)


def _as_inputs(inputs: Any) -> Any:
    """Numbers and arrays become tensors. A mapping of features is left as it is."""
    if isinstance(inputs, Mapping):
        return inputs
    if all(isinstance(x, numbers.Number) for x in nest.flatten(inputs)):
        return convert(inputs)
    plain = (np.ndarray, np.generic, numbers.Number)
    return nest.map_structure(lambda x: convert(x) if isinstance(x, plain) else x, inputs)


def _listed(members: Any) -> list[Any]:
    return [member for member in nest.flatten(members) if member is not None]


class Layer(Holder):
    """Makes its variables when it is first called, under the name scope of that call.

    A subclass makes them in build() with add_weight(), and computes in call(). The variables join
    the graph's collections. Losses and updates do not: a program takes them from the layer.
    """

    built = False
    supports_masking = False
    input_spec: Any = None

    def __init__(
        self,
        trainable: bool = True,
        name: str | None = None,
        dtype: Any = None,
        dynamic: bool = False,
        *,
        activity_regularizer: Any = None,
        weights: Any = None,
        input_shape: Any = None,
        input_dim: int | None = None,
        batch_size: int | None = None,
        batch_input_shape: Any = None,
    ) -> None:
        if dynamic:
            raise NotImplementedError("a dynamic layer needs eager execution, which Shoal lacks")
        super().__init__(trainable)
        self._name = name or state.unused_name(state.snake_case(type(self).__name__))
        self._dtype = None if dtype is None else dtypes.as_base_dtype(dtype).name
        self.activity_regularizer = regularizers.get(activity_regularizer)
        self._initial_weights = list(() if weights is None else weights)
        if input_shape is None and input_dim is not None:
            input_shape = [input_dim]
        if batch_input_shape is None and input_shape is not None:
            batch_input_shape = [batch_size, *input_shape]
        self._batch_input_shape = batch_input_shape and tuple(batch_input_shape)
        # The inputs and the outputs of each call. It is no list, in which weights are looked for.
        self._applications: collections.deque[tuple[Any, Any]] = collections.deque()

    @property
    def name(self) -> str:
        return self._name

    @property
    def dtype(self) -> str | None:
        """The type of its weights. Unless it was given, it is that of the first input."""
        return self._dtype

    # What a subclass overrides.

    def build(self, input_shape: Any) -> None:
        """Makes the variables."""
        self.built = True

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return inputs

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """The mask of the outputs, from that of the inputs."""
        return mask if self.supports_masking else None

    def compute_output_shape(self, input_shape: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define compute_output_shape")

    def get_config(self) -> dict[str, Any]:
        config = {"name": self.name, "trainable": self.trainable, "dtype": self.dtype}
        shape = self._batch_input_shape
        return config if shape is None else {**config, "batch_input_shape": shape}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Any:
        return cls(**config)

    # What a subclass calls.

    def add_weight(
        self,
        name: str | None = None,
        shape: Any = None,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
        use_resource: bool | None = None,
        **options: Any,
    ) -> Any:
        """`options` are those of get_variable, or a `getter` that makes the variable instead."""
        if self._initial_weights:
            value = np.asarray(self._initial_weights.pop(0))
            as_shape(shape).assert_is_compatible_with(value.shape)
            initializer = Constant(value)
        if isinstance(initializer, (str, Mapping, type)):
            initializer = initializers.get(initializer)
        variable = self._make_weight(
            name=name,
            shape=as_shape(() if shape is None else shape),
            dtype=dtypes.as_base_dtype(dtype or self.dtype or state.floatx()),
            initializer=initializer,
            regularizer=regularizers.get(regularizer),
            trainable=trainable is None or bool(trainable),
            constraint=constraints.get(constraint),
            use_resource=use_resource,
            **options,
        )
        self._hold_weight(variable)
        return variable

    def add_variable(self, *args: Any, **kwargs: Any) -> Any:
        return self.add_weight(*args, **kwargs)

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        """Lists tensors, or functions that build them, in `losses`."""
        for loss in _listed(losses):
            if callable(loss):
                self._callable_losses.append(loss)
            else:
                self._losses.append(convert(loss))

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        """Lists ops that should run with each training step, in `updates`."""
        self._updates += [as_operation(x() if callable(x) else x) for x in _listed(updates)]

    # Where the variables and the nodes go. tf.layers has other ways.

    def _hold_weight(self, variable: Any) -> None:
        for part in parts_of(variable):
            if isinstance(part, Variable):
                held = self._trainable_weights if part.trainable else self._non_trainable_weights
                held += [] if part in held else [part]

    def _make_weight(self, regularizer: Any, getter: Any = None, **request: Any) -> Any:
        variable = (getter or _new_variable)(**request)
        if regularizer is not None:
            self.add_loss([functools.partial(_penalty, regularizer, v) for v in parts_of(variable)])
        return variable

    def _own_scope(self) -> AbstractContextManager[Any]:
        return name_scope(self.name)

    def _whole_variables(self) -> AbstractContextManager[None]:
        """The weights that are added inside it are not partitioned."""
        return contextlib.nullcontext()

    # Calling.

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "_applications"):
            raise RuntimeError(f"{type(self).__name__}.__init__ must call super().__init__()")
        with graph_of(nest.flatten(inputs)).as_default():
            inputs = _as_inputs(inputs)
            with self._own_scope(), self._with_arguments(inputs, len(args), kwargs) as mask:
                check_inputs(self.input_spec, inputs, self.name)
                if not self.built:
                    self._build_for(inputs)
                outputs = self.call(inputs, *args, **kwargs)
                if self.activity_regularizer is not None:
                    self.add_loss([self._activity_loss(y) for y in nest.flatten(outputs)])
                self._attach_masks(inputs, mask, outputs)
        self._applications.append((inputs, outputs))
        return outputs

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return self(inputs, *args, **kwargs)

    @contextlib.contextmanager
    def _with_arguments(self, inputs: Any, given: int, kwargs: dict[str, Any]) -> Iterator[Any]:
        """Adds the inputs' mask and the caller's `training`, if call() takes and lacks them."""
        parameters = parameters_of(type(self).call)
        # Those after `self`, `inputs` and the ones that were given by position.
        unfilled = {*parameters[2 + given :], *(["**"] if "**" in parameters else [])}

        def takes(name: str) -> bool:
            return name in unfilled or ("**" in unfilled and name not in parameters)

        mask = kwargs.get("mask")
        if mask is None and _listed(masks := nest.map_structure(mask_of, inputs)):
            mask = masks
            kwargs.update({"mask": mask} if takes("mask") else {})
        outer, training = _calls.training, kwargs.pop("training", None)
        _calls.training = outer if training is None else training
        if takes("training") and _calls.training is not None:
            kwargs["training"] = _calls.training
        try:
            yield mask
        finally:
            _calls.training = outer

    def _build_for(self, inputs: Any) -> None:
        leaves = nest.flatten(inputs)
        if self._dtype is None and leaves and is_tensor(leaves[0]):
            self._dtype = leaves[0].dtype.base_dtype.name
        has_shapes = all(hasattr(x, "shape") for x in leaves)
        self.build(nest.map_structure(lambda x: as_shape(x.shape), inputs) if has_shapes else None)
        self.built = True

    def _activity_loss(self, outputs: Tensor) -> Tensor | None:
        total = self.activity_regularizer(outputs)
        if total is None:
            return None
        wide = widened(total)
        mean = elementwise.div_no_nan(wide, elementwise.cast(arrays.shape(outputs)[0], wide.dtype))
        return rounded_like(mean, total)

    def _attach_masks(self, inputs: Any, mask: Any, outputs: Any) -> None:
        leaves = nest.flatten(outputs)
        if all(mask_of(y) is not None for y in leaves):
            return
        for y, own in zip(leaves, nest.flatten(self.compute_mask(inputs, mask)), strict=False):
            if isinstance(y, Tensor) and (own is not None or mask_of(y) is None):
                vars(y)["_keras_mask"] = own

    def _inputs_so_far(self) -> list[Any]:
        return [inputs for inputs, _ in self._applications]

    def _first_application(self) -> tuple[Any, Any]:
        if not self._applications:
            raise AttributeError(f"the layer {self.name} has not been called yet")
        return self._applications[0]

    @property
    def input(self) -> Any:
        return self._first_application()[0]

    @property
    def output(self) -> Any:
        return self._first_application()[1]


def _new_variable(
    shape: TensorShape,
    dtype: dtypes.DType,
    initializer: Any,
    use_resource: bool | None,
    partitioner: Any = None,
    **options: Any,
) -> Variable:
    """As in TensorFlow, only a `getter` heeds a partitioner."""
    if initializer is None:
        initializer = initializers.get("glorot_uniform" if dtype.is_floating else "zeros")
    value = initializer
    if callable(initializer):
        value = functools.partial(initializer, shape.as_list(), dtype=dtype)
    return Variable(value, dtype=dtype, use_resource=use_resource is not False, **options)


def _penalty(regularizer: Callable[[Variable], Tensor | None], weight: Variable) -> Tensor | None:
    with name_scope(f"{weight.op.name}/Regularizer/", values=[weight]):
        return regularizer(weight)
