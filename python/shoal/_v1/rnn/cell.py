"""The base of recurrent cells, and the private helpers that programs' own cells import."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from shoal._v1.framework import dtypes, nest
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, constant_value, convert, is_tensor
from shoal._v1.framework.shapes import as_shape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.activations import bias_add
from shoal._v1.nn.layer import Layer
from shoal._v1.ops import arrays, linalg, sources
from shoal._v1.variables.initializers import Zeros
from shoal._v1.variables.scope import get_variable, get_variable_scope, variable_scope

_WEIGHTS_VARIABLE_NAME = "kernel"
_BIAS_VARIABLE_NAME = "bias"


class RNNCell(Layer):
    """Maps a batch of inputs and a state to an output and the next state.

    A subclass gives `state_size` and `output_size`, and overrides call(), or `__call__` itself. A
    size is a number or a TensorShape, without the batch, or a nest of those.
    """

    @property
    def state_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define state_size")

    @property
    def output_size(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define output_size")

    def zero_state(self, batch_size: TensorLike, dtype: Any) -> Any:
        with name_scope(f"{type(self).__name__}ZeroState", values=[batch_size]):
            return _zero_state_tensors(self.state_size, batch_size, dtype)

    def get_initial_state(
        self, inputs: TensorLike = None, batch_size: TensorLike = None, dtype: Any = None
    ) -> Any:
        if inputs is not None:
            batch_size, dtype = arrays.shape(inputs)[0], dtype or inputs.dtype
        if batch_size is None or dtype is None:
            raise ValueError("an initial state needs inputs, or else a batch_size and a dtype")
        return self.zero_state(batch_size, dtype)

    def __call__(
        self, inputs: Any, state: Any, scope: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        return super().__call__(inputs, state, *args, scope=scope, **kwargs)

    @contextlib.contextmanager
    def _own_scope(self) -> Iterator[None]:
        """The variables that call() gets for itself are the cell's weights too."""

        def hold(getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            self._hold_weight(variable := getter(*args, **kwargs))
            return variable

        with (
            super()._own_scope(),
            variable_scope(get_variable_scope(), custom_getter=hold, auxiliary_name_scope=False),
        ):
            yield


class LayerRNNCell(RNNCell):
    """A cell that makes its variables in build()."""


def _lacking(cell: Any) -> list[str]:
    """What an object lacks to serve as a cell. It does not evaluate the properties."""
    names = set(dir(cell))
    lacking = [name for name in ("output_size", "state_size", "__call__") if name not in names]
    return lacking if names & {"zero_state", "get_initial_state"} else [*lacking, "zero_state"]


def _like_rnncell(cell: Any) -> bool:
    return not _lacking(cell)


def assert_like_rnncell(cell_name: str, cell: Any) -> None:
    if lacking := _lacking(cell):
        raise TypeError(f"{cell_name} ({cell!r}) is not an RNNCell: it lacks {', '.join(lacking)}")


def _concat(prefix: Any, suffix: Any, static: bool = False) -> Any:
    """Joins two shapes, each a size or several, as a tensor or, if `static`, as a list."""
    if static:
        return [size for part in (prefix, suffix) for size in _known_sizes(part)]
    parts = [convert(x if is_tensor(x) else as_shape(x), dtypes.int32) for x in (prefix, suffix)]
    return arrays.concat([arrays.reshape(part, [-1]) for part in parts], 0)


def _known_sizes(shape: Any) -> list[int | None]:
    if not is_tensor(shape):
        return as_shape([None] if shape is None else shape).as_list()
    value = constant_value(shape)
    return [None] * (shape.shape.num_elements() or 1) if value is None else value.ravel().tolist()


def _zero_state_tensors(state_size: Any, batch_size: TensorLike, dtype: Any) -> Any:
    def zeros(size: Any) -> Tensor:
        shape = _concat(batch_size, size, static=True)
        state = sources.zeros(_concat(batch_size, size) if None in shape else shape, dtype)
        state.set_shape(shape)
        return state

    return nest.map_structure(zeros, state_size)


def _matrices(args: Any) -> list[Tensor]:
    matrices = [convert(x) for x in (args if nest.is_sequence(args) else [args])]
    if not matrices or any(x.shape.rank != 2 or x.shape[1].value is None for x in matrices):
        raise ValueError(f"a linear map needs matrices of known widths, not {args!r}")
    return matrices


class _Linear:
    """A map of matrices that lie side by side, with the variables of the current scope."""

    def __init__(
        self,
        args: Any,
        output_size: int,
        build_bias: bool,
        bias_initializer: Any = None,
        kernel_initializer: Any = None,
    ) -> None:
        matrices = _matrices(args)
        dtype = matrices[0].dtype.base_dtype
        shape = [sum(int(x.shape[1]) for x in matrices), output_size]
        self._weights = get_variable(_WEIGHTS_VARIABLE_NAME, shape, dtype, kernel_initializer)
        self._biases = None
        if build_bias:
            with variable_scope(get_variable_scope(), auxiliary_name_scope=False) as unpartitioned:
                unpartitioned.set_partitioner(None)
                start = Zeros() if bias_initializer is None else bias_initializer
                self._biases = get_variable(_BIAS_VARIABLE_NAME, [output_size], dtype, start)

    def __call__(self, args: Any) -> Tensor:
        product = linalg.matmul(arrays.concat(_matrices(args), 1), self._weights)
        return product if self._biases is None else bias_add(product, self._biases)


def _linear(
    args: Any,
    output_size: int,
    bias: bool,
    bias_initializer: Any = None,
    kernel_initializer: Any = None,
) -> Tensor:
    return _Linear(args, output_size, bias, bias_initializer, kernel_initializer)(args)
