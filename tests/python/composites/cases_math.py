"""Arithmetic that is made of several ops, reductions, segments and matrices."""

import numpy as np

from support.composites import Call, StockFault, case, derivatives


def _axes(d, rank):
    some = [axis - rank * d.integer(0, 1) for axis in range(rank) if d.chance(0.5)]
    return d.choice(None, some, *some)


def _numpy_axes(axis):
    return tuple(axis) if isinstance(axis, list) else axis


@case("truediv", "divide", "div", "div_no_nan", "floordiv", "floormod", order=1)
def quotients(d):
    shape = d.shape()
    if d.name != "div_no_nan" and d.chance(0.3):
        x, y = d.integers(shape, -9, 9, np.int32), d.integers(shape[1:], 1, 4, np.int32)
    elif d.name.startswith("floor"):
        # Quarters, whose quotients no rounding moves past an integer.
        x = d.operand((d.random.integers(-9, 9, shape) / 4).astype(d.dtype))
        y = d.operand(np.full(shape[1:], 0.5, d.dtype))
    else:
        x, y = d.floats(shape), d.floats(shape[1:], 0.5, 2)
    return Call(f"tf.{d.name}(x, y)", x=x, y=y)


@case("log_sigmoid", "round", "to_float", "to_double", "to_int32", "to_int64")
def of_each_element(d):
    return Call(f"tf.{d.name}(x)", x=d.floats(d.shape(), -9, 9))


@case("cast", "saturate_cast")
def converted(d):
    dtype = d.choice(np.int8, np.uint8, np.float64) if d.name != "cast" else np.int32
    return Call(f"tf.{d.name}(x, dtype)", x=d.floats(d.shape(), -300, 300), dtype=dtype)


@case("logical_xor")
def either(d):
    shape = d.shape()
    return Call("tf.logical_xor(x, y)", x=d.booleans(shape), y=d.booleans(shape[1:]))


@case("add_n", "accumulate_n")
def many_terms(d):
    shape = d.shape()
    return Call(f"tf.{d.name}(terms)", terms=[d.floats(shape) for _ in range(d.size())])


@case("scalar_mul")
def scaled(d):
    source = d.choice("x", "tf.IndexedSlices(x, tf.constant([1, 1]))")
    return Call(f"tf.scalar_mul(1.5, {source})", x=d.floats([2, d.size()]))


PRODUCT_AT_ZEROS = StockFault(
    "its gradient's own gradient divides by the elements",
    lambda v: np.any(v.x == 0),
    lambda v: derivatives(lambda x: [np.prod(x, _numpy_axes(v.axis), keepdims=v.keep)], v.x),
)


def _reduced(d, shape):
    x = d.floats(shape, exact=True)
    return Call(f"tf.{d.name}(x, axis, keep)", x=x, axis=_axes(d, len(shape)), keep=d.chance(0.5))


@case("reduce_sum", "reduce_max", "reduce_min", "count_nonzero")
def reduced(d):
    return _reduced(d, d.shape())


@case("reduce_mean", "reduce_logsumexp", "math.reduce_variance")
def averaged(d):
    return _reduced(d, [d.size() for _ in range(d.integer(0, 3))])


@case("reduce_prod", faults=[PRODUCT_AT_ZEROS])
def multiplied(d):
    return _reduced(d, d.shape(0, 2))


@case("reduce_all", "reduce_any")
def of_truths(d):
    shape = d.shape()
    return Call(f"tf.{d.name}(x, axis)", x=d.booleans(shape), axis=_axes(d, len(shape)))


@case("math.reduce_std")
def deviation(d):
    # Columns that differ widely: test_extremes.py has the deviation of zero.
    x = d.array([d.size(), 3], -0.5, 0.5) + d.dtype([-2, 0, 2])
    return Call("tf.math.reduce_std(x, axis)", x=d.operand(x, exact=True), axis=d.choice(None, 1))


@case("argmax", "argmin")
def positions(d):
    return Call(
        f"tf.{d.name}(x, axis)", x=d.floats(d.shape(1, 3), special=()), axis=d.choice(None, -1)
    )


def _running_product(v, x):
    x = np.moveaxis(x, v.axis, 0)[:: -1 if v.reverse else 1]
    products = np.cumprod(np.concatenate([np.ones_like(x[:1]), x]), 0)
    products = products[:-1] if v.exclusive else products[1:]
    return np.moveaxis(products[:: -1 if v.reverse else 1], 0, v.axis)


RUNNING_PRODUCT_AT_ZEROS = StockFault(
    "its gradient divides by the elements",
    lambda v: np.any(np.abs(v.x) < 0.1),
    lambda v: derivatives(lambda x: [_running_product(v, x)], v.x),
)


@case("cumsum")
@case("cumprod", faults=[RUNNING_PRODUCT_AT_ZEROS])
def running(d):
    shape = d.shape(1, 2)
    return Call(
        f"tf.{d.name}(x, axis, exclusive, reverse)",
        x=d.floats(shape, exact=True),
        axis=d.integer(-len(shape), len(shape) - 1),
        exclusive=d.chance(0.5),
        reverse=d.chance(0.5),
    )


def _sorted_ids(d, count):
    return d.operand(np.sort(d.random.integers(0, 3, count)).astype(d.choice(np.int32, np.int64)))


@case("segment_sum", "segment_mean", "segment_max", "segment_min")
def sorted_segments(d):
    shape = d.shape(1, 2)
    return Call(f"tf.{d.name}(x, ids)", x=d.floats(shape), ids=_sorted_ids(d, shape[0]))


def _segment_products(v, x):
    return np.stack([np.prod(x[v.ids == segment], 0) for segment in range(3)])


SEGMENT_PRODUCT_AT_ZEROS = StockFault(
    "its gradient divides by the elements",
    lambda v: v.x.shape[: v.ids.ndim] == v.ids.shape and np.any(np.abs(v.x) < 0.1),
    lambda v: derivatives(lambda x: [_segment_products(v, x)], v.x),
)


@case("unsorted_segment_sum", "math.unsorted_segment_mean", "math.unsorted_segment_sqrt_n")
@case("unsorted_segment_max", "unsorted_segment_min", order=1)
@case("unsorted_segment_prod", faults=[SEGMENT_PRODUCT_AT_ZEROS])
def unsorted_segments(d):
    shape = d.shape(1, 2)
    ids = d.integers(shape[: d.integer(1, len(shape))], -1, 2)
    return Call(f"tf.{d.name}(x, ids, 3)", x=d.floats(shape), ids=ids)


@case("sparse_segment_sum", "sparse_segment_mean", "sparse_segment_sqrt_n")
def segments_of_chosen_rows(d):
    count, x = d.size(), d.floats([3, d.size()])
    rows, ids = d.integers([count], 0, 2), _sorted_ids(d, count)
    source = f"tf.{d.name}(x, rows, ids, num_segments=n)"
    return Call(source, x=x, rows=rows, ids=ids, n=d.choice(None, 4))


@case("matmul")
def matrices(d):
    m, k, n, flip_a, flip_b = d.batch(), d.size(), d.size(), d.chance(0.5), d.chance(0.5)
    a = d.floats([*d.choice([], [2]), *([k, m] if flip_a else [m, k])])
    b = d.floats([*d.choice([], [2], [1]), *([n, k] if flip_b else [k, n])])
    return Call("tf.matmul(a, b, flip_a, adjoint_b=flip_b)", a=a, b=b, flip_a=flip_a, flip_b=flip_b)


@case("linalg.matvec")
def matrix_and_vector(d):
    batch, k, flip = d.choice([], [2]), d.size(), d.chance(0.5)
    a, b = d.floats([*batch, *([k, 2] if flip else [2, k])]), d.floats([*batch, k])
    return Call("tf.linalg.matvec(a, b, adjoint_a=flip)", a=a, b=b, flip=flip)


@case("matrix_transpose")
def transposed(d):
    return Call("tf.matrix_transpose(x)", x=d.floats(d.shape(2, 3), knowledge="partial"))


@case("tensordot")
def contracted(d):
    shared = [d.size() for _ in range(d.integer(0, 2))]
    a, b = d.floats([d.batch(), *shared]), d.floats([*shared, d.size()])
    pairs = [[-1 - i for i in range(len(shared))], list(range(len(shared)))[::-1]]
    axes = d.choice(len(shared), pairs, d.operand(np.int32(pairs), exact=True))
    return Call("tf.tensordot(a, b, axes)", a=a, b=b, axes=axes)


@case("norm")
def norms(d):
    # Each row has a large element: test_extremes.py has the norm of zero.
    x = d.array([d.size(), 3])
    x[:, 0] = d.array([len(x)], 2.5, 4)
    axis = d.choice(None, 1, -1, [0, 1], [-1, 0])
    order = d.choice("euclidean", 1, np.inf, "fro" if isinstance(axis, list) else 3)
    x = d.operand(x, exact=True)
    return Call("tf.norm(x, order, axis, keep)", x=x, order=order, axis=axis, keep=d.chance(0.5))


@case("clip_by_value")
def clipped_by_value(d):
    shape = d.shape()
    low = d.choice(-1.0, d.floats(shape[1:], -1.5, -0.5))
    return Call("tf.clip_by_value(x, low, 1.0)", x=d.floats(shape), low=low)


@case("clip_by_norm")
def clipped_by_norm(d):
    shape = d.shape(1, 3)
    source = d.choice("x", "x", "tf.IndexedSlices(x, tf.range(tf.shape(x)[0]))")
    return Call(
        f"tf.clip_by_norm({source}, limit, axes)",
        x=d.floats(shape),
        limit=d.choice(0.7, 3.0),
        axes=d.choice(None, [0], [-1]),
    )


@case("global_norm", "clip_by_global_norm")
def of_all_together(d):
    tensors = [d.floats([2], 0.5, 2), None, d.floats(d.shape())]
    limit = "" if d.name == "global_norm" else f", {d.choice(0.7, 30.0)}"
    return Call(f"tf.{d.name}(tensors{limit})", tensors=tensors)
