"""Choosing, within a step, which nodes run."""

import collections
from collections.abc import Callable, Mapping
from typing import Any

from shoal import _core
from shoal._v1.flow import structure
from shoal._v1.framework import dtypes, nest
from shoal._v1.framework.apply import apply_many
from shoal._v1.framework.context import control_dependencies, name_scope
from shoal._v1.framework.convert import TensorLike, constant, convert
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import elementwise


class _Results:
    """Turns what each branch returns into tensors, and the joined tensors back into its like."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._first: Any = None
        # Indices are joined as int64, as a branch that is built later may need that. This is the
        # widest type that a branch gave at each such position.
        self._index_types: dict[int, dtypes.DType] = {}

    def of(self, function: Any, what: str, mark: bool) -> Callable[[], list[Tensor]]:
        """A returned Operation becomes a constant, `mark`, that waits for it."""
        structure.require_callable(function, what)

        def as_leaf(value: Any) -> Any:
            if value is None:
                raise ValueError(f"{what} must have a return value")
            if not isinstance(value, Operation):
                return structure.as_leaf(value)
            with control_dependencies([value]):
                return constant(mark, name="control_dependency")

        def build() -> list[Tensor]:
            results = function()
            if not self._strict and isinstance(results, (list, tuple)) and len(results) == 1:
                results = results[0]
            results = nest.map_structure(as_leaf, results)
            if self._first is None:
                self._first = results
            nest.assert_same_structure(self._first, results)
            structure.require_same_leaves(self._first, results, "the branches' results")
            tensors = structure.flatten(results)
            for i in structure.index_positions(results):
                if self._index_types.get(i) is not dtypes.int64:
                    self._index_types[i] = tensors[i].dtype.base_dtype
                tensors[i] = elementwise.cast(tensors[i], dtypes.int64)
            return tensors

        return build

    def pack(self, tensors: list[Tensor]) -> Any:
        for i, dtype in self._index_types.items():
            tensors[i] = elementwise.cast(tensors[i], dtype)
        return structure.pack(self._first, tensors)


def _one_of(new: Any, old: Any, new_name: str, old_name: str) -> Any:
    if new is not None and old is not None:
        raise TypeError(f"cond takes {new_name} or {old_name}, not both")
    return old if new is None else new


def cond(
    pred: TensorLike,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    """What `true_fn` returns if `pred` holds, and otherwise what `false_fn` does.

    Only the nodes that the chosen function builds are run. Unless `strict`, a list or tuple of one
    result stands for that result.
    """
    results = _Results(strict)
    if_true = results.of(_one_of(true_fn, fn1, "true_fn", "fn1"), "true_fn", True)
    if_false = results.of(_one_of(false_fn, fn2, "false_fn", "fn2"), "false_fn", False)
    if isinstance(pred, bool):
        raise TypeError("pred must not be a Python bool: use a tensor, or an `if` statement")
    with name_scope(name, "cond", [pred]) as scope:
        return results.pack(
            _core.cond(convert(pred, dtypes.bool, "pred"), if_true, if_false, scope)
        )


def _pairs(pred_fn_pairs: Any) -> list[tuple[Any, Any]]:
    if isinstance(pred_fn_pairs, collections.OrderedDict):
        return list(pred_fn_pairs.items())
    if isinstance(pred_fn_pairs, Mapping):
        return sorted(pred_fn_pairs.items(), key=lambda pair: pair[0].name)
    if not isinstance(pred_fn_pairs, (list, tuple)) or not all(
        isinstance(pair, tuple) and len(pair) == 2 for pair in pred_fn_pairs
    ):
        raise TypeError(
            f"expected a dict or a list of (predicate, function), not {pred_fn_pairs!r}"
        )
    return list(pred_fn_pairs)


def case(
    pred_fn_pairs: Any,
    default: Any = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str | None = "case",
) -> Any:
    """What the function of the first true predicate returns, or else what `default` does.

    A dict is tried in the order of its predicates' names. With `exclusive`, the step fails if more
    than one predicate is true.
    """
    pairs, results = _pairs(pred_fn_pairs), _Results(strict)
    with name_scope(name, "case", [predicate for predicate, _ in pairs]) as scope:
        branches = [
            (
                convert(predicate, dtypes.bool, "pred"),
                results.of(function, "a case's function", True),
            )
            for predicate, function in pairs
        ]
        otherwise = None if default is None else results.of(default, "default", False)
        return results.pack(_core.case(branches, otherwise, bool(exclusive), scope))


def switch(data: TensorLike, pred: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """`data` on the second output if `pred` holds, or else on the first; the other is dead."""
    if_false, if_true = apply_many("Switch", data, pred, name=name)
    return if_false, if_true


def merge(inputs: list[TensorLike], name: str | None = None) -> tuple[Tensor, Tensor]:
    """The one of `inputs` that is not dead, and its position."""
    value, position = apply_many("Merge", inputs, name=name)
    return value, position
