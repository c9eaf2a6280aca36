"""The ops on lists and optionals, against stock."""

import numpy as np
import pytest

import shoal.v1 as tf


def evaluate(tf, expression):
    """Runs `expression`, in which an op's name is a function of its inputs in order."""

    def op(name):
        function = getattr(tf.raw_ops, name)
        names = INPUTS[name].split()
        typed = {"element_dtype": tf.float32} if name in TYPED else {}
        return lambda *xs, **attrs: function(**dict(zip(names, xs, strict=True)), **typed | attrs)

    TYPED = {
        "EmptyTensorList": "element_shape max_num_elements",
        "TensorListReserve": "element_shape num_elements",
        "TensorListPopBack": "input_handle element_shape",
        "TensorListGetItem": "input_handle index element_shape",
        "TensorListStack": "input_handle element_shape",
        "TensorListGather": "input_handle indices element_shape",
        "TensorListConcat": "input_handle",
        "TensorListConcatV2": "input_handle element_shape leading_dims",
    }
    INPUTS = TYPED | {
        "TensorListFromTensor": "tensor element_shape",
        "TensorListScatter": "tensor indices element_shape",
        "TensorListScatterV2": "tensor indices element_shape num_elements",
        "TensorListScatterIntoExistingList": "input_handle tensor indices",
        "TensorListSplit": "tensor element_shape lengths",
        "TensorListPushBack": "input_handle tensor",
        "TensorListSetItem": "input_handle index item",
        "TensorListResize": "input_handle size",
        "TensorListLength": "input_handle",
        "TensorListElementShape": "input_handle",
        "OptionalFromValue": "components",
        "OptionalNone": "",
        "OptionalHasValue": "optional",
        "OptionalGetValue": "optional",
        "ToBool": "input",
        "ZerosLike": "x",
        "AddN": "inputs",
    }
    scope = {name.replace("TensorList", ""): op(name) for name in INPUTS}
    # What the builders cannot see, the steps must check.
    hidden = lambda value: tf.placeholder_with_default(value, None)  # noqa: E731
    x = hidden(np.arange(6, dtype=np.float32).reshape(3, 2))
    scope.update(tf=tf, x=x, hidden=hidden, rows=scope["FromTensor"](x, hidden(-1)))
    with tf.Session() as session:
        return session.run(eval(expression, scope))


@pytest.mark.parametrize(
    "expression",
    [
        "Stack(rows, -1), Length(rows), GetItem(rows, 2, -1), Gather(rows, [2, 0, 2], -1)",
        "Stack(SetItem(rows, 0, x[2]), -1), Stack(rows, -1)",
        "Stack(SetItem(rows, 4, x[2], resize_if_index_out_of_bounds=True), -1)",
        "Stack(Reserve([2], 3), -1), Stack(Empty([2], -1), -1), GetItem(Reserve(-1, 1), 0, [3])",
        "GetItem(SetItem(Reserve(-1, 2), 0, x), 1, -1)",
        "PopBack(PushBack(rows, x[0] + 9), -1)[1], Length(PopBack(rows, -1)[0])",
        "Stack(Scatter(x, [3, 0, 1], -1), -1), Stack(ScatterV2(x, [1, 0, 2], [2], 5), -1)",
        "Stack(ScatterIntoExistingList(rows, x[:2], [3, 0]), -1)",
        "Stack(Resize(rows, 2), -1), Stack(Resize(rows, 4), -1)",
        "Concat(Split(x, [-1, 2], [2, 0, 1])), Concat(rows)",
        "Concat(Empty([-1, 4], -1), element_shape=[None, 4])",
        "ConcatV2(SetItem(Reserve(-1, 2), 0, x), [-1, 2], [3, 2])",
        "ElementShape(rows, shape_type=tf.int32)",
        "ElementShape(Empty([-1, 3], 1), shape_type=tf.int64)",
        "Stack(ZerosLike(rows), -1)",
        "Stack(AddN([rows, SetItem(Reserve(-1, 3), 1, x[0]), rows]), -1)",
        "Stack(FromTensor([['a'], ['bc']], [1]), -1, element_dtype=tf.string)",
        "OptionalHasValue(OptionalNone()), OptionalHasValue(ZerosLike(OptionalFromValue([x])))",
        "OptionalGetValue(AddN([OptionalFromValue([x])] * 2), "
        "output_types=[tf.float32], output_shapes=[None])",
        "[ToBool(hidden(value)) for value in (0, 2.5, '', 'a', [0], tf.zeros([0]), False)]",
    ],
)  # fmt: skip
def test_values(stock, expression):
    stock.check(evaluate, expression)


@pytest.mark.parametrize(
    "expression",
    [
        "GetItem(rows, 3, -1)",
        "GetItem(rows, -1, -1)",
        "GetItem(Reserve(-1, 1), 0, -1)",
        "SetItem(rows, 3, x[0]).op",
        "SetItem(Reserve([3], 1), 0, x).op",
        "PushBack(Empty(-1, 0), x).op",
        "PopBack(Empty([2], -1), -1)[1]",
        "Stack(PushBack(rows, x), -1)",
        "Stack(rows, -1, num_elements=2)",
        "Gather(rows, [5], -1)",
        "Reserve(-1, -2).op",
        "Scatter(x, [0, 1], -1).op",
        "Scatter(x, [0, -1, 2], -1).op",
        "ScatterV2(x, [0, 1, 5], -1, 3).op",
        "Split(x, -1, [1, 1]).op",
        "Concat(FromTensor(x[0], -1))",
        "AddN([rows, Resize(rows, 1)]).op",
    ],
)
def test_errors(stock, expression):
    stock.check_fails(evaluate, expression)


# Stock crashes on some of these.
@pytest.mark.parametrize(
    "expression",
    [
        "Length(OptionalNone())",
        "OptionalHasValue(rows)",
        "OptionalGetValue(OptionalNone(), output_types=[tf.float32], output_shapes=[None])",
        "OptionalGetValue(OptionalFromValue([x]), output_types=[tf.int32], output_shapes=[None])",
    ],
)
def test_a_variant_must_hold_what_is_asked_of_it(expression):
    with pytest.raises(tf.errors.InvalidArgumentError):
        evaluate(tf, expression)


def test_fake_param_has_its_shape():
    value = tf.Session().run(tf.raw_ops.FakeParam(dtype=tf.float32, shape=[2, None]))
    assert (value.dtype, value.shape) == (np.float32, (2, 0))


def test_lists_stay_within_bounds():
    with pytest.raises(tf.errors.ResourceExhaustedError, match="at most"):
        evaluate(tf, "Length(Reserve(-1, hidden(2**31 - 1)))")
    nested = "OptionalFromValue([" * 40 + "x" + "])" * 40
    with pytest.raises(tf.errors.InvalidArgumentError, match="nest"):
        evaluate(tf, f"OptionalHasValue({nested})")


def test_a_list_cannot_be_fetched():
    with pytest.raises(tf.errors.UnimplementedError, match="no value in Python"):
        evaluate(tf, "rows")
