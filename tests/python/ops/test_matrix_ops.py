"""Einsum, Qr, diagonals, bins, mirrors and blocks, against stock."""

import numpy as np
import pytest

import shoal.v1 as tf

i32 = np.int32


def numbers(*shape, dtype=np.float32):
    values = np.random.default_rng(shape).integers(-4, 5, (2, *shape))
    return np.asarray(values[0] + 1j * values[1] if dtype == np.complex64 else values[0], dtype)


EINSUMS = [
    ("ij,jk->ik", (2, 3), (3, 4)),
    ("ji,kj->ki", (3, 2), (4, 3)),
    ("abcd,cde->abe", (2, 3, 4, 2), (4, 2, 5)),
    ("aecd,abcd->acbe", (2, 3, 4, 2), (2, 5, 4, 2)),
    ("...ij,...jk->...ik", (2, 1, 3, 2), (4, 2, 3)),
    ("a...,...a->...", (2, 1), (3, 4, 2)),
    ("iij,jkk->ik", (2, 2, 3), (3, 4, 4)),
    ("ij,k->", (2, 3), (4,)),
    ("i,j->ji", (2,), (3,)),
    ("ij,jk->ik", (2, 0), (0, 3)),
    ("bij,bjk->bik", (0, 2, 3), (0, 3, 2)),
    ("ijii->ji", (2, 3, 2, 2)),
    ("->", ()),
]


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.complex64])
def test_einsum(stock, dtype):
    for equation, *shapes in EINSUMS:
        inputs = [numbers(*shape, dtype=dtype) for shape in shapes]
        result = stock.check_op("Einsum", inputs=inputs, equation=equation)
        with tf.Session() as session:
            fed = [tf.placeholder_with_default(x, [None] * x.ndim) for x in inputs]
            np.testing.assert_array_equal(session.run(tf.einsum(equation, *fed)), result)


def test_einsum_builds_only_what_tensorflow_1_has():
    tf.einsum("bij,bkj->bik", tf.ones([2, 3, 4]), tf.ones([2, 5, 4]))
    built = {op.type for op in tf.get_default_graph().get_operations()}
    assert built - {"Const", "Fill"} == {"BatchMatMulV2"}


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        ("ij->i", "not one for 2 operands"),
        ("ij,ij->i", "'i' has the size 2, but also 3"),
        ("ijk,jk->i", r"'ijk' do not fit the shape \[2,3\]"),
        ("ij,jk->ii", "'i' must occur once"),
        ("ij,jk->z", "'z' must occur once"),
        ("i1,1k", "letters"),
        ("...j,jk->k", "needs a '...'"),
    ],
)
def test_a_bad_equation_is_refused(equation, cause):
    with pytest.raises(ValueError, match=cause):
        tf.einsum(equation, tf.ones([2, 3]), tf.ones([3, 2]))


def test_einsum_checks_summed_axes_that_only_the_step_knows():
    a, b = (tf.placeholder(tf.float32, [None] * 3) for _ in "ab")
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError):
        session.run(tf.einsum("ijk,jkl->il", a, b), {a: numbers(1, 2, 3), b: numbers(3, 2, 1)})


@pytest.mark.parametrize("shape", [(5, 3), (2, 3, 4), (70, 60), (0, 3, 3), (3, 0)])
@pytest.mark.parametrize("full", [False, True])
def test_qr(stock, shape, full):
    x = np.random.default_rng(0).normal(size=shape)
    if full and 0 in shape:
        q, _ = tf.Session().run(tf.raw_ops.Qr(input=x, full_matrices=True))
        np.testing.assert_array_equal(q, np.broadcast_to(np.eye(3), q.shape))
    else:
        stock.check_op("Qr", input=x, full_matrices=full, atol=1e-10)


def orthogonal_and_identity(tf):
    values = [
        tf.orthogonal_initializer(2.0, seed=3)(shape) for shape in ([4, 4], [3, 6], [2, 3, 2])
    ]
    with tf.Session() as session:
        return session.run([*values, tf.initializers.identity(3.0)([2, 4])])


def test_orthogonal_and_identity_initializers(stock):
    stock.check(orthogonal_and_identity, atol=1e-5)


@pytest.mark.parametrize("align", [None, "LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"])
@pytest.mark.parametrize("k", [0, -2, [1], [-1, 2], [1, 3], [-2, -1]])
def test_bands(stock, align, k):
    make, read, write = (
        ("MatrixDiagV3", "MatrixDiagPartV3", "MatrixSetDiagV3")
        if align
        else ("MatrixDiagV2", "MatrixDiagPartV2", "MatrixSetDiagV2")
    )
    common = {"k": i32(k)} | ({"align": align} if align else {})
    x, padding = numbers(2, 3, 4), np.float32(9)
    band = stock.check_op(read, input=x, padding_value=padding, **common)
    stock.check_op(write, input=x, diagonal=band + 10, **common)
    for rows, columns in [(-1, -1), (3, 4)]:
        sizes = {"num_rows": i32(rows), "num_cols": i32(columns)}
        stock.check_op(make, diagonal=band, padding_value=padding, **sizes, **common)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.complex64])
def test_main_diagonals(stock, dtype):
    stock.check_op("DiagPart", input=stock.check_op("Diag", diagonal=numbers(2, 3, dtype=dtype)))
    stock.check_op("MatrixDiag", diagonal=numbers(2, 3, dtype=dtype))
    x = numbers(2, 4, 3, dtype=dtype)
    stock.check_op("MatrixSetDiag", input=x, diagonal=-stock.check_op("MatrixDiagPart", input=x))


def test_bins(stock):
    values, none = i32([[1, 7, 1], [0, 3, 3]]), np.float32([])
    for weights in (none, numbers(2, 3), numbers(2, 3, dtype=np.int64)):
        stock.check_op("Bincount", arr=values, size=i32(5), weights=weights)
        stock.check_op("DenseBincount", input=values, size=i32(5), weights=weights)
    row = np.int64(values[0])
    stock.check_op("DenseBincount", input=row, size=np.int64(3), weights=none, binary_output=True)
    for op in ("LowerBound", "UpperBound"):
        for dtype in (np.float16, np.int64, np.uint8):
            rows = np.sort(numbers(2, 6, dtype=np.int8).astype(dtype))
            stock.check_op(op, sorted_inputs=rows, values=rows[::-1].copy())


def test_weighted_counts_have_a_gradient_and_refuse_negative_values():
    values, weights = tf.placeholder(tf.int32, [None]), tf.constant([1.0, 2.0, 4.0])
    sums = tf.bincount(values, weights, maxlength=3)
    fetches = [sums, tf.gradients(sums * [1.0, 2.0, 3.0], weights)[0]]
    with tf.Session() as session:
        results = session.run(fetches, {values: [2, 5, 2]})
        np.testing.assert_array_equal(results, [[0, 0, 5], [3, 0, 3]])
        with pytest.raises(tf.errors.InvalidArgumentError, match="non-negative"):
            session.run(sums, {values: [2, -1, 2]})


def test_a_negative_count_of_repeats_fails():
    counts = tf.placeholder(tf.int32, [2])
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError):
        session.run(tf.repeat([1, 2], counts), {counts: [3, -1]})


@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
def test_mirrors(stock, mode):
    paddings = i32([[1, 0], [2, 2], [0, 3]])
    padded = stock.check_op("MirrorPad", input=numbers(2, 3, 4), paddings=paddings, mode=mode)
    stock.check_op("MirrorPadGrad", input=padded, paddings=paddings, mode=mode)
    words = np.array([b"a", b"a word that is longer than one element"], object)
    stock.check_op("MirrorPad", input=words, paddings=i32([[1, 1]]), mode=mode)


def through_blocks(tf, x, margins):
    batches = tf.raw_ops.SpaceToBatchND(input=x, block_shape=[2, 3], paddings=margins)
    spaces = tf.raw_ops.BatchToSpaceND(input=batches, block_shape=[2, 3], crops=margins[::-1])
    with tf.Session() as session:
        return session.run([batches, spaces]), spaces.shape.as_list()


def test_blocks(stock):
    stock.check(through_blocks, numbers(2, 3, 4, 2), [[1, 0], [0, 2]])
    stock.check_fails(through_blocks, numbers(2, 3, 4, 2), [[0, 0], [0, 2]])


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("Bincount", {"arr": i32([-1]), "size": i32(2), "weights": i32([])}),
        ("DiagPart", {"input": numbers(2, 3)}),
        ("Einsum", {"inputs": [numbers(2, 3), numbers(2, 3)], "equation": "ij,jk->ik"}),
        ("MatrixSetDiag", {"input": numbers(2, 3), "diagonal": numbers(3)}),
        ("MatrixDiagPartV3", {"input": i32([[1]]), "k": i32(1), "padding_value": i32(0)}),
        ("MirrorPad", {"input": numbers(2), "paddings": i32([[2, 0]]), "mode": "REFLECT"}),
        ("ReverseSequence", {"input": numbers(1, 2), "seq_lengths": i32([3]), "seq_dim": 1}),
    ],
)
def test_bad_inputs_fail_as_in_stock(stock, op, arguments):
    stock.check_op_fails(op, **arguments)
