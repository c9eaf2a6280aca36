"""tf.linalg."""

from shoal import _face
from shoal._v1.ops.linalg import band_part, eye, matmul, matrix_transpose, matvec, norm, tensordot
from shoal._v1.ops.linalg import matrix_transpose as transpose

__getattr__ = _face.resolver(__name__)
