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
