"""The diagonals and triangles of matrices."""

from __future__ import annotations

from typing import Any

from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert, is_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import elementwise, linalg, reductions


def _is(value: Any, default: int) -> bool:
    """With default arguments the first version of an op will do, which TensorFlow 1 can load."""
    return isinstance(value, int) and value == default


def _padding(value: TensorLike, like: Tensor) -> TensorLike:
    return bool(value) if like.dtype.is_bool and not is_tensor(value) else value


def diag(diagonal: TensorLike, name: str | None = None) -> Tensor:
    return apply("Diag", diagonal, name=name)


def diag_part(input: TensorLike, name: str | None = None) -> Tensor:
    return apply("DiagPart", input, name=name)


def matrix_diag(
    diagonal: TensorLike,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices that have `diagonal` on diagonal `k`, or on those from k[0] to k[1]."""
    if _is(k, 0) and _is(num_rows, -1) and _is(num_cols, -1) and _is(padding_value, 0):
        return apply("MatrixDiag", diagonal, name=name)
    diagonal = convert(diagonal)
    others = k, num_rows, num_cols, _padding(padding_value, diagonal)
    return apply("MatrixDiagV3", diagonal, *others, align=align, name=name)


def matrix_diag_part(
    input: TensorLike,
    name: str | None = "diag_part",
    k: Any = 0,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    if _is(k, 0):
        return apply("MatrixDiagPart", input, name=name)
    input = convert(input)
    padding = _padding(padding_value, input)
    return apply("MatrixDiagPartV3", input, k, padding, align=align, name=name)


def matrix_set_diag(
    input: TensorLike,
    diagonal: TensorLike,
    name: str | None = "set_diag",
    k: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    if _is(k, 0):
        return apply("MatrixSetDiag", input, diagonal, name=name)
    return apply("MatrixSetDiagV3", input, diagonal, k, align=align, name=name)


def trace(x: TensorLike, name: str | None = None) -> Tensor:
    """The sum of each matrix's main diagonal."""
    with name_scope(name, "Trace", [x]) as scope:
        return reductions.reduce_sum(matrix_diag_part(x), -1, name=scope)


class LinearOperatorLowerTriangular:
    """The lower triangles of a batch of square matrices. The `is_` arguments are only hints."""

    def __init__(
        self,
        tril: TensorLike,
        is_non_singular: bool | None = None,
        is_self_adjoint: bool | None = None,
        is_positive_definite: bool | None = None,
        is_square: bool | None = None,
        name: str = "LinearOperatorLowerTriangular",
    ) -> None:
        if is_square is False:
            raise ValueError("a triangular operator is always square")
        self.tril = tril if is_tensor(tril) else convert(tril, name="tril")
        self.shape = self.tril.shape.with_rank_at_least(2)
        self.batch_shape = self.shape[:-2]
        self.dtype = self.tril.dtype.base_dtype
        self.name = name
        self.is_non_singular, self.is_self_adjoint = is_non_singular, is_self_adjoint
        self.is_positive_definite, self.is_square = is_positive_definite, True

    def to_dense(self, name: str = "to_dense") -> Tensor:
        with name_scope(self.name, values=[self.tril]):
            return linalg.band_part(self.tril, -1, 0, name)

    def diag_part(self, name: str = "diag_part") -> Tensor:
        return matrix_diag_part(self.tril, name)

    def trace(self, name: str = "trace") -> Tensor:
        return trace(self.tril, name)

    def determinant(self, name: str = "det") -> Tensor:
        return reductions.reduce_prod(self.diag_part(), -1, name=name)

    def log_abs_determinant(self, name: str = "log_abs_det") -> Tensor:
        logs = elementwise.log(elementwise.abs(self.diag_part()))
        return reductions.reduce_sum(logs, -1, name=name)

    def matmul(
        self, x: TensorLike, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul"
    ) -> Tensor:
        return linalg.matmul(
            self.to_dense(), x, adjoint_a=adjoint, adjoint_b=adjoint_arg, name=name
        )

    def matvec(self, x: TensorLike, adjoint: bool = False, name: str = "matvec") -> Tensor:
        return linalg.matvec(self.to_dense(), x, adjoint_a=adjoint, name=name)
