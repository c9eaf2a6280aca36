"""tf.linalg."""

from shoal import _face
from shoal._v1.ops.linalg import (
    band_part,
    einsum,
    eye,
    matmul,
    matrix_transpose,
    matvec,
    norm,
    tensordot,
)
from shoal._v1.ops.linalg import matrix_transpose as transpose

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.ops.diagonals": "LinearOperatorLowerTriangular diag=matrix_diag "
        "diag_part=matrix_diag_part set_diag=matrix_set_diag tensor_diag=diag "
        "tensor_diag_part=diag_part trace",
    },
)
