"""The names of TensorFlow's module `sparse_ops` that `tf` and `tf.sparse` lack."""

from shoal._v1.ops import crosses, sparse, sparse_layout, sparse_math, sparse_serialization

sparse_cross = _sparse_cross = crosses.cross
sparse_cross_hashed = _sparse_cross_hashed = crosses.cross_hashed
sparse_eye = sparse.eye
sparse_expand_dims = sparse_layout.expand_dims
sparse_dense_cwise_add = sparse_math.cwise_add
deserialize_sparse = sparse_serialization.deserialize_sparse
_add_sparse_to_tensors_map = sparse_serialization.add_sparse_to_tensors_map
_add_many_sparse_to_tensors_map = sparse_serialization.add_many_sparse_to_tensors_map
_take_many_sparse_from_tensors_map = sparse_serialization.take_many_sparse_from_tensors_map
