"""Adds any op to a graph, by its schema."""

import collections
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal import _core, _face
from shoal._v1.framework import dtypes
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import convert, symbolic_dtype
from shoal._v1.framework.dtypes import DType
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.tensor import Operation, Tensor


class _Argument(NamedTuple):
    name: str
    dtype: DType | None
    type_attr: str
    count_attr: str
    default_dtype: DType | None
    allowed_dtypes: list[DType]
    is_list: bool
    is_type_list: bool
    is_ref: bool


def _schema(op: str) -> _core.OpSchema:
    schema = _core.find_op(op)
    if schema is None:
        raise LookupError(_face.lacks(op))
    return schema


@functools.cache
def _arguments(op: str) -> list[_Argument]:
    schema = _schema(op)
    defaults = {a.name: a.default for a in schema.attrs if isinstance(a.default, DType)}
    allowed = {a.name: a.allowed_types for a in schema.attrs if a.name in defaults}
    return [
        _Argument(
            arg.name,
            arg.dtype,
            arg.type_attr,
            arg.count_attr,
            defaults.get(arg.type_attr),
            allowed.get(arg.type_attr, []),
            bool(arg.count_attr) or arg.is_type_list,
            arg.is_type_list,
            arg.is_ref,
        )
        for arg in schema.inputs
    ]


def _convert_list(op: str, arg: _Argument, values: Any, types: dict[str, Any]) -> list[Tensor]:
    if not isinstance(values, (list, tuple)):
        raise TypeError(f"argument '{arg.name}' of {op} must be a list, not {values!r}")
    if not arg.is_type_list:
        return [
            _convert_one(arg, value, f"{arg.name}_{i}", types) for i, value in enumerate(values)
        ]
    given = types.get(arg.type_attr) or [None] * len(values)
    if len(given) != len(values):
        raise ValueError(f"argument '{arg.name}' of {op} must have {len(given)} members")
    return [
        convert(value, dtypes.optional_dtype(given[i]), f"{arg.name}_{i}")
        for i, value in enumerate(values)
    ]


def _convert_one(arg: _Argument, value: Any, name: str, types: dict[str, Any]) -> Tensor:
    dtype = arg.dtype or dtypes.optional_dtype(types.get(arg.type_attr))
    # An array keeps its own type, rather than the op's default, if the op takes that.
    keeps_type = isinstance(value, np.ndarray | np.generic) and any(
        value.dtype == allowed.as_numpy_dtype
        for allowed in arg.allowed_dtypes
        if allowed.is_numpy_compatible
    )
    tensor = convert(value, dtype, name, None if keeps_type else arg.default_dtype, arg.is_ref)
    if dtype is None:
        types[arg.type_attr] = tensor.dtype
    return tensor


def _note_length(arg: _Argument, members: list[Tensor], attrs: dict[str, Any]) -> None:
    """The builder gets the inputs flat, and needs the attrs to tell several lists apart."""
    attr = arg.count_attr or arg.type_attr
    if attrs.get(attr) is None:
        attrs[attr] = len(members) if arg.count_attr else [x.dtype.base_dtype for x in members]


def _convert_inputs(op: str, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> list[Tensor]:
    """A plain value takes its type from an attr, or else from a tensor that must share it."""
    pairs = list(zip(_arguments(op), inputs, strict=True))
    types = dict(attrs)
    for arg, value in pairs:
        if arg.dtype is None and not arg.is_type_list and types.get(arg.type_attr) is None:
            types[arg.type_attr] = symbolic_dtype(value)
    flat = []
    for arg, value in pairs:
        if arg.is_list:
            members = _convert_list(op, arg, value, types)
            if sum(other.is_list for other, _ in pairs) > 1:
                _note_length(arg, members, attrs)
            flat += members
        else:
            flat.append(_convert_one(arg, value, arg.name, types))
    return flat


def apply_op(op: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Operation:
    """Adds a node. There is one of `inputs` for each argument of the op; None attrs are dropped."""
    arguments = _arguments(op)
    if len(inputs) != len(arguments):
        raise TypeError(f"{op} takes {len(arguments)} inputs, not {len(inputs)}")
    if all(type(x) is Tensor and not arg.is_list for arg, x in zip(arguments, inputs, strict=True)):
        graph = inputs[0].graph if inputs else get_default_graph()
        return graph._add_op(op, inputs, attrs, name or "")
    with name_scope(name or op, values=inputs) as scope:
        return get_default_graph()._add_op(op, _convert_inputs(op, inputs, attrs), attrs, scope)


def apply(op: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Tensor:
    """Like apply_op, for the node's first output."""
    return apply_op(op, *inputs, name=name, **attrs)._outputs[0]


def apply_many(op: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> list[Tensor]:
    """Like apply_op, for all the node's outputs."""
    return apply_op(op, *inputs, name=name, **attrs).outputs


def _group_outputs(schema: _core.OpSchema, node: Operation) -> list[Any]:
    """A tensor or a list for each named output."""
    outputs = iter(node._outputs)
    groups: list[Any] = []
    for arg in schema.outputs:
        if arg.is_type_list or arg.count_attr:
            attr = node.get_attr(arg.count_attr or arg.type_attr)
            groups.append([next(outputs) for _ in range(attr if arg.count_attr else len(attr))])
        else:
            groups.append(next(outputs))
    return groups


def _result_class(op: str, fields: list[str]) -> Any:
    return collections.namedtuple(op, fields, rename=True)


# The arguments that tf.raw_ops calls by another name than their op does.
_RAW_NAMES = {
    **{
        op: {"axis": "reduction_indices"}
        for op in ["All", "Any", "Max", "Mean", "Min", "Prod", "Sum"]
    },
    **{op: {"axis": "split_dim"} for op in ["Split", "SplitV"]},
    "ExpandDims": {"axis": "dim"},
    "Select": {"x": "t", "y": "e"},
    "Squeeze": {"axis": "squeeze_dims"},
    "Where": {"condition": "input"},
}


@functools.cache
def raw_op(op: str) -> Callable[..., Any]:
    """The function of tf.raw_ops for an op. Inputs may be given by position too.

    It returns the Operation if there is no output, and a named tuple if there are several.
    """
    schema = _schema(op)
    names = [arg.name for arg in schema.inputs]
    own_names = _RAW_NAMES.get(op, {})
    several = _result_class(op, [arg.name for arg in schema.outputs])

    def function(*inputs: Any, name: str | None = None, **arguments: Any) -> Any:
        arguments = {own_names.get(key, key): value for key, value in arguments.items()}
        by_keyword = names[len(inputs) :]
        if missing := [arg for arg in by_keyword if arg not in arguments]:
            raise TypeError(f"{op} lacks the arguments {missing}")
        inputs += tuple(arguments.pop(arg) for arg in by_keyword)
        node = apply_op(op, *inputs, name=name, **arguments)
        groups = _group_outputs(schema, node)
        if not groups or (schema.is_stateful and not node._outputs):
            return node
        return several(*groups) if len(groups) > 1 else groups[0]

    function.__name__ = function.__qualname__ = op
    function.__doc__ = schema.doc
    return function
