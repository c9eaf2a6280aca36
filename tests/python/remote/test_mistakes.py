"""What the builder refuses, and how it says so."""

import re

import numpy as np
import pytest

from shoal import remote
from shoal.remote import Type
from support.computations import assert_same, computation

F32, I32 = np.float32(0), np.int32(0)
NAMES = {
    "np": np,
    "Type": Type,
    **{name: getattr(remote, name) for name in remote.__all__},
    "foreign": remote.Builder("other").parameter(Type(np.float32)),
    "plus": computation(remote.add, F32, F32, name="plus"),
    "double": computation(lambda a: a * 2, F32, name="double"),
    "positive": computation(lambda a: a > 0, F32, name="positive"),
    "widen": computation(lambda a: remote.broadcast(a, 2), F32, name="widen"),
    "summing": computation(lambda a, b: remote.reduce_sum(a + b), F32, F32, name="summing"),
}

# In the builder `b`, m is float32[2,3], v float32[2], s float32[], i int32[] and t is (s, i).
MISTAKES = [
    ("m + v", ValueError, "Add in 'mine': the shapes [2,3] and [2] do not broadcast"),
    ("m * i", TypeError, "one element type, not float32 and int32"),
    ("m * np.float64(2)", TypeError, "one element type, not float32 and float64"),
    ("i + 0.5", TypeError, "Add in 'mine': expected int32"),
    ("i + 2**31", TypeError, "expected int32"),
    ("i + 2**64", TypeError, "does not fit in 64 bits"),
    ("i + 'one'", TypeError, "not str"),
    ("i / i", TypeError, "use div()"),
    ("t + 1", TypeError, "not the tuple (float32[], int32[])"),
    ("s + foreign", ValueError, "comes from another builder, 'other'"),
    ("add(1, 2)", ValueError, "at least one operand that comes from a builder"),
    ("exp(2.0)", TypeError, "expected a shoal.remote.Operand, not float"),
    ("bool(s > 0)", TypeError, "has no value yet"),
    ("select(i, s, s)", TypeError, "the condition must be an array of bools, not int32[]"),
    ("select(v > 0, m, m)", ValueError, "do not broadcast"),
    ("clamp(m, v, 1)", ValueError, "do not broadcast"),
    ("convert(m, str)", TypeError, "numbers or bools, not string"),
    ("convert(m, np.complex128)", TypeError, "no element type"),
    ("broadcast(m, (3,))", ValueError, "float32[2,3] does not broadcast to [3]"),
    ("reshape(m, (4, 2))", ValueError, "as many elements as the shape [4,2]"),
    ("reshape(m, -1)", ValueError, "-1"),
    ("transpose(m, (0,))", ValueError, "does not list every axis"),
    ("transpose(m, (1, 1))", ValueError, "axis 1 is listed twice"),
    ("reverse(m, 2)", ValueError, "float32[2,3] has no axis 2"),
    ("slice(m, (0,), (1,))", ValueError, "for each of its 2 axes"),
    ("slice(m, (0, 1), (2, 4))", ValueError, "1:4 is not a range within axis 1"),
    ("slice(v, 0, 2, 0)", ValueError, "a stride must be positive"),
    ("dynamic_slice(m, [i], (1, 1))", ValueError, "needs 2 starts, not 1"),
    ("dynamic_slice(v, [i], 3)", ValueError, "a block of shape [3] does not fit"),
    ("dynamic_slice(v, [s], 1)", TypeError, "not float32"),
    ("dynamic_slice(v, [broadcast(i, 1)], 1)", ValueError, "a start is a scalar"),
    ("dynamic_update_slice(m, v, [i, i])", ValueError, "does not fit"),
    ("concatenate([m, v])", ValueError, "differ in more than the size of axis 0"),
    ("concatenate([s, s])", ValueError, "has no axis 0"),
    ("concatenate([])", ValueError, "at least one operand"),
    ("m @ v", ValueError, "have sizes [3] and [2], which must be equal"),
    ("m @ s", ValueError, "vectors and matrices, not float32[]"),
    ("dot_general(m, m, (1, 1), (0, ()))", ValueError, "the batch axes"),
    ("dot_general(m, m, (0, 0), (0, 0))", ValueError, "listed twice"),
    ("reduce_sum(m, -1)", ValueError, "has no axis -1"),
    ("reduce_all(m)", TypeError, "not float32"),
    ("reduce(m, v, plus)", ValueError, "the initial value must be float32[], but is float32[2]"),
    ("reduce(i, 0, plus)", TypeError, "'plus' must be (int32[], int32[]) -> int32[]"),
    ("reduce(m, 0, summing)", ValueError, "by elementwise operations"),
    ("map(plus, m, v)", ValueError, "must have one shape"),
    ("map(widen, m)", ValueError, "'widen' must give a scalar"),
    ("t[2]", IndexError, "out of range"),
    ("m[0]", TypeError, "is an array, not a tuple"),
    ("b.call(plus, s)", ValueError, "'plus' takes 2 arguments, not 1"),
    ("b.call(plus, s, v)", ValueError, "argument 1 of 'plus' must be float32[], but is float32[2]"),
    ("conditional(i, double, s, double, s)", TypeError, "the predicate must be bool[]"),
    ("conditional(v > 0, double, s, double, s)", ValueError, "but is bool[2]"),
    ("conditional(s > 0, double, s, widen, s)", ValueError, "but is (float32[]) -> float32[2]"),
    ("conditional(s > 0, plus, s, double, s)", ValueError, "must have one parameter"),
    ("conditional(s > 0, double, t, double, s)", TypeError, "the argument of 'double'"),
    ("while_loop(double, double, s)", TypeError, "'double' must be (float32[]) -> bool[]"),
    ("while_loop(positive, widen, s)", ValueError, "'widen' must be (float32[]) -> float32[]"),
    ("b.parameter(Type(bool), position=1)", ValueError, "position 1 is taken"),
    ("b.constant('text')", TypeError, "not string"),
    ("b.iota(bool, 3)", TypeError, "not bool"),
    ("b.build(foreign)", ValueError, "another builder"),
    ("Builder('idle').build()", ValueError, "Build in 'idle': it has no operation yet"),
    ("Type(np.float32, (2, -3))", ValueError, "-3"),
    ("t.type.shape", TypeError, "is a tuple, not an array"),
]


@pytest.mark.parametrize(("source", "error", "words"), MISTAKES, ids=[row[0] for row in MISTAKES])
def test_a_mistake_is_named_and_leaves_the_builder_usable(client, source, error, words):
    values = np.ones((2, 3), np.float32), np.ones(2, np.float32), F32, I32
    b = remote.Builder("mine")
    m, v, s, i = (b.parameter(Type.of(value)) for value in values)
    with pytest.raises(error, match=re.escape(words)):
        eval(source, {**NAMES, "b": b, "m": m, "v": v, "s": s, "i": i, "t": b.make_tuple([s, i])})
    result = client.compile(b.build(v + s)).execute(*map(client.upload, values))
    assert_same(result.download(), values[1])


def test_a_gap_among_the_parameters():
    builder = remote.Builder("gap")
    builder.parameter(Type(bool), position=1)
    with pytest.raises(ValueError, match="parameter 0 is missing"):
        builder.build()


def test_a_computation_lists_its_operations():
    assert str(computation(lambda x: (x * 2, x), np.ones(3, np.int8), name="twice")) == (
        "twice(int8[3]) -> (int8[3], int8[3])\n"
        "  %0 = Parameter 0\n"
        "  %1 = Constant(): int8[]\n"
        "  %2 = Mul(%0, %1): int8[3]\n"
        "  return %2, %0\n"
    )
