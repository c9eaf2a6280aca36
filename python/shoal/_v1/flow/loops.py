"""Loops within a step. `swap_memory` moves tensors off a GPU, so it has no effect on them."""

from collections.abc import Callable, Sequence
from typing import Any

from shoal import _core
from shoal._v1.flow import structure
from shoal._v1.flow.indexed_slices import IndexedSlices
from shoal._v1.flow.tensor_array import TensorArray
from shoal._v1.framework import dtypes, nest
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.framework.shapes import TensorShape, as_shape
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor


def _options(parallel_iterations: int, back_prop: bool, scope: str) -> _core.LoopOptions:
    return _core.LoopOptions(parallel_iterations, bool(back_prop), scope)


def _invariants(leaf: Any, given: Any) -> list[TensorShape]:
    """One shape for each of the leaf's tensors. `given` may be None."""
    own = [tensor.shape for tensor in structure.tensors_of(leaf)]
    if isinstance(leaf, SparseTensor):
        rank = (own[2] if given is None else as_shape(given))[0]
        return [TensorShape([None, rank]), TensorShape([None]), TensorShape([rank])]
    if given is None or isinstance(leaf, TensorArray):
        return own
    shape = as_shape(given)
    if isinstance(leaf, IndexedSlices):
        return [shape, TensorShape([shape[0]]), TensorShape([shape.rank])][: len(own)]
    return [shape]


def _all_invariants(variables: list[Any], shape_invariants: Any) -> list[TensorShape]:
    leaves = nest.flatten(variables)
    given = [None] * len(leaves) if shape_invariants is None else nest.flatten(shape_invariants)
    if len(given) != len(leaves):
        raise ValueError(
            f"shape_invariants must hold a TensorShape for each of {len(leaves)} loop variables"
        )
    return [shape for pair in zip(leaves, given, strict=True) for shape in _invariants(*pair)]


def _as_body_results(results: Any, variables: list[Any]) -> Any:
    """A list or a tuple like `variables`. A body may return its only variable bare."""
    if not isinstance(results, (list, tuple)) or (len(variables) == 1 and len(results) != 1):
        results = [results]
    nest.assert_same_structure(variables, list(results))
    leaves = map(structure.as_leaf, nest.flatten(results), nest.flatten(variables))
    results = nest.pack_sequence_as(results, list(leaves))
    structure.require_same_leaves(variables, results, "a loop variable and its next value")
    return results


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: TensorLike = None,
    return_same_structure: bool = False,
) -> Any:
    """Replaces `loop_vars` by `body(*loop_vars)` while `cond(*loop_vars)` holds, and returns them.

    They may be nested, and hold tensors, TensorArrays, IndexedSlices and SparseTensors. A lone one
    is returned bare, unless `return_same_structure`.
    """
    structure.require_callable(cond, "cond")
    structure.require_callable(body, "body")
    if not isinstance(loop_vars, (list, tuple)):
        raise TypeError(f"loop_vars must be a list or a tuple, not {loop_vars!r}")
    with name_scope(name, "while", nest.flatten(loop_vars)) as scope:
        variables = nest.map_structure(structure.as_leaf, list(loop_vars))
        results: Any = None

        def proceed(tensors: Sequence[Tensor]) -> Tensor:
            return convert(cond(*structure.pack(variables, tensors)))

        def advance(tensors: Sequence[Tensor]) -> list[Tensor]:
            nonlocal results
            results = _as_body_results(body(*structure.pack(variables, tensors)), variables)
            return structure.flatten(results)

        limit = maximum_iterations
        last = _core.while_loop(
            proceed,
            advance,
            structure.flatten(variables),
            _all_invariants(variables, shape_invariants),
            None if limit is None else convert(limit, name="maximum_iterations"),
            _options(parallel_iterations, back_prop, scope),
        )
        packed = structure.pack(results, last)
    is_single = len(nest.flatten(packed)) == 1 or (limit is not None and len(packed) == 1)
    return packed[0] if is_single and not return_same_structure else packed


def _tensors(values: Any, name: str) -> list[Tensor]:
    return [convert(value, name=name) for value in nest.flatten(values)]


def _results_like(results: Any, model: Any, types: Sequence[dtypes.DType]) -> list[Tensor]:
    nest.assert_same_structure(model, results, check_types=False)
    return [convert(x, preferred=t) for x, t in zip(nest.flatten(results), types, strict=True)]


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
) -> Any:
    """`fn` of each row of `elems`, stacked. `dtype` describes results that are not like `elems`."""
    structure.require_callable(fn, "fn")
    with name_scope(name, "map", nest.flatten(elems)) as scope:
        elements = _tensors(elems, "elem")
        model = elems if dtype is None else dtype
        given = [x.dtype for x in elements] if dtype is None else nest.flatten(dtype)
        types = [dtypes.as_base_dtype(each) for each in given]

        def mapped(row: Sequence[Tensor]) -> list[Tensor]:
            return _results_like(fn(nest.pack_sequence_as(elems, row)), model, types)

        options = _options(parallel_iterations or 10, back_prop, scope)
        return nest.pack_sequence_as(
            model, _core.map_fn(mapped, elements, types, options, infer_shape)
        )


def _fold(
    build: Callable[..., list[Tensor]],
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any,
) -> Any:
    """Calls `build(function, elements, initial)`, in which all is flat."""
    structure.require_callable(fn, "fn")
    model = elems if initializer is None else initializer
    elements = _tensors(elems, "elem")
    initial = [] if initializer is None else _tensors(initializer, "initializer")

    def step(state: Sequence[Tensor], row: Sequence[Tensor]) -> list[Tensor]:
        results = fn(nest.pack_sequence_as(model, state), nest.pack_sequence_as(elems, row))
        return _results_like(results, model, [x.dtype for x in state])

    return nest.pack_sequence_as(model, build(step, elements, initial))


def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """Replaces a state by `fn(state, row)` for each row. Without `initializer`, the first is it."""
    with name_scope(name, "foldl", nest.flatten(elems)) as scope:
        options = _options(parallel_iterations, back_prop, scope)
        return _fold(
            lambda f, xs, first: _core.foldl(f, xs, first, options),
            fn,
            elems,
            initializer,
        )


def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """Like foldl, from the last row to the first."""
    with name_scope(name, "foldr", nest.flatten(elems)) as scope:
        options = _options(parallel_iterations, back_prop, scope)
        return _fold(
            lambda f, xs, first: _core.foldr(f, xs, first, options),
            fn,
            elems,
            initializer,
        )


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Like foldl, or foldr if `reverse`, but gives the state after each row, stacked."""
    with name_scope(name, "scan", nest.flatten(elems)) as scope:
        options = _options(parallel_iterations, back_prop, scope)
        return _fold(
            lambda f, xs, first: _core.scan(f, xs, first, reverse, options, infer_shape),
            fn,
            elems,
            initializer,
        )
