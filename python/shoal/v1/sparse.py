"""tf.sparse."""

from shoal import _face
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.ops.segments import sparse_segment_mean as segment_mean
from shoal._v1.ops.segments import sparse_segment_sqrt_n as segment_sqrt_n
from shoal._v1.ops.segments import sparse_segment_sum as segment_sum
from shoal._v1.ops.sources import sparse_placeholder as placeholder
from shoal._v1.ops.sparse import from_dense, retain, sparse_dense_matmul, to_dense
from shoal._v1.ops.sparse import sparse_dense_matmul as matmul

__getattr__ = _face.resolver(__name__)
