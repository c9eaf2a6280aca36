"""Putting columns in order, and their tensors side by side."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from types import UnionType
from typing import Any

from shoal._v1.feature_column import base
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, assertions, checks


def sorted_columns(feature_columns: Any, kind: type | UnionType = base.AnyColumn) -> list[Any]:
    """One column, or any number, by name. Each must be of that kind."""
    if isinstance(feature_columns, Mapping):
        raise ValueError("feature_columns must be a list of columns, not a dict")
    is_one = isinstance(feature_columns, base.AnyColumn)
    columns = [feature_columns] if is_one else list(feature_columns)
    if not columns:
        raise ValueError("feature_columns must not be empty")
    for column in columns:
        _check_is_column(column)
        if not isinstance(column, kind):
            raise ValueError(
                f"the column '{column.name}' is a {type(column).__name__}, which cannot be used "
                "here. A categorical column needs an embedding_column or an indicator_column "
                "around it, and sequence columns go only to a layer for sequences"
            )
    columns.sort(key=lambda column: column.name)
    for first, second in itertools.pairwise(columns):
        if first.name == second.name:
            raise ValueError(f"two columns are named '{first.name}': {first!r} and {second!r}")
    return columns


def _check_is_column(column: object) -> None:
    if not isinstance(column, base.AnyColumn):
        raise ValueError(f"feature_columns must have only feature columns, but has {column!r}")


def check_batches(outputs: Mapping[Any, Tensor]) -> None:
    """The batch sizes that are known must be equal."""
    names = {tensor.shape[:1].num_elements(): column.name for column, tensor in outputs.items()}
    if len(names.keys() - {None}) > 1:
        sizes = (f"{size} in '{name}'" for size, name in names.items() if size is not None)
        raise ValueError(f"every feature must have one batch size, but it is {', '.join(sizes)}")


def side_by_side(outputs: Mapping[Any, Tensor], axis: int = 1) -> Tensor:
    check_batches(outputs)
    return arrays.concat(list(outputs.values()), axis)


def steps_side_by_side(outputs: Mapping[Any, base.Steps]) -> tuple[Tensor, Tensor]:
    """The columns' numbers for each example and step, and the lengths, in which they must agree."""
    flat = {column: _flat_steps(column, steps.dense_tensor) for column, steps in outputs.items()}
    (first, (_, lengths)), *others = outputs.items()
    agree = [
        assertions.assert_equal(
            lengths, own, message=f"The sequences '{first.name}' and '{column.name}' differ."
        )
        for column, (_, own) in others
    ]
    return side_by_side(flat, 2), checks.with_dependencies(agree, lengths) if agree else lengths


def _flat_steps(column: Any, tensor: Tensor) -> Tensor:
    width = base.width_of(column)
    if tensor.shape.rank == 3 and tensor.shape[2] == width:
        return tensor
    return arrays.reshape(tensor, arrays.concat([arrays.shape(tensor)[:2], [width]], 0))


def make_parse_example_spec(feature_columns: Iterable[Any]) -> dict[str, Any]:
    """The `features` argument with which parse_example gives what the columns need."""
    spec: dict[str, Any] = {}
    for column in feature_columns:
        _check_is_column(column)
        for key, feature in base.parse_spec_of(column).items():
            if spec.setdefault(key, feature) != feature:
                raise ValueError(f"columns parse '{key}' both as {spec[key]} and as {feature}")
    return spec
