"""tf.sparse."""

from shoal import _face
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.ops.crosses import cross, cross_hashed
from shoal._v1.ops.segments import sparse_segment_mean as segment_mean
from shoal._v1.ops.segments import sparse_segment_sqrt_n as segment_sqrt_n
from shoal._v1.ops.segments import sparse_segment_sum as segment_sum
from shoal._v1.ops.sources import sparse_placeholder as placeholder
from shoal._v1.ops.sparse import (
    eye,
    from_dense,
    retain,
    sparse_dense_matmul,
    to_dense,
    to_indicator,
)
from shoal._v1.ops.sparse import sparse_dense_matmul as matmul
from shoal._v1.ops.sparse_layout import (
    concat,
    expand_dims,
    fill_empty_rows,
    merge,
    reorder,
    reset_shape,
    reshape,
    slice,
    split,
    transpose,
)
from shoal._v1.ops.sparse_math import (
    add,
    maximum,
    minimum,
    reduce_max,
    reduce_max_sparse,
    reduce_sum,
    reduce_sum_sparse,
    softmax,
)

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.flow.indexed_slices": "mask=sparse_mask",
        "shoal._v1.train.accumulators": "SparseConditionalAccumulator",
    },
)
