"""What holds for every registered op."""

import numpy as np
import pytest

import shoal.v1 as tf
from shoal import _core

OPS = [op for op in _core.op_names() if _core.find_op(op).is_tensorflows]


def _describe_in_stock(tf, ops):
    from tensorflow.python.framework import op_def_registry

    def argument(arg):
        dtype = tf.as_dtype(arg.type).name if arg.type else None
        type_attr = arg.type_attr or arg.type_list_attr
        return [arg.name, dtype, type_attr, arg.number_attr, bool(arg.type_list_attr), arg.is_ref]

    def default(attr):
        if not attr.HasField("default_value"):
            return None
        value = attr.default_value
        kind = value.WhichOneof("value")
        if kind == "list":
            members = [member for _, field in value.list.ListFields() for member in field]
            return [x if isinstance(x, (int, float, bytes)) else str(x) for x in members]
        if kind == "tensor":
            return tf.make_ndarray(value.tensor).tolist()
        return str(tf.TensorShape(value.shape)) if kind == "shape" else getattr(value, kind)

    def describe(op):
        return {
            "inputs": [argument(arg) for arg in op.input_arg],
            "outputs": [argument(arg) for arg in op.output_arg],
            "attrs": {attr.name: [attr.type, default(attr)] for attr in op.attr},
        }

    return {op: describe(op_def_registry.get(op)) for op in ops if op_def_registry.get(op)}


def _as_stock_has_it(value):
    if isinstance(value, (list, tuple)):
        return [_as_stock_has_it(member) for member in value]
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, tf.DType):
        return value.as_datatype_enum
    if isinstance(value, tf.TensorShape):
        return str(value)
    return value.encode() if isinstance(value, str) else value


def _describe(op):
    def argument(arg):
        dtype = arg.dtype.name if arg.dtype else None
        return [arg.name, dtype, arg.type_attr, arg.count_attr, arg.is_type_list, arg.is_ref]

    return {
        "inputs": [argument(arg) for arg in op.inputs],
        "outputs": [argument(arg) for arg in op.outputs],
        "attrs": {attr.name: [attr.kind, _as_stock_has_it(attr.default)] for attr in op.attrs},
    }


@pytest.fixture(scope="module")
def stock_schemas(stock):
    return stock.run(_describe_in_stock, OPS)


@pytest.mark.parametrize("op", OPS)
def test_arguments_attrs_and_defaults_are_stocks(stock_schemas, op):
    assert _describe(_core.find_op(op)) == stock_schemas[op]
