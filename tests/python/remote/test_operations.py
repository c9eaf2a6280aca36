"""Every operation of a computation, against NumPy."""

import math
import operator
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from shoal import remote
from support.computations import assert_same, computation, run
from support.samples import FLOATS, assert_close, is_float, sample

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
BOOL, COMPLEX = [np.dtype(bool)], [np.dtype(np.complex64)]
REAL, ANALYTIC = INTEGERS + FLOATS, FLOATS + COMPLEX
NUMBERS = REAL + COMPLEX
ALL = NUMBERS + BOOL

# An operation, its number of operands, the types that it takes and what it should give.
ELEMENTWISE = [
    (remote.neg, 1, NUMBERS, np.negative),
    (remote.abs, 1, REAL, np.abs),
    (remote.sign, 1, NUMBERS, lambda x: x / np.abs(x)),
    (remote.sqrt, 1, ANALYTIC, np.sqrt),
    (remote.rsqrt, 1, ANALYTIC, lambda x: 1 / np.sqrt(x)),
    (remote.exp, 1, ANALYTIC, np.exp),
    (remote.expm1, 1, ANALYTIC, np.expm1),
    (remote.log, 1, ANALYTIC, np.log),
    (remote.log1p, 1, ANALYTIC, np.log1p),
    (remote.sin, 1, ANALYTIC, np.sin),
    (remote.cos, 1, ANALYTIC, np.cos),
    (remote.tanh, 1, ANALYTIC, np.tanh),
    (remote.sigmoid, 1, ANALYTIC, lambda x: 1 / (1 + np.exp(-x))),
    (remote.erf, 1, FLOATS, np.vectorize(math.erf)),
    (remote.floor, 1, FLOATS, np.floor),
    (remote.ceil, 1, FLOATS, np.ceil),
    (remote.round, 1, FLOATS, np.round),
    (remote.is_finite, 1, FLOATS, np.isfinite),
    (remote.not_, 1, INTEGERS + BOOL, np.invert),
    (remote.add, 2, NUMBERS, np.add),
    (remote.sub, 2, NUMBERS, np.subtract),
    (remote.mul, 2, NUMBERS, np.multiply),
    (remote.div, 2, NUMBERS, lambda x, y: x / y if x.dtype.kind in "fc" else np.trunc(x / y)),
    (remote.rem, 2, REAL, np.fmod),
    (remote.pow, 2, NUMBERS, np.power),
    (remote.maximum, 2, REAL, np.maximum),
    (remote.minimum, 2, REAL, np.minimum),
    (remote.equal, 2, ALL, np.equal),
    (remote.not_equal, 2, ALL, np.not_equal),
    (remote.less, 2, REAL, np.less),
    (remote.less_equal, 2, REAL, np.less_equal),
    (remote.greater, 2, REAL, np.greater),
    (remote.greater_equal, 2, REAL, np.greater_equal),
    (remote.and_, 2, INTEGERS + BOOL, np.bitwise_and),
    (remote.or_, 2, INTEGERS + BOOL, np.bitwise_or),
    (remote.xor, 2, INTEGERS + BOOL, np.bitwise_xor),
    (remote.clamp, 3, REAL, np.clip),
]


def wide(x):
    if x.dtype.kind == "b":
        return x
    return x.astype(complex if x.dtype.kind == "c" else float if is_float(x.dtype) else int)


def numbered(*shape, dtype=np.float32):
    return np.arange(1, math.prod(shape) + 1).reshape(shape).astype(dtype)


def test_every_operation_is_used_in_this_file():
    used = set(re.findall(r"remote\.(\w+)", Path(__file__).read_text()))
    assert {name for name in remote.__all__ if name.islower()} - used == {"errors"}


@pytest.mark.parametrize(
    ("function", "count", "dtypes", "formula"),
    ELEMENTWISE,
    ids=[r[0].__name__ for r in ELEMENTWISE],
)
def test_elementwise_takes_its_types_and_no_others(client, function, count, dtypes, formula):
    for dtype in ALL:
        bounds = (1, 4) if function is remote.pow else (-7, 8)
        operands = [sample([3, 23], dtype, *bounds, seed=seed) for seed in range(count)]
        if dtype not in dtypes:
            with pytest.raises(TypeError, match=f"not {dtype.name}"):
                computation(function, *operands)
            continue
        operands[-1][0, :5] = operands[0][0, :5]
        if dtype.kind != "b":
            operands[-1][operands[-1] == 0] = 3
        with np.errstate(all="ignore"):
            expected = formula(*map(wide, operands))
        result_type = bool if expected.dtype == bool else dtype
        assert_close(run(client, function, *operands), expected, result_type, scale=2)


def test_special_values(client):
    x = np.float32([np.nan, np.inf, -np.inf, 0.5, 1.5, -2.5])
    assert_same(
        run(client, lambda x: (remote.is_finite(x), remote.round(x), remote.maximum(x, 1)), x),
        (np.isfinite(x), np.round(x), np.maximum(x, 1)),
    )
    assert_same(
        run(client, lambda x: remote.convert(x, np.int8), x), np.int8([0, 127, -128, 0, 1, -2])
    )


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "and_", "or_", "xor"]
)
def test_operators_take_operands_numbers_and_arrays_on_either_side(client, name):
    apply = getattr(operator, name)
    x = np.array([1, 2, 4], np.int16 if name in ("and_", "or_", "xor") else np.float64)
    y = x[::-1]

    def all_ways(a, b):
        return apply(a, b), apply(a, 2), apply(2, a), apply(a, y), apply(y, a), apply(y[0], a)

    assert_same(run(client, all_ways, x, y), all_ways(x, y))


def test_unary_operators_and_matmul(client):
    def all_ways(x):
        return -x, abs(x), ~x, x @ x, np.int32([1, 2]) @ x

    x = np.int32([[1, -2], [3, 4]])
    assert_same(run(client, all_ways, x), all_ways(x))


def test_a_python_number_keeps_its_precision(client):
    assert_same(run(client, lambda x: x + 0.1, np.float64(0)), np.float64(0.1))
    assert_same(run(client, lambda x: x + (2**64 - 2), np.uint64(1)), np.uint64(2**64 - 1))
    choice = np.array([True, False])
    assert_same(run(client, lambda c: remote.select(c, 1, 0.5), choice), np.float32([1, 0.5]))


@pytest.mark.parametrize(
    "shapes",
    [
        [(), (), ()],
        [(2, 3), (3,), (2, 1)],
        [(), (4, 1), (0,)],
        [(300, 1), (1, 70), ()],
        [(5,), (40, 120, 5), (120, 1)],
    ],
    ids=str,
)
def test_shapes_broadcast_as_in_numpy(client, shapes):
    x, y, z = (sample(shape, seed=seed) for seed, shape in enumerate(shapes))
    found = run(client, lambda x, y, z: remote.select(x > z, (x + y) * z, -y), x, y, z)
    assert_same(found, np.where(x > z, (x + y) * z, -y))


@pytest.mark.parametrize("source", ALL, ids=str)
def test_convert(client, source):
    x = sample([17], source, 0, 100)
    targets = [dtype for dtype in ALL if source.kind != "c" or dtype.kind == "c"]
    found = run(client, lambda x: tuple(remote.convert(x, dtype) for dtype in targets), x)
    assert_same(found, tuple(wide(x).astype(dtype) for dtype in targets))


def test_constants_and_iota(client):
    builder = remote.Builder("sources")
    value = (numbered(2, 3), (np.bool_(True), ()), 2.5)
    counts = [builder.iota(np.int8, 5), builder.iota(float, 3), builder.iota(np.int32, 0)]
    built = builder.build(builder.make_tuple([builder.constant(value), *counts]))
    expected = (value, np.arange(5, dtype=np.int8), np.arange(3.0), np.int32([]))
    assert_same(client.compile(built).execute().download(), expected)


LAYOUTS = [
    (lambda x: remote.broadcast(x, (2, 3, 4, 5)), lambda x: np.broadcast_to(x, (2, 3, 4, 5))),
    (lambda x: remote.reshape(x, (6, 10)), lambda x: x.reshape(6, 10)),
    (lambda x: remote.reshape(x, (3, 4, 5)), lambda x: x),
    (lambda x: remote.transpose(x, (2, 0, 1)), lambda x: x.transpose(2, 0, 1)),
    (lambda x: remote.reverse(x, (0, 2)), lambda x: x[::-1, :, ::-1]),
    (lambda x: remote.reverse(x, ()), lambda x: x),
    (lambda x: remote.slice(x, (1, 0, 0), (2, 4, 5)), lambda x: x[1:2]),
    (lambda x: remote.slice(x, (0, 1, 0), (3, 4, 5), (2, 1, 3)), lambda x: x[::2, 1:, ::3]),
    (lambda x: remote.slice(x, (3, 0, 2), (3, 4, 2)), lambda x: x[3:, :, 2:2]),
    (lambda x: remote.concatenate([x]), lambda x: x),
    (
        lambda x: remote.concatenate([x, remote.slice(x, (0, 0, 0), (3, 1, 5)), x], 1),
        lambda x: np.concatenate([x, x[:, :1], x], 1),
    ),
]


@pytest.mark.parametrize("dtype", [bool, ml_dtypes.bfloat16, np.float32, np.uint64, np.complex64])
def test_moving_elements(client, dtype):
    x = sample([3, 4, 5], dtype, 0, 100)
    found = run(client, lambda x: tuple(ours(x) for ours, _ in LAYOUTS), x)
    assert_same(found, tuple(numpys(x) for _, numpys in LAYOUTS))


def test_a_broadcast_is_spelled_out_for_whatever_needs_that(client):
    def uses(row, scalar):
        rows, filled = remote.broadcast(row, (2, 3)), remote.broadcast(scalar, (2, 3))
        return (
            rows + 1,
            filled * filled,
            remote.reduce_sum(rows * filled),
            remote.reshape(filled, 6),
        )

    row, two = numbered(3), np.float32(2)
    expected = np.stack([row + 1] * 2), np.full((2, 3), two * two), two * 12, np.full(6, two)
    assert_same(run(client, uses, row, two), expected)


@pytest.mark.parametrize(
    ("start", "inside"),
    [(np.int32(1), 1), (np.int8(-3), 0), (np.uint8(200), 3), (np.uint64(2**63 + 1), 3)],
)
def test_dynamic_slices_stay_inside(client, start, inside):
    x, block = numbered(4, 5), -numbered(1, 2)

    def both(x, block, start):
        return (
            remote.dynamic_slice(x, [2, start], (1, 2)),
            remote.dynamic_update_slice(x, block, [2, start]) + 0,
        )

    updated = x.copy()
    updated[2:3, inside : inside + 2] = block
    assert_same(run(client, both, x, block, start), (x[2:3, inside : inside + 2], updated))


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
@pytest.mark.parametrize("shapes", [[(3,), (3,)], [(2, 3), (3,)], [(3,), (3, 4)], [(2, 3), (3, 4)]])
def test_dot(client, dtype, shapes):
    x, y = (sample(shape, dtype, 0, 4, seed) for seed, shape in enumerate(shapes))
    assert_close(run(client, remote.dot, x, y), wide(x) @ wide(y), dtype, scale=2)


@pytest.mark.parametrize("shapes", [[(0,), (0,)], [(2, 0), (0, 3)], [(0, 2), (2, 3)]], ids=str)
def test_dot_of_nothing(client, shapes):
    x, y = (numbered(*shape) for shape in shapes)
    assert_same(run(client, remote.dot, x, y), x @ y)


@pytest.mark.parametrize(
    ("subscripts", "summed", "batch"),
    [
        ("abc,abd->acd", (1, 1), (0, 0)),
        ("abc,dca->bd", ((0, 2), (2, 1)), ((), ())),
        ("ab,cd->abcd", ((), ()), ((), ())),
        ("abc,cba->ca", (1, 1), ((2, 0), (0, 2))),
    ],
)
def test_dot_general(client, subscripts, summed, batch):
    operands = subscripts.partition("->")[0].split(",")
    x, y = (numbered(*(2 + "abcd".index(axis) for axis in axes)) for axes in operands)
    found = run(client, lambda x, y: remote.dot_general(x, y, summed, batch), x, y)
    assert_same(found, np.einsum(subscripts, x, y))


AXES = [None, (), 1, (2, 0), (0, 1, 2)]


@pytest.mark.parametrize(
    ("function", "dtypes", "formula"),
    [
        (remote.reduce_sum, NUMBERS, np.sum),
        (remote.reduce_prod, NUMBERS, np.prod),
        (remote.reduce_max, REAL, np.max),
        (remote.reduce_min, REAL, np.min),
        (remote.reduce_all, BOOL, np.all),
        (remote.reduce_any, BOOL, np.any),
    ],
)
def test_reductions(client, function, dtypes, formula):
    for dtype in dtypes:
        x = sample([2, 3, 2], dtype, 1, 2.6)
        results = run(client, lambda x: tuple(function(x, axes) for axes in AXES), x)
        for found, axes in zip(results, AXES, strict=True):
            assert_close(found, formula(wide(x), axes), dtype, scale=2)


@pytest.mark.parametrize("axes", AXES, ids=str)
@pytest.mark.parametrize(
    ("combine", "numpys"),
    [
        (remote.add, np.add),
        (lambda a, b: b * a, np.multiply),
        (remote.maximum, np.maximum),
        (remote.and_, np.bitwise_and),
        (remote.xor, np.bitwise_xor),
        (lambda a, b: remote.select(a < b, a, b), np.minimum),
    ],
)
def test_reduce_with_a_computation(client, axes, combine, numpys):
    x, five = sample([3, 7, 2], np.int64, 1, 9), np.int64(5)
    built = computation(combine, five, five)
    for array in (x, x[:, :0]):
        found = run(client, lambda x: remote.reduce(x, 5, built, axes), array)
        assert_same(found, numpys.reduce(array, axes, initial=five))


def test_reduce_keeps_the_order_of_the_elements(client):
    zero = np.int32(0)
    first_nonzero = computation(lambda a, b: remote.select(remote.equal(a, 0), b, a), zero, zero)
    x = np.int32([[0, 0, 0, 4, 0], [6, 7, 8, 9, 1], [0, 0, 0, 0, 3]])
    found = run(
        client, lambda x: tuple(remote.reduce(x, 0, first_nonzero, a) for a in (1, (1, 0))), x
    )
    assert_same(found, (np.int32([4, 6, 3]), np.int32(4)))


def test_map_and_call(client):
    builder = remote.Builder("outer")
    scalar = np.float32(0)
    twice = computation(lambda a: a * 2, scalar)
    a, n = builder.parameter(remote.Type(np.float32)), builder.parameter(remote.Type(np.int32))
    exceeds = builder.build(builder.call(twice, a) > remote.convert(n, np.float32))
    seven = computation(lambda a: 7, scalar)
    x, y = numbered(2, 3), np.full((2, 3), 6, np.int32)
    found = run(client, lambda x, y: (remote.map(exceeds, x, y), remote.map(seven, x)), x, y)
    assert_same(found, (x * 2 > y, np.full((2, 3), 7, np.int32)))


def test_tuples_and_parameters(client):
    builder = remote.Builder("shuffle")
    value = (numbered(2), ((), np.int8(3), (numbered(1, 2),)))
    unused = builder.parameter(remote.Type(bool), position=1)
    first, (empty, small, inner) = builder.parameter(remote.Type.of(value), position=0)
    builder.make_tuple([inner[-1], empty, first, first, builder.make_tuple([small + 1, 2])])
    executable = client.compile(builder.build())
    assert executable.parameter_types == (remote.Type.of(value), unused.type)
    found = executable.execute(client.upload(value), client.upload(True)).download()
    assert_same(found, (numbered(1, 2), (), value[0], value[0], (np.int8(4), np.int32(2))))
    assert run(client, lambda x: (), value) == ()


def test_only_the_chosen_branch_runs(client):
    one, pair = np.int32(1), (np.int32(0), numbered(2))
    divide = computation(lambda d: (remote.div(12, d), np.float32([7, 8])), one)
    other = computation(lambda p: (p[0], remote.broadcast(remote.reduce_sum(p[1]), 2)), pair)

    def choose(divisor, pair):
        return remote.conditional(remote.not_equal(divisor, 0), divide, divisor, other, pair)

    assert_same(run(client, choose, np.int32(4), pair), (np.int32(3), np.float32([7, 8])))
    assert_same(run(client, choose, np.int32(0), pair), (np.int32(0), np.float32([3, 3])))


@pytest.mark.parametrize("count", [0, 1, 30])
def test_a_loop_with_state_that_changes_stays_or_is_constant(client, count):
    state = (np.int32(0), np.int32(count), np.int64([0, 1]), np.zeros(2, np.float32))
    fibonacci = np.int64([[0, 1], [1, 1]])
    condition = computation(lambda s: s[0] < s[1], state)
    body = computation(lambda s: (s[0] + 1, s[1], fibonacci @ s[2], np.ones(2, np.float32)), state)
    found = run(client, lambda s: remote.while_loop(condition, body, s), state)
    last = np.linalg.matrix_power(fibonacci, count) @ state[2]
    assert_same(found, (state[1], state[1], last, np.full(2, min(count, 1), np.float32)))


def test_loops_and_conditionals_nest(client):
    zero = np.int64(0)
    halve = computation(lambda n: remote.div(n, 2), zero)
    triple = computation(lambda n: 3 * n + 1, zero)
    above_one = computation(lambda s: s[0] > 1, (zero, zero))

    def collatz_step(state):
        n, steps = state
        return remote.conditional(remote.equal(n & 1, 0), halve, n, triple, n), steps + 1

    step = computation(collatz_step, (zero, zero))
    builder = remote.Builder("record")
    i, table = builder.parameter(remote.Type.of((zero, np.zeros(9, np.int64))))
    _, steps = remote.while_loop(above_one, step, builder.make_tuple([i + 1, zero]))
    builder.make_tuple([i + 1, remote.dynamic_update_slice(table, remote.reshape(steps, 1), [i])])
    record, state = builder.build(), (zero, np.zeros(9, np.int64))
    more = computation(lambda s: s[0] < 9, state)
    found = run(client, lambda s: remote.while_loop(more, record, s)[1], state)
    assert_same(found, np.int64([0, 1, 7, 2, 5, 8, 16, 3, 19]))


def test_a_loop_whose_condition_is_a_constant(client):
    x = numbered(3)
    never, double = computation(lambda x: False, x), computation(lambda x: x * 2, x)
    assert_same(run(client, lambda x: remote.while_loop(never, double, x), x), x)
