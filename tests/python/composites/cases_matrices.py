"""einsum, diagonals, and the functions that count, search and repeat."""

import numpy as np

from support.composites import Call, case

EQUATIONS = """
ij,jk->ik ij,kj ji,jk->ki bij,bjk->bik bij,jk->bik bi,bi->b bi,bj->bij i,i ij->ji ij-> ijk->j
...ij,...jk->...ik ...i,ij->...j i...,i...->... bij,ijk->bk bmd,bnd,mnk->bkd ab,cd,bc->ad
bqhd,bkhd->bhqk abc,cba->b ,ij->ij
"""


@case("einsum")
def einsum(d):
    equation = d.choice(*EQUATIONS.split())
    sizes = {letter: [d.size()] for letter in sorted(set(equation))} | {"*": d.shape(1, 2)}
    terms = equation.partition("->")[0].replace("...", "*").split(",")
    # Sizes of 1 broadcast in Shoal if they are unknown, and an ellipsis needs a rank.
    knowledge = d.choice("known", "partial")
    xs = [
        d.floats([n for letter in term for n in sizes[letter]], exact=True, knowledge=knowledge)
        for term in terms
    ]
    return Call("tf.einsum(equation, *xs)", equation=equation, xs=xs)


@case("diag")
def diag(d):
    return Call("tf.diag(x)", x=d.floats(d.shape(1, 2), exact=True))


@case("diag_part")
def diag_part(d):
    return Call("tf.diag_part(x)", x=d.floats([d.size() for _ in range(d.integer(1, 2))] * 2))


@case("trace", "matrix_diag_part", "matrix_diag")
def main_diagonal(d):
    return Call(f"tf.{d.name}(x)", x=d.floats(d.shape(2, 4)))


@case("matrix_diag", order=1)
def shifted_diagonal(d):
    source = "tf.matrix_diag(x, k=k, padding_value=2)"
    # Stock infers a size of 0 from an unknown one.
    x = d.floats(d.shape(1, 2), exact=True, knowledge="known")
    return Call(source, x=x, k=d.integer(-2, 2))


@case("matrix_diag_part")
def band(d):
    x = d.floats([d.size(), d.integer(2, 4), d.integer(2, 4)], exact=True, knowledge="known")
    align = d.choice("LEFT_RIGHT", "RIGHT_LEFT")
    return Call(
        "tf.matrix_diag_part(x, k=k, align=align)", x=x, k=d.choice(1, (-1, 1)), align=align
    )


@case("matrix_set_diag")
def set_diagonal(d):
    shape = [*d.shape(0, 1), d.size(), d.size()]
    values = d.floats([*shape[:-2], min(shape[-2:])])
    return Call("tf.matrix_set_diag(x, values)", x=d.floats(shape), values=values)


@case("linalg.LinearOperatorLowerTriangular")
def triangle(d):
    size = d.size()
    source = """
op = tf.linalg.LinearOperatorLowerTriangular(x)
[op.to_dense(), op.diag_part(), op.trace(), op.matmul(x, adjoint=True), op.matvec(x[..., 0]),
 op.determinant(), op.log_abs_determinant()]"""
    return Call(source.replace(",\n", ","), x=d.floats([2, size, size], 0.5, 1.5, exact=True))


@case("reverse_sequence")
def reversed_sequences(d):
    shape = [d.size() for _ in range(d.integer(2, 4))]
    batch, time = (int(axis) for axis in d.random.permutation(len(shape))[:2])
    lengths = d.integers([shape[batch]], 0, shape[time])
    source = "tf.reverse_sequence(x, lengths, seq_dim=time, batch_axis=batch)"
    return Call(source, x=d.floats(shape), lengths=lengths, time=time, batch=batch)


@case("bincount")
def counts(d):
    values = d.integers([d.batch()], 0, 5, np.int32, exact=True, knowledge="partial")
    bounds = {"least": d.choice(None, 4), "most": d.choice(None, 5)}
    return Call("tf.bincount(x, None, least, most, tf.int64)", x=values, **bounds)


@case("searchsorted")
def searched(d):
    batch = [d.size() for _ in range(d.integer(0, 2))]
    sequence = np.sort(d.random.integers(0, 5, [*batch, d.size()])).astype(np.float32)
    values = d.random.integers(-1, 6, [*batch, d.size()]).astype(np.float32)
    return Call(
        "tf.searchsorted(sequence, values, side, tf.int64)",
        sequence=d.operand(sequence, exact=True),
        values=d.operand(values, exact=True),
        side=d.choice("left", "right"),
    )


@case("repeat")
def repeated(d):
    shape = [d.size() for _ in range(d.integer(1, 3))]
    axis = d.choice(None, d.integer(-len(shape), len(shape) - 1))
    size = np.prod(shape) if axis is None else shape[axis]
    repeats = d.choice(2, [3], d.integers([size], 0, 3, np.int32, exact=True, knowledge="known"))
    x = d.floats(shape, exact=True, knowledge=d.choice("known", "partial"))
    return Call("tf.repeat(x, repeats, axis)", x=x, repeats=repeats, axis=axis)


@case("batch_gather")
def batch_gathered(d):
    shape = [d.size() for _ in range(d.integer(2, 3))]
    axis = d.integer(0, len(shape) - 1)
    indices = d.integers([*shape[:axis], 3], 0, shape[axis] - 1, exact=True, knowledge="known")
    x = d.floats(shape, exact=True, knowledge="known")
    return Call("tf.batch_gather(x, indices) * 2", x=x, indices=indices)


@case("random.stateless_uniform", "random.stateless_normal", "random.stateless_truncated_normal")
def stateless(d):
    seed = d.integers([2], -3, 2**30)
    source = f"tf.{d.name}(shape, seed, 1, 3, dtype)"
    return Call(source, shape=d.shape(), seed=seed, dtype=d.choice(d.dtype, np.float64))


@case("random.stateless_uniform")
def stateless_integers(d):
    low, high = d.choice((-5, 100), (None, None), (3, None))
    source = "tf.random.stateless_uniform([7], [1, 2], low, high, dtype)"
    return Call(source, low=low, high=high, dtype=d.choice(np.int32, np.int64))
