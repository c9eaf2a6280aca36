"""The gradients of Einsum, of the ops on diagonals, and of mirrors and blocks."""

import numpy as np

import shoal.v1 as tf
from support.finite_differences import Case, spread

raw = tf.raw_ops
X, CUBE = spread(2, 3), spread(2, 3, 4)
BAND, ZERO = [-1, 1], np.float64(0)


def _einsum(equation, *shapes):
    operands = [spread(*shape, seed=i) for i, shape in enumerate(shapes)]

    def einsum(*xs):
        return raw.Einsum(inputs=list(xs), equation=equation)

    return Case("Einsum", einsum, *operands, unknown_rank="..." not in equation)


CASES = [
    _einsum("bij,jk->bki", (2, 3, 2), (2, 4)),
    _einsum("ij,k->j", (2, 3), (2,)),
    _einsum("iij,j->i", (2, 2, 3), (3,)),
    _einsum("iii->", (2, 2, 2)),
    _einsum("...ij,...j->...i", (2, 1, 2, 3), (3, 3)),
    Case("Diag", tf.diag, X),
    Case("DiagPart", tf.diag_part, spread(3, 3)),
    Case("MatrixDiag", raw.MatrixDiag, X),
    Case("MatrixDiagV2", lambda x: raw.MatrixDiagV2(x, [0, 1], -1, -1, ZERO), X),
    Case("MatrixDiagV3", lambda x: raw.MatrixDiagV3(x, [-2, -1], -1, 3, ZERO), X),
    Case("MatrixDiagPart", raw.MatrixDiagPart, CUBE),
    Case("MatrixDiagPartV2", lambda x: raw.MatrixDiagPartV2(x, BAND, ZERO), CUBE),
    Case("MatrixDiagPartV3", lambda x: raw.MatrixDiagPartV3(x, BAND, ZERO, align="LEFT_RIGHT"), X),
    Case("MatrixSetDiag", raw.MatrixSetDiag, CUBE, X),
    Case("MatrixSetDiagV2", lambda x, y: raw.MatrixSetDiagV2(x, y, 1), CUBE, X),
    Case("MatrixSetDiagV3", lambda x, y: raw.MatrixSetDiagV3(x, y, BAND), X, spread(3, 2)),
    Case("ReverseSequence", lambda x: tf.reverse_sequence(x, [3, 0, 4], 2, 1), CUBE),
    Case("MirrorPad", tf.pad, X, [[1, 1], [2, 0]], "REFLECT"),
    Case("MirrorPad", tf.pad, X, [[2, 1], [0, 3]], "SYMMETRIC"),
    Case("MirrorPadGrad", lambda x: raw.MirrorPadGrad(x, [[0, 0], [1, 0]], mode="REFLECT"), X),
    Case("SpaceToBatchND", lambda x: raw.SpaceToBatchND(x, [2], [[0, 1]]), CUBE),
    Case("BatchToSpaceND", lambda x: raw.BatchToSpaceND(x, [2], [[2, 1]]), CUBE),
]
