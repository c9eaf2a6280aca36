"""xla_client: where its names, orders of arguments and rules differ from shoal.remote's."""

import math

import numpy as np
import pytest

from shoal import remote
from shoal._xla import xla_client
from shoal._xla.xla_client import Buffer, ComputationBuilder, PrimitiveType, Shape
from support.computations import assert_same

M = np.arange(1, 7, dtype=np.float64).reshape(2, 3)
N = np.int32([[5, -7, 3], [2, 2, -9]])


def built(function, *examples):
    builder = ComputationBuilder("test")
    function(builder, *map(builder.ParameterFromNumpy, examples))
    return builder.Build()


def run(function, *values):
    return built(function, *values).Compile().ExecuteWithPythonValues(values)


UNARY = {
    "Neg": np.negative, "Abs": np.abs, "Sign": np.sign, "Sqrt": np.sqrt, "Square": np.square,
    "Rsqrt": lambda x: x**-0.5, "Reciprocal": np.reciprocal, "Exp": np.exp, "Expm1": np.expm1,
    "Log": np.log, "Log1p": np.log1p, "Sin": np.sin, "Cos": np.cos, "Tanh": np.tanh,
    "Erf": np.vectorize(math.erf), "Floor": np.floor, "Ceil": np.ceil, "IsFinite": np.isfinite,
}  # fmt: skip
BINARY = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Rem": np.fmod, "Pow": np.power,
    "Div": lambda x, y: np.trunc(x / y).astype(x.dtype), "Max": np.maximum, "Min": np.minimum,
    "Eq": np.equal, "Ne": np.not_equal, "Lt": np.less, "Le": np.less_equal, "Gt": np.greater,
    "Ge": np.greater_equal, "And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor,
}  # fmt: skip


@pytest.mark.parametrize("name", UNARY)
def test_unary(name):
    found = run(lambda c, x: getattr(c, name)(x), M / 4)
    np.testing.assert_allclose(found.astype(float), UNARY[name](M / 4).astype(float), 1e-14)


@pytest.mark.parametrize("name", BINARY)
def test_binary(name):
    column = np.int32([3, 2])
    found = run(lambda c, x, y: getattr(c, name)(x, y, broadcast_dimensions=[0]), N, column)
    assert_same(found, BINARY[name](N, column[:, None]))


def test_round_takes_ties_away_from_zero():
    x = np.float32([-2.5, -0.5, 0.49999997, 0.5, 1.5, 2.4, 2.5, 8388609, np.inf])
    expected = np.float32([-3, -1, 0, 1, 2, 2, 3, 8388609, np.inf])
    assert_same(run(lambda c, x: c.Round(x), x), expected)


PLUS = built(lambda c, a, b: c.Add(a, b), 0.0, 0.0)
NEGATE = built(lambda c, x: c.Neg(x), M)
TWICE = built(lambda c, x: c.Add(x, x), M)
SMALL = built(
    lambda c, x: c.Lt(c.Reduce(x, c.ConstantF64Scalar(0), PLUS, [0, 1]), c.Constant(100.0)), M
)

# `c` is the builder and `m` its parameter, whose value is M.
CASES = [
    ("c.Not(c.Constant(N))", ~N),
    ("c.Sub(c.Constant(M[0]), m, [1])", M[0] - M),
    ("c.Add(m, c.Constant(M[:, :1]))", M + M[:, :1]),
    ("c.Select(c.Gt(m, c.Constant(3.0)), m, c.Neg(m))", np.where(M > 3, M, -M)),
    ("c.Clamp(c.Constant(2.0), m, c.Constant(4.0))", M.clip(2, 4)),
    ("c.ConvertElementType(m, PrimitiveType.U8)", M.astype(np.uint8)),
    ("c.ConvertElementType(m, np.float16)", M.astype(np.float16)),
    ("c.Broadcast(m, [4])", np.stack([M] * 4)),
    ("c.BroadcastInDim(m, [3, 4, 2], [2, 0])", np.stack([M.T] * 4, 1)),
    ("c.Reshape(m, None, [6])", M.ravel()),
    ("c.Reshape(m, [1, 0], [6])", M.T.ravel()),
    ("c.Collapse(c.Broadcast(m, [2]), [0, 1])", np.concatenate([M, M])),
    ("c.Transpose(m, [1, 0])", M.T),
    ("c.Dot(m, c.Trans(m))", M @ M.T),
    ("c.DotGeneral(m, m, (([1], [1]), ([0], [0])))", (M * M).sum(1)),
    ("c.Rev(m, [1])", M[:, ::-1]),
    ("c.Slice(m, [0, 0], [1, 3], [1, 2])", M[:1, ::2]),
    ("c.SliceInDim(m, 1, 3, 1, dimno=1)", M[:, 1:]),
    ("c.DynamicSlice(m, c.Constant([1, 1]), [1, 2])", M[1:, 1:]),
    ("c.DynamicUpdateSlice(m, c.Constant([[0.0]]), [c.ConstantS32Scalar(1)] * 2)", M * (M != 5)),
    ("c.Concatenate([m, m], 1)", np.hstack([M, M])),
    ("c.Iota(np.float32, 3)", np.float32([0, 1, 2])),
    ("c.Reduce(m, c.Constant(10.0), PLUS, [1])", M.sum(1) + 10),
    ("c.Map([m, m], PLUS, [0, 1])", M * 2),
    ("c.Call(NEGATE, [m])", -M),
    ("c.Tuple(c.ConstantF32Scalar(1), c.ConstantS64Scalar(2))", (np.float32(1), np.int64(2))),
    ("c.GetTupleElement(c.Tuple(m, c.Neg(m)), 0)", M),
    ("c.Conditional(c.ConstantPredScalar(False), m, NEGATE, c.Neg(m), TWICE)", M * -2),
    ("c.While(SMALL, TWICE, m)", M * 8),
]


@pytest.mark.parametrize(("source", "expected"), CASES, ids=[source for source, _ in CASES])
def test_operation(source, expected):
    assert_same(run(lambda c, m: eval(source, {**globals(), "c": c, "m": m}), M), expected)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("c.Add(m, c.Constant(M[0]))", "give broadcast_dimensions"),
        ("c.Add(m, c.Constant(M[0]), [2])", "its own axis among 2"),
        ("c.Add(m, c.Constant(M[0]), [0])", "do not broadcast"),
        ("c.Collapse(m, [1, 0])", "not neighbouring axes"),
        ("c.SliceInDim(m, 0, 1, 1, 2)", "has no axis 2"),
        ("c.Map([m, m], PLUS, [0])", "must list every axis"),
        ("c.Build().Compile([Shape.from_pyval(N)])", r"takes \[float64\[2,3\]\], not \[int32"),
        ("c.Build().Compile(compile_options=xla_client.CompileOptions(2))", "num_replicas"),
        ("Buffer.from_pyval(M, device=1)", "there is no device 1"),
        ("NEGATE.Compile().ExecutePerReplica([[], []])", "there is one replica"),
    ],
)
def test_refusals(source, words):
    with pytest.raises(ValueError, match=words):
        built(lambda c, m: eval(source, {**globals(), "c": c, "m": m}), M)


def test_shapes():
    array = Shape.array_shape(np.dtype(np.int32), (2, 3))
    assert array == xla_client.shape_from_pyval(N) == Shape.array_shape(PrimitiveType.S32, [2, 3])
    assert array.numpy_dtype() == array.element_type() == np.int32
    assert array.xla_element_type() is xla_client.dtype_to_etype(np.int32) is PrimitiveType.S32
    assert (array.dimensions(), array.rank(), array.is_array()) == ((2, 3), 2, True)
    nested = Shape.from_pyval((N, ()))
    assert nested.is_tuple() and nested.tuple_shapes() == (array, Shape.tuple_shape([]))
    with pytest.raises(NotImplementedError, match="row-major"):
        Shape.array_shape(np.int32, (2, 3), minor_to_major=(0, 1))


def test_computations_buffers_and_executables():
    builder = ComputationBuilder("difference")
    y = builder.ParameterWithShape(Shape.from_pyval(1.0), name="y", parameter_num=1)
    x = builder.ParameterFromNumpy(M, parameter_num=0)
    root = builder.Sub(x, y)
    builder.Neg(root)
    computation = builder.Build(root)
    assert computation.GetProgramShape() == (
        (Shape.from_pyval(M), builder.GetShape(y)),
        builder.GetShape(x),
    )
    assert "Sub(" in computation.GetHloText()

    executable = computation.CompileWithExampleArguments([M, 1.0])
    arguments = [xla_client.LocalBuffer.from_pyval(M), Buffer.from_pyval(1.0)]
    (result,) = executable.ExecutePerReplica([arguments])
    result.block_host_until_ready()
    assert executable.DeviceOrdinals() == [result.device()] and result.shape() == Shape.from_pyval(
        M
    )
    assert_same(Buffer.make_tuple([result, Buffer.make_tuple([])]).to_py(), (M - 1, ()))
    result.delete()
    assert result.is_deleted()
    executable.Delete()
    with pytest.raises(
        remote.errors.FailedPreconditionError, match="the executable has been deleted"
    ):
        executable.Execute(arguments)
