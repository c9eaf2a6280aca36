"""The dataset of what a Python generator yields."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from shoal import _core
from shoal._v1.data import structure
from shoal._v1.data.specs import TensorSpec
from shoal._v1.data.structure import Nested
from shoal._v1.framework import dtypes, literals
from shoal._v1.framework.apply import apply
from shoal._v1.framework.convert import convert
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.ops.python import py_func


def _as_component(value: Any, spec: TensorSpec) -> Any:
    try:
        if spec.dtype is dtypes.string:
            array = literals.to_array(value, spec.dtype)
        else:
            # A copy, as the generator may fill the same array again.
            array = np.array(value, spec.dtype.as_numpy_dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(
            f"the generator yielded {value!r}, which is no {spec.dtype.name}"
        ) from error
    if not spec.shape.is_compatible_with(array.shape):
        raise ValueError(f"the generator yielded the shape {array.shape}, not {spec.shape}")
    return array


class _Passes:
    """The generator's runs, of which each iterator has its own."""

    def __init__(self, generator: Callable[..., Iterable[Any]], element_spec: Nested) -> None:
        self._generator, self._element_spec = generator, element_spec
        self._specs = structure.flatten(element_spec)
        self._numbers = itertools.count()
        self._running: dict[int, Iterator[Any]] = {}

    def begin(self, *arguments: Any) -> np.int64:
        number = next(self._numbers)
        # The generator is called for the first element, so that its failure takes that one's place.
        started = itertools.starmap(self._generator, [arguments])
        self._running[number] = itertools.chain.from_iterable(started)
        return np.int64(number)

    def advance(self, number: int) -> list[Any]:
        values = structure.flatten_up_to(self._element_spec, next(self._running[number]))
        return list(map(_as_component, values, self._specs))

    def end(self, number: int) -> int:
        self._running.pop(number, None)
        return number


def generator_dataset(
    generator: Callable[..., Iterable[Any]], element_spec: Nested, args: Iterable[Any]
) -> _core.Dataset:
    if not callable(generator):
        raise TypeError(f"`generator` must be callable, not {generator!r}")
    specs = structure.flatten(element_spec)
    if not all(isinstance(spec, TensorSpec) for spec in specs):
        raise TypeError(f"a generator yields dense tensors only, not {element_spec!r}")
    graph, passes = get_default_graph(), _Passes(generator, element_spec)
    arguments = [convert(value, name="args") for value in args]
    number = structure.flat_spec(TensorSpec([], dtypes.int64))

    def trace(name: str, call: Callable[..., Any], types: list[Any]) -> _core.TracedFunction:
        def build(state: Sequence[_core.Component]) -> Any:
            return py_func(call, [part.values for part in state] or arguments, types)

        return _core.trace_on_element(graph, name, [] if call == passes.begin else number, build)

    begin = trace("generator_begin", passes.begin, [dtypes.int64])
    flat = structure.flat_spec(element_spec)
    handle = apply(
        "GeneratorDataset",
        begin.captures,
        [],
        [],
        init_func=begin,
        next_func=trace("generator_next", passes.advance, [spec.dtype for spec in specs]),
        finalize_func=trace("generator_end", passes.end, [dtypes.int64]),
        Tinit_func_args=[capture.dtype for capture in begin.captures],
        Tnext_func_args=[],
        Tfinalize_func_args=[],
        **_core.spec_attrs(flat),
    )
    return _core.Dataset(handle, flat)
