"""The gradients of elementwise ops, reductions and matrix products."""

import itertools

import numpy as np

import shoal.v1 as tf
from support.finite_differences import Case, spread


def _op(name, *arguments, **attrs):
    """The op as a function of the inputs that `arguments` names."""
    op = getattr(tf.raw_ops, name)
    return lambda *inputs: op(**dict(zip(arguments, inputs, strict=True)), **attrs)


def _through_complex(function):
    """`function` of x + iy, as real numbers, so that a missing conjugate shows."""

    def on_parts(x, y):
        z = function(tf.cast(x, tf.complex64) + tf.cast(y, tf.complex64) * np.complex64(1j))
        return [tf.cast(z, tf.float32), tf.cast(z * np.complex64(1j), tf.float32)]

    return on_parts


X, Y = spread(2, 3), spread(2, 3, low=-1.7, high=2.4, seed=1)
POSITIVE = spread(2, 3, low=0.5, high=3, seed=2)
WIDE = spread(3, 4, low=-3, high=9)
MASK = np.array([[True, False, True], [False, False, True]])
BROADCASTS = [((2, 3), (2, 3)), ((2, 3), ()), ((), (3,)), ((2, 1), (3,)), ((2, 1, 3), (4, 1))]

CASES = [
    Case(name, _op(name, "x"), X)
    for name in [
        "Neg",
        "Abs",
        "Sign",
        "Square",
        "Exp",
        "Expm1",
        "Sin",
        "Cos",
        "Tanh",
        "Sigmoid",
        "Erf",
    ]
]
CASES += [
    Case(name, _op(name, "x"), POSITIVE) for name in ["Sqrt", "Rsqrt", "Reciprocal", "Log", "Log1p"]
]
CASES += [
    Case(name, _op(name, "features"), WIDE)
    for name in ["Relu", "Relu6", "Elu", "Selu", "Softplus", "Softsign"]
]
CASES += [
    Case(name, _op(name, "y", "dy"), POSITIVE, Y)
    for name in ["SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "TanhGrad", "SigmoidGrad"]
]
CASES += [
    Case(name, _op(name, "gradients", "features"), spread(3, 4, seed=1), WIDE)
    for name in ["ReluGrad", "Relu6Grad", "SoftplusGrad", "SoftsignGrad", "LeakyReluGrad"]
]
CASES += [Case(name, _op(name, "gradients", "outputs"), X, Y) for name in ["EluGrad", "SeluGrad"]]
CASES += [
    Case(
        name,
        _op(name, "x", "y"),
        spread(*a, low=0.6, high=4),
        spread(*b, low=0.7, high=2.2, seed=1),
    )
    for name in [
        "Add",
        "AddV2",
        "Sub",
        "Mul",
        "Div",
        "RealDiv",
        "DivNoNan",
        "FloorMod",
        "TruncateMod",
        "Mod",
        "Pow",
        "Maximum",
        "Minimum",
        "SquaredDifference",
    ]
    for a, b in (BROADCASTS if name in ("Sub", "Mul") else BROADCASTS[3:4])
]
CASES += [
    Case("FloorMod", _op("FloorMod", "x", "y"), X * 3, POSITIVE),
    Case("TruncateMod", _op("TruncateMod", "x", "y"), X * 3, POSITIVE),
    Case("Pow", lambda x: tf.pow(x, 3), X),
    Case("LeakyRelu", _op("LeakyRelu", "features", alpha=-0.3), X),
    Case("AddN", lambda x, y: tf.add_n([x, y, x]), X, Y),
    Case("Cast", lambda x: tf.cast(x, tf.float64), X.astype(np.float32)),
    Case("CheckNumerics", _op("CheckNumerics", "tensor", message="x"), X),
    Case("Select", _op("Select", "condition", "x", "y"), MASK, X, Y),
    Case("Select", _op("Select", "condition", "x", "y"), MASK[:, 0], X, Y),
    Case("SelectV2", _op("SelectV2", "condition", "t", "e"), MASK, spread(3), spread(2, 1)),
    Case("SelectV2", _op("SelectV2", "condition", "t", "e"), MASK[0], X, spread()),
]

CASES += [
    Case(name, _op(name, "input", "axis", keep_dims=keep_dims), spread(2, 3, 2), axes)
    for name in ["Sum", "Mean", "Max", "Min", "Prod"]
    for axes, keep_dims in [(-2, False), ([0, -1], False), ([1], True), ([0, 1, 2], False)]
]
WITH_ZEROS = np.array([[2.0, 0, 3, -1], [0, 5, 0, 2], [1, 2, 3, 4]])
CASES += [Case("Prod", _op("Prod", "input", "axis"), WITH_ZEROS, 1)]
CASES += [
    Case(name, _op(name, "x", "axis", exclusive=exclusive, reverse=reverse), WITH_ZEROS, 1)
    for name in ["Cumsum", "Cumprod"]
    for exclusive, reverse in itertools.product([False, True], repeat=2)
]

for flip_a, flip_b in itertools.product([False, True], repeat=2):
    a, b = (3, 2) if flip_a else (2, 3), (1, 3) if flip_b else (3, 1)
    single = _op("MatMul", "a", "b", transpose_a=flip_a, transpose_b=flip_b)
    batched = _op("BatchMatMul", "x", "y", adj_x=flip_a, adj_y=flip_b)
    broadcast = _op("BatchMatMulV2", "x", "y", adj_x=flip_a, adj_y=flip_b)
    CASES += [
        Case("MatMul", single, spread(*a), spread(*b)),
        Case("BatchMatMul", batched, spread(2, *a), spread(2, *b)),
        Case("BatchMatMulV2", broadcast, spread(2, 1, *a), spread(3, *b)),
    ]


def _sparse_product(*adjoints):
    def function(values, b):
        return tf.sparse.matmul(tf.SparseTensor([[0, 1], [1, 1]], values, [2, 2]), b, *adjoints)

    return function


CASES += [
    Case(
        "SparseTensorDenseMatMul", _sparse_product(flip_a, flip_b), spread(2), X.T if flip_b else X
    )
    for flip_a, flip_b in itertools.product([False, True], repeat=2)
]

PARTS = [spread(2, 2, low=0.4, high=1.1, seed=seed).astype(np.float32) for seed in (0, 1)]
CASES += [
    Case(name, _through_complex(function), *PARTS)
    for name, function in {
        "Conj": _op("Conj", "input"),
        "Mul Exp Sin Log": lambda z: tf.exp(z) * tf.sin(z) * tf.log(z),
        "RealDiv Square Tanh Sqrt": lambda z: tf.square(z) / (tf.tanh(z) + tf.sqrt(z)),
        "Pow": lambda z: tf.pow(z, z),
        "SquaredDifference": lambda z: tf.squared_difference(z, z * z),
        "SigmoidGrad": lambda z: tf.raw_ops.SigmoidGrad(y=z, dy=z * z),
        "SqrtGrad": lambda z: tf.raw_ops.SqrtGrad(y=z, dy=z * z),
        "Prod": lambda z: tf.raw_ops.Prod(input=z, axis=0),
        "Cumprod": lambda z: tf.cumprod(z, 1),
        "SparseTensorDenseMatMul": lambda z: _sparse_product(True, True)(z[0], z),
        "MatMul": lambda z: tf.raw_ops.MatMul(a=z, b=z, transpose_a=True),
        "BatchMatMulV2": lambda z: tf.raw_ops.BatchMatMulV2(x=z, y=z, adj_x=True),
    }.items()
]
