"""Ops that order other ops, check values or print them."""

from __future__ import annotations

import sys
from typing import Any

from shoal import _core
from shoal._v1.framework import nest
from shoal._v1.framework.apply import apply, apply_op
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert, is_tensor
from shoal._v1.framework.graph import as_operation, graph_of
from shoal._v1.framework.tensor import Operation, Tensor

__all__ = ["Assert", "Print", "check_numerics", "group", "no_op", "verify_tensor_all_finite"]


def no_op(name: str | None = None) -> Operation:
    return apply_op("NoOp", name=name)


def group(*inputs: Any, name: str | None = None) -> Operation:
    """An op that runs after all of `inputs`, which may be nested."""
    members = (x._parts() if hasattr(x, "_parts") else x for x in nest.flatten(inputs))
    ops = list(dict.fromkeys(map(as_operation, nest.flatten(list(members)))))
    return _core.group(graph_of(ops), ops, name or "")


def with_dependencies(dependencies: Any, output_tensor: Any, name: str | None = None) -> Any:
    """`output_tensor`, which may be an IndexedSlices, once `dependencies` have run."""
    if hasattr(output_tensor, "dense_shape"):
        values = with_dependencies(dependencies, output_tensor.values, name)
        rest = {"indices": output_tensor.indices, "dense_shape": output_tensor.dense_shape}
        return type(output_tensor)(values=values, **rest)
    ops = [as_operation(element) for element in dependencies]
    with graph_of(ops).as_default() as graph, graph.control_dependencies(ops):
        value = convert(output_tensor)
    return _core.after(ops, value, name or "")


def tuple_op(tensors: Any, name: str | None = None, control_inputs: Any = None) -> list[Any]:
    """The same tensors, none of which can be used before all, and `control_inputs`, are ready."""
    members = [x if x is None or hasattr(x, "op") else convert(x) for x in tensors]
    ops = [x if isinstance(x, Operation) else x.op for x in members if x is not None]
    ops += map(as_operation, control_inputs or ())
    if not ops:
        raise ValueError("tf.tuple needs at least one tensor")
    with name_scope(name, "tuple", ops):
        gate = group(ops)
        return [
            group(gate)
            if isinstance(x, Operation)
            else None
            if x is None
            else with_dependencies([gate], x)
            for x in members
        ]


def Assert(
    condition: TensorLike, data: Any, summarize: int | None = None, name: str | None = None
) -> Operation:
    """Fails the step with InvalidArgumentError, showing `data`, unless the condition holds."""
    with name_scope(name, "Assert", [condition, data]):
        return apply_op("Assert", condition, list(data), summarize=summarize)


def check_numerics(tensor: TensorLike, message: str, name: str | None = None) -> Tensor:
    """`tensor`, unless it holds a NaN or an infinity."""
    return apply("CheckNumerics", tensor, message=message, name=name)


def verify_tensor_all_finite(t: TensorLike, msg: str, name: str | None = None) -> Tensor:
    with name_scope(name, "VerifyFinite", [t]):
        tensor = convert(t, name="t")
        # The gradient passes the check by, and so stays sparse if it is.
        checked: Tensor = with_dependencies([check_numerics(tensor, msg)], tensor)
        return checked


def Print(
    input_: TensorLike,
    data: Any,
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`, with `data` printed on the standard error of the task that runs it."""
    return apply(
        "Print", input_, data, message=message, first_n=first_n, summarize=summarize, name=name
    )


class _Hole:
    """Marks a tensor's place in the text of a structure."""

    MARK = "{tensor}"

    def __repr__(self) -> str:
        return self.MARK


def print_op(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Operation:
    """An op that prints strings, tensors and structures of those, by default on standard error."""
    streams = {None: "stderr", sys.stderr: "stderr", sys.stdout: "stdout"}
    if output_stream not in streams:
        raise ValueError(f"output_stream must be sys.stdout or sys.stderr, not {output_stream!r}")
    tensors = [leaf for leaf in nest.flatten(inputs) if is_tensor(leaf)]
    shown = nest.map_structure(lambda leaf: _Hole() if is_tensor(leaf) else leaf, inputs)
    template = sep.join(map(str, shown))
    text = apply(
        "StringFormat", tensors, template=template, placeholder=_Hole.MARK, summarize=summarize
    )
    return apply_op("PrintV2", text, output_stream=streams[output_stream], end=end, name=name)
