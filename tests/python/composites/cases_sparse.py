"""Sparse tensors and look-ups."""

import numpy as np

from support.composites import Call, StockFault, case

SPARSE = "sparse = tf.SparseTensor(indices, values, shape)\n"


def _places(d, shape):
    return np.argwhere(d.random.random(shape) < 0.6)


def _sparse(d, shape):
    places = _places(d, shape)
    return {
        "indices": d.operand(places, exact=True),
        "values": d.floats([len(places)], exact=True),
        "shape": d.operand(np.int64(shape), exact=True),
    }


@case("sparse.to_dense", "shape", "size", "rank", "abs", "negative", "square", "to_double")
def of_a_sparse_tensor(d):
    return Call(f"{SPARSE}tf.{d.name}(sparse)", **_sparse(d, d.shape(1, 3)))


@case("sparse.from_dense")
def from_dense(d):
    return Call("tf.sparse.from_dense(x)", x=d.floats(d.shape(1, 3)))


@case("sparse_to_dense")
def scattered(d):
    source = "tf.sparse_to_dense(indices, shape, values, default)"
    return Call(source, default=d.floats([]), **_sparse(d, d.shape(1, 3)))


MASK_TOO_SHORT = StockFault(
    "it takes a mask of another length than the values",
    lambda v: v.mask.size != v.values.size,
    lambda v: {"raises": True},
)


@case("sparse.retain", faults=[MASK_TOO_SHORT])
def retained(d):
    sparse = _sparse(d, d.shape(1, 2))
    mask = d.booleans([len(sparse["values"].value) + d.ill_fitting], exact=True)
    return Call(f"{SPARSE}tf.sparse.retain(sparse, mask)", mask=mask, **sparse)


@case("sparse.matmul")
def product(d):
    m, k, n, flip_a, flip_b = d.batch(), d.size(), d.size(), d.chance(0.5), d.chance(0.5)
    return Call(
        f"{SPARSE}tf.sparse.matmul(sparse, b, flip_a, flip_b)",
        b=d.floats([n, k] if flip_b else [k, n]),
        flip_a=flip_a,
        flip_b=flip_b,
        **_sparse(d, [k, m] if flip_a else [m, k]),
    )


def _table(d):
    """The shards of a table of five rows, and how to look into them."""
    row = d.choice([], [2], [2, 2])
    sizes = d.choice([5], [3, 2], [2, 2, 1])
    return {
        "table": [d.floats([size, *row], exact=True) for size in sizes],
        "strategy": d.choice("mod", "div"),
        "max_norm": d.choice(None, 1.2),
    }


@case("nn.embedding_lookup")
def rows(d):
    ids = d.integers(d.shape(0, 2), 0, 4 + d.ill_fitting)
    source = "tf.nn.embedding_lookup(table, ids, strategy, max_norm=max_norm)"
    return Call(source, ids=ids, **_table(d))


NARROW_SUMS = StockFault(
    "since 2.0 it rounds the sums to float16, in which they may not fit",
    lambda v: v.table[0].dtype == np.float16,
    lambda v: {"types": ["float32"]},
)


@case("nn.embedding_lookup_sparse", faults=[NARROW_SUMS])
def bags(d):
    places = np.argwhere(d.random.random([3, 3]) < [1, 0.5, 0.5])
    return Call(
        "ids = tf.SparseTensor(places, ids, [3, 3])\n"
        "weights = None if weights is None else tf.SparseTensor(places, weights, [3, 3])\n"
        "tf.nn.embedding_lookup_sparse(table, ids, weights, strategy, None, combiner, max_norm)",
        places=d.operand(places, exact=True),
        ids=d.integers([len(places)], 0, 4, exact=True),
        weights=d.choice(None, d.floats([len(places)], 0.5, 2, exact=True)),
        combiner=d.choice("sum", "mean", "sqrtn"),
        **_table(d),
    )


@case("nn.safe_embedding_lookup_sparse", order=1, faults=[NARROW_SUMS])
def untidy_bags(d):
    shape = d.shape(1, 3)
    places = d.random.permutation(_places(d, shape))
    table = _table(d)
    table["table"] = [d.floats([len(shard.value), 2], exact=True) for shard in table["table"]]
    return Call(
        "ids = tf.SparseTensor(places, ids, shape)\n"
        "weights = None if weights is None else tf.SparseTensor(places, weights, shape)\n"
        "tf.nn.safe_embedding_lookup_sparse("
        "table, ids, weights, combiner, default_id, None, strategy, max_norm)",
        places=d.operand(places, exact=True),
        shape=d.operand(np.int64(shape), exact=True),
        ids=d.integers([len(places)], -2, 4, np.int64, exact=True),
        weights=d.choice(None, d.floats([len(places)], -1, 2, exact=True)),
        combiner=d.choice("sum", "mean", "sqrtn"),
        default_id=d.choice(None, 3),
        **table,
    )


def _shuffled(d, shape):
    sparse = _sparse(d, shape)
    places = d.random.permutation(sparse["indices"].value)
    return {**sparse, "indices": d.operand(places, exact=True)}


def _other(d, shape):
    return {f"other_{name}": x for name, x in _sparse(d, shape).items()}


OTHER = "other = tf.SparseTensor(other_indices, other_values, other_shape)\n"


@case("sparse.reorder", "sparse.transpose", "sparse.expand_dims", "sparse.reset_shape", order=1)
def rearranged(d):
    return Call(f"{SPARSE}tf.{d.name}(sparse)", **_shuffled(d, [d.size(), d.size()]))


@case("sparse.transpose", order=1)
def permuted(d):
    shape = d.shape(1, 3)
    perm = d.random.permutation(len(shape)).tolist()
    return Call(f"{SPARSE}tf.sparse.transpose(sparse, perm)", perm=perm, **_shuffled(d, shape))


@case("sparse.expand_dims", order=1)
def expanded(d):
    shape = d.shape(1, 3)
    axis = d.integer(-len(shape) - 1, len(shape))
    return Call(f"{SPARSE}tf.sparse.expand_dims(sparse, axis)", axis=axis, **_sparse(d, shape))


@case("sparse.reshape")
def reshaped(d):
    wanted = d.choice([-1], [3, -1], [2, 3, 2], [1, -1, 2], [5, -1], [2, 6])
    sparse = _shuffled(d, d.choice([2, 6], [12], [3, 2, 2]))
    wanted = d.operand(np.int32(wanted), exact=True)
    return Call(f"{SPARSE}tf.sparse.reshape(sparse, wanted)", wanted=wanted, **sparse)


@case("sparse.reset_shape")
def grown(d):
    shape = d.shape(1, 3)
    wanted = d.operand(np.int64(shape) + d.choice(0, 2, -d.ill_fitting), True, "known")
    return Call(
        f"{SPARSE}tf.sparse.reset_shape(sparse, wanted)", wanted=wanted, **_sparse(d, shape)
    )


@case("sparse.slice", order=1)
def box(d):
    shape = d.shape(1, 3)
    start, size = ([d.integer(0, 4) for _ in shape] for _ in range(2))
    source = f"{SPARSE}tf.sparse.slice(sparse, start, size)"
    return Call(source, start=start, size=size, **_sparse(d, shape))


@case("sparse.split", order=0)
def pieces(d):
    shape = d.shape(1, 3)
    axis, count = d.integer(-len(shape), len(shape) - 1), d.integer(1, 3)
    source = f"{SPARSE}tf.sparse.split(sp_input=sparse, num_split=count, axis=axis)"
    return Call(source, axis=axis, count=count, **_sparse(d, shape))


@case("sparse.concat", order=1)
def joined(d):
    shape = d.shape(1, 3)
    axis, expands = d.integer(-len(shape), len(shape) - 1), d.chance(0.4)
    other = [size + (expands or d.ill_fitting) for size in shape]
    other[axis] = d.size()
    return Call(
        f"{SPARSE}{OTHER}tf.sparse.concat(axis, [sparse, other, sparse], None, expands)",
        axis=axis,
        expands=expands,
        **_shuffled(d, shape),
        **_other(d, other),
    )


@case("sparse.fill_empty_rows", order=1)
def filled(d):
    source = f"{SPARSE}tf.sparse.fill_empty_rows(sparse, default)"
    return Call(source, default=d.floats([]), **_shuffled(d, [d.batch(), d.choice(1, 2)]))


@case("sparse.merge", "sparse.to_indicator", order=1)
def by_ids(d):
    sparse = _sparse(d, d.shape(2, 3))
    ids = d.random.permutation(70)[: len(sparse["values"].value)]
    values = "sparse, " if d.name == "sparse.merge" else ""
    source = f"{SPARSE}tf.{d.name}(sparse.with_values(ids), {values}70)"
    return Call(source, ids=d.operand(ids, exact=True), **sparse)


@case("sparse.eye")
def diagonal(d):
    return Call("tf.sparse.eye(m, n, dtype)", m=d.size(), n=d.choice(None, 2), dtype=d.dtype)


def _single(operands):
    """The same with float32, for the ops that stock has no float16 kernel of."""
    return Call("", **operands).widened().arguments


@case("sparse.add", order=1)
def sparse_sum(d):
    shape = d.shape(1, 3)
    operands = _single({**_sparse(d, shape), **_other(d, shape)})
    source = f"{SPARSE}{OTHER}tf.sparse.add(sparse, other, threshold)"
    return Call(source, threshold=d.choice(None, 1), **operands)


@case("sparse.add")
def dense_sum(d):
    shape = d.shape(1, 3)
    source = SPARSE + d.choice("tf.sparse.add(sparse, x)", "tf.sparse.add(x, sparse)")
    return Call(source, x=d.floats(shape), **_shuffled(d, shape))


@case("sparse.maximum", "sparse.minimum", order=0)
def extreme(d):
    shape = d.shape(1, 3)
    source = f"{SPARSE}{OTHER}tf.{d.name}(sparse, other)"
    return Call(source, **_sparse(d, shape), **_other(d, shape))


def _reduced(d):
    shape = d.shape(1, 3)
    axis = d.choice(None, 0, -1, [0, len(shape) - 1])
    source = f"{SPARSE}tf.{d.name}(sparse, axis, keep)"
    return Call(source, axis=axis, keep=d.chance(0.5), **_shuffled(d, shape))


@case("sparse.reduce_sum", order=1)
def summed(d):
    return _reduced(d)


@case("sparse.reduce_max", "sparse.reduce_max_sparse", "sparse.reduce_sum_sparse", order=0)
def reduced(d):
    return _reduced(d)


@case("sparse.softmax", order=1)
def normalized(d):
    return Call(f"{SPARSE}tf.sparse.softmax(sparse)", **_single(_sparse(d, d.shape(2, 3))))


@case("SparseTensor.__mul__", "SparseTensor.__truediv__", order=1)
def scaled(d):
    """The dense operand is never a scalar, on which stock can abort."""
    shape = [d.size() for _ in range(d.integer(2, 3))]
    dense = d.floats([d.choice(1, size) for size in shape[d.integer(0, 1) :]], 0.5, 2, exact=True)
    return Call(f"{SPARSE}tf.{d.name}(sparse, x)", **_single({"x": dense, **_sparse(d, shape)}))


@case("sparse.mask")
def masked(d):
    source = "tf.sparse.mask(tf.IndexedSlices(x, tf.constant([4, 1, 4])), dropped)"
    return Call(source, x=d.floats([3, 2], exact=True), dropped=d.choice([1], [4, 0]))


@case("serialize_sparse", "serialize_many_sparse", "deserialize_many_sparse", order=0)
def round_trip(d):
    one = "tf.stack([tf.serialize_sparse(sparse), tf.serialize_sparse(other)])"
    packed = one if d.name == "serialize_sparse" else "tf.serialize_many_sparse(sparse)"
    source = f"{SPARSE}{OTHER}tf.deserialize_many_sparse({packed}, sparse.dtype)"
    return Call(source, **_sparse(d, d.shape(2, 2)), **_other(d, d.shape(2, 2)))


def _sets(d, shape, name):
    """A line that defines an array of sets, and its operands."""
    shape = [*shape, d.size()]
    values = d.random.integers(0, 5, shape)
    if d.name != "sets.size" and d.chance(0.5):
        return "", {name: d.operand(values, exact=True)}
    places = _places(d, shape)
    parts = [d.operand(x, exact=True) for x in (places, values[tuple(places.T)], np.int64(shape))]
    return f"{name} = tf.SparseTensor(*{name})\n", {name: parts}


@case("sets.union", "sets.intersection", "sets.difference", "sets.size")
def of_sets(d):
    shape = d.shape(1, 2)
    (first, a), (second, b) = _sets(d, shape, "a"), _sets(d, shape + [2] * d.ill_fitting, "b")
    rest = {"sets.size": "", "sets.difference": f", b, {d.chance(0.5)}"}.get(d.name, ", b")
    return Call(f"{first}{second}tf.{d.name}(a{rest})", **a, **b)
