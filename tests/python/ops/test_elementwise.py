"""Elementwise ops: every type against NumPy; usual types and special values against stock."""

import math

import numpy as np
import pytest

import shoal.v1 as tf
from shoal import _core
from support.samples import assert_close, evaluate, is_float, plain_types, sample, tolerance

SELU_SCALE, SELU_DEPTH = 1.0507009873554805, 1.7580993408473769


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _divide(x, y):
    return x / y if x.dtype.kind in "fc" else np.trunc(x / y)


FORMULAS = {
    "Neg": np.negative,
    "Abs": np.abs,
    "Sign": lambda x: x / np.where(x == 0, 1, np.abs(x)),
    "Square": np.square,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Reciprocal": np.reciprocal,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tanh": np.tanh,
    "Sigmoid": _sigmoid,
    "Erf": np.vectorize(math.erf),
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.round,
    "Rint": np.round,
    "IsFinite": np.isfinite,
    "IsNan": np.isnan,
    "IsInf": np.isinf,
    "Conj": np.conj,
    "Relu": lambda x: np.maximum(x, 0),
    "Relu6": lambda x: np.clip(x, 0, 6),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Selu": lambda x: np.where(x < 0, SELU_DEPTH * np.expm1(x), SELU_SCALE * x),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "LeakyRelu": lambda x: np.where(x > 0, x, float(np.float32(0.2)) * x),
    "Add": np.add,
    "AddV2": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": _divide,
    "RealDiv": _divide,
    "DivNoNan": _divide,
    "FloorDiv": np.floor_divide,
    "FloorMod": np.mod,
    "TruncateDiv": lambda x, y: np.trunc(x / y),
    "TruncateMod": np.fmod,
    "Mod": np.fmod,
    "Pow": np.power,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "SquaredDifference": lambda x, y: np.abs(x - y) ** 2,
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "SqrtGrad": lambda y, dy: dy / 2 / np.conj(y),
    "RsqrtGrad": lambda y, dy: -dy / 2 * np.conj(y) ** 3,
    "ReciprocalGrad": lambda y, dy: -dy * np.conj(y) ** 2,
    "TanhGrad": lambda y, dy: dy * (1 - y * y),
    "SigmoidGrad": lambda y, dy: dy * y * (1 - y),
    "ReluGrad": lambda g, x: g * (x > 0),
    "Relu6Grad": lambda g, x: g * ((x > 0) & (x < 6)),
    "EluGrad": lambda g, y: np.where(y < 0, g * (y + 1), g),
    "SeluGrad": lambda g, y: g * np.where(y < 0, y + SELU_DEPTH, SELU_SCALE),
    "SoftplusGrad": lambda g, x: g * _sigmoid(x),
    "SoftsignGrad": lambda g, x: g / (1 + np.abs(x)) ** 2,
    "LeakyReluGrad": lambda g, x: np.where(x > 0, g, float(np.float32(0.2)) * g),
}
BITWISE = {
    "Invert": np.invert,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
}
DIVISIONS = ["Div", "RealDiv", "FloorDiv", "FloorMod", "TruncateDiv", "TruncateMod", "Mod"]
# None leads to a denormal, which stock would flush to zero.
SPECIAL = np.float32([0.0, -0.0, 1, -1, 0.5, -2.5, 6, 200, -200, 3e30, np.inf, -np.inf, np.nan])


def _names(op):
    return [arg.name for arg in _core.find_op(op).inputs]


def _operands(op, dtype):
    """Enough for whole vectors and a remainder, with some equal pairs and no zero divisor."""
    bounds = (1, 4) if op == "Pow" else (-7, 8)
    operands = [sample([3, 13], dtype, *bounds, seed=i) for i in range(len(_names(op)))]
    operands[-1][0, :4] = operands[0][0, :4]
    if op in DIVISIONS:
        operands[1][operands[1] == 0] = 3
    return dict(zip(_names(op), operands, strict=True))


def _widened(x):
    return x.astype(np.complex128 if x.dtype.kind == "c" else float if is_float(x.dtype) else int)


@pytest.mark.parametrize("op", FORMULAS)
def test_every_type_against_numpy(op):
    for dtype in plain_types(op):
        operands = _operands(op, dtype)
        with np.errstate(all="ignore"):
            expected = FORMULAS[op](*map(_widened, operands.values()))
            if dtype.kind == "u":
                expected = expected.astype(bool if expected.dtype == bool else int)
        found = evaluate(op, **operands)
        assert_close(found, expected, bool if expected.dtype == bool else dtype, scale=2)


@pytest.mark.parametrize("op", BITWISE)
def test_bitwise_ops_on_every_bit(op):
    for dtype in plain_types(op):
        random = np.random.RandomState(0)
        operands = {name: np.frombuffer(random.bytes(8 * 39), dtype) for name in _names(op)}
        assert_close(evaluate(op, **operands), BITWISE[op](*operands.values()), dtype)


@pytest.mark.parametrize("op", [op for op in FORMULAS if op != "Conj"])
def test_float32_and_its_special_values_against_stock(stock, op):
    operands = _operands(op, np.float32)
    stock.check_op(op, rtol=1e-5, atol=1e-6, **operands)
    grid = np.meshgrid(*[SPECIAL] * len(operands))
    stock.check_op(op, rtol=1e-5, atol=1e-37, **dict(zip(operands, grid, strict=True)))


@pytest.mark.parametrize("op", [*DIVISIONS, "Pow", "Mul", "Sign", "Round", "ReluGrad", "Less"])
def test_int32_against_stock(stock, op):
    if op == "RealDiv":
        # Stock has no integer kernel for it.
        assert evaluate(op, x=np.int32(-7), y=np.int32(2)) == -3
    else:
        stock.check_op(op, **_operands(op, np.int32))


@pytest.mark.parametrize(
    "op",
    [
        "Conj",
        "Sign",
        "Mul",
        "RealDiv",
        "SquaredDifference",
        "Tanh",
        "TanhGrad",
        "SigmoidGrad",
        "SqrtGrad",
        "RsqrtGrad",
        "ReciprocalGrad",
    ],
)
def test_complex64_against_stock(stock, op):
    stock.check_op(op, rtol=1e-4, **_operands(op, np.complex64))


@pytest.mark.parametrize(
    "op",
    ["Exp", "Expm1", "Log", "Log1p", "Tanh", "Sigmoid", "Softplus", "Elu", "Rsqrt", "Sin", "Cos"],
)
def test_float32_is_within_3_ulp_over_its_whole_range(op):
    x = np.arange(0, 2**32, 9973, dtype=np.int64).astype(np.uint32).view(np.float32)
    x = np.concatenate([x[np.isfinite(x)], np.linspace(-105, 89, 100_001, dtype=np.float32)])
    found = evaluate(op, **{_names(op)[0]: x})
    with np.errstate(all="ignore"):
        exact = FORMULAS[op](x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    assert np.max(np.abs(found[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))) <= 3


@pytest.mark.parametrize("op", ["Sin", "Cos"])
def test_a_sine_is_exact_near_its_zeros_whatever_its_neighbours(op):
    random = np.random.RandomState(0)
    quarter_turns = np.concatenate([np.arange(-50_000, 50_000), random.randint(2**31, size=50_000)])
    x = np.float32(np.concatenate([quarter_turns * np.pi / 2, [np.inf, -np.inf, np.nan, 3e38] * 9]))
    random.shuffle(x)
    with np.errstate(invalid="ignore"):
        exact = FORMULAS[op](x.astype(np.float64)).astype(np.float32)
    found = evaluate(op, x=x)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(exact))
    np.testing.assert_array_max_ulp(found[np.isfinite(x)], exact[np.isfinite(x)], 1)
    np.testing.assert_array_equal(evaluate(op, x=x[::-1].copy()), found[::-1])


@pytest.mark.parametrize(
    "op", ["Expm1", "Log1p", "Tanh", "Sqrt", "Round", "Ceil", "Elu", "Erf", "Sin"]
)
def test_the_sign_of_zero_survives(op):
    found = evaluate(op, **{_names(op)[0]: np.float32([0.0, -0.0] * 9)})
    assert np.signbit(found).tolist() == [False, True] * 9


def test_round_takes_ties_to_even():
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 0.49999997, 8388609, 1e30] * 3)
    np.testing.assert_array_equal(evaluate("Round", x=x), np.round(x))


BROADCASTS = [
    ([], []),
    ([], [5]),
    ([1, 1], []),
    ([4, 1], [3]),
    ([2, 1, 3, 1, 2, 1], [4, 1, 5, 2, 9]),
    ([0, 3], [1, 3]),
    ([2, 0], [1]),
    ([700, 301], [301]),
    ([700, 1], [700, 301]),
    ([3, 100_001], [3, 1]),
    ([50_001, 3], [3]),
    ([50_001, 1], [1, 7]),
    ([900, 1, 5], [11, 1]),
]


@pytest.mark.parametrize(("a", "b"), BROADCASTS, ids=str)
def test_broadcasting(a, b):
    for dtype in (np.float32, np.int16, np.complex64):
        x, y = sample(a, dtype), sample(b, dtype, seed=1)
        assert_close(evaluate("Sub", x=x, y=y), x - y, dtype, scale=0)
        assert_close(evaluate("Mul", x=y, y=x), y * x, dtype)
        assert_close(evaluate("NotEqual", x=x, y=y), x != y, bool)
        assert_close(
            evaluate("SelectV2", condition=x.real > 0, t=y, e=x),
            np.where(x.real > 0, y, x),
            dtype,
            0,
        )


@pytest.mark.parametrize("seed", range(40))
def test_random_shapes_broadcast_alone_and_in_a_chain(seed):
    random = np.random.RandomState(seed)
    dtype = [np.uint8, np.int16, np.float32, np.int64][seed % 4]
    full = random.choice([1, 2, 3, 7, 15, 16, 33], random.randint(2, 5))
    full[random.randint(len(full))] = random.randint(1, 2 + 200_000 // full.prod())
    shapes = [np.where(random.rand(len(full)) < 0.6, full, 1) for _ in range(3)]
    a, b, c = (random.randint(0, 100, shape).astype(dtype) for shape in shapes)
    with tf.Graph().as_default(), tf.Session() as session:
        x, y, z = (tf.placeholder(dtype) for _ in range(3))
        feeds = {x: a, y: b, z: c}
        np.testing.assert_array_equal(session.run(x - y, feeds), a - b)
        np.testing.assert_array_equal(session.run((x - y) * z + y, feeds), (a - b) * c + b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [2, 3])
def test_small_powers_round_as_the_others_do(dtype, exponent):
    edges = [0, -0.0, np.inf, -np.inf, np.nan, 1e-14, -1e-14, 1e-21, 6.9e12, -7e12, 1e20]
    x = np.concatenate([sample([999], dtype), np.array(edges, dtype)])
    with np.errstate(over="ignore"):
        expected = np.array([math.pow(each, exponent) for each in x]).astype(dtype)
    found = evaluate("Pow", x=x, y=dtype(exponent))
    numbers = ~np.isnan(x)
    np.testing.assert_array_max_ulp(found[numbers], expected[numbers], 1)
    np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))
    assert np.isnan(found[~numbers]).all()


def test_static_shapes_broadcast():
    def shape_of_sum(a, b):
        return (tf.placeholder(tf.float32, a) + tf.placeholder(tf.float32, b)).shape

    assert shape_of_sum([None, 1, 3, None], [5, None, 1]).as_list() == [None, 5, 3, None]
    assert shape_of_sum([None], [4]).as_list() == [4]
    assert shape_of_sum(None, [4]).ndims is None
    with pytest.raises(ValueError, match=r"Incompatible shapes: \[2\] vs. \[3\]"):
        shape_of_sum([2], [3])


def test_an_operand_that_others_see_is_not_overwritten(monkeypatch):
    monkeypatch.setenv("SHOAL_OPTIMIZE", "0")
    fed = np.arange(100, dtype=np.float32)
    x = tf.placeholder(tf.float32)
    doubled = x * 2
    with tf.Session() as session:
        found = session.run([doubled, -doubled, doubled + doubled, -x], {x: fed})
    np.testing.assert_array_equal(found, np.outer([2, -2, 4, -1], np.arange(100)))
    np.testing.assert_array_equal(fed, np.arange(100))


def test_logic(stock):
    x, y = sample([70], bool), sample([2, 70], bool, seed=1)
    stock.check_op("LogicalNot", x=y)
    for op in ["LogicalAnd", "LogicalOr", "Equal", "NotEqual"]:
        stock.check_op(op, x=x, y=y)


def test_strings(stock):
    x, y = np.array([[b"a"], [b""]], object), np.array([b"a", b"\0long" * 9], object)
    for op in ["Add", "Equal", "NotEqual"]:
        stock.check_op(op, x=x, y=y)
    stock.check_op("SelectV2", condition=np.array([True, False]), t=x, e=y)
    stock.check_op("Select", condition=np.array([True, False]), x=y, y=y[::-1])


def test_select(stock):
    for dtype in (np.float32, np.int64, np.uint8, np.float16, bool):
        t, e = sample([5, 9], dtype), sample([5, 9], dtype, seed=1)
        for shape in ([], [5], [5, 9]):
            stock.check_op("Select", condition=sample(shape, bool, seed=2), x=t, y=e)
    stock.check_op_fails("Select", condition=sample([9], bool), x=t, y=e)
    stock.check_op_fails("Select", condition=sample([5], bool), x=t, y=e[:, :1])
    stock.check_op_fails("SelectV2", condition=sample([5], bool), t=t, e=e)


def test_shapes_that_do_not_fit(stock):
    x, y = sample([2, 3]), sample([2])
    assert "Incompatible shapes: [2,3] vs. [2]" in stock.check_op_fails("Mul", x=x, y=y)
    stock.check_op_fails("Equal", x=x, y=y)
    stock.check_op_fails("ReluGrad", gradients=x, features=x[0])
    for op in ["Equal", "NotEqual"]:
        stock.check_op(op, x=x, y=y, incompatible_shape_error=False)
        stock.check_op(op, x=x, y=x[0], incompatible_shape_error=False)


def test_leaky_relu_with_any_slope(stock):
    for alpha in (-0.5, 0.0, 3.0):
        stock.check_op("LeakyRelu", features=sample([20]), alpha=alpha, rtol=tolerance(np.float32))


@pytest.mark.parametrize("op", DIVISIONS)
def test_integer_division_never_traps(op):
    for dtype in (np.int8, np.int32, np.int64):
        with pytest.raises(tf.errors.InvalidArgumentError, match="Integer division by zero"):
            evaluate(op, x=np.array([1, 2], dtype), y=np.array([1, 0], dtype))
        lowest = np.iinfo(dtype).min
        assert evaluate(op, x=dtype(lowest), y=dtype(-1)) == (0 if "Mod" in op else lowest)


def test_integers_of_full_width():
    x, y = np.int64([2**62 + 5, -(2**62) - 5, 2**32 - 1]), np.int64([2**33 + 1, 7, 2**31])
    for op in ["FloorDiv", "FloorMod", "Mul", "Less", "Maximum"]:
        for dtype in (np.int64, np.uint64, np.uint32, np.int8):
            a, b = x.astype(dtype), y.astype(dtype) | dtype(1)
            np.testing.assert_array_equal(evaluate(op, x=a, y=b), FORMULAS[op](a, b))
    assert evaluate("Pow", x=np.int64(3), y=np.int64(39)) == 3**39


def test_a_negative_integer_power_fails(stock):
    stock.check_op_fails("Pow", x=np.int32([2, 2]), y=np.int32([1, -1]))


@pytest.mark.parametrize("other", [[], [4099], [4101, 1]], ids=str)
def test_results_too_large_for_the_cache(other):
    x, y = sample([4101, 4099], np.float32), sample(other, np.float32, seed=1)
    assert np.array_equal(evaluate("Sub", x=x, y=y), x - y)
    assert np.array_equal(evaluate("Less", x=x, y=y), x < y)
