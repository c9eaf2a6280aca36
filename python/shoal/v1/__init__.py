"""TensorFlow 1's Python names, on Shoal: `import shoal.v1 as tf`.

This package only re-exports. docs/compatibility.md lists its names and how they differ from stock.
"""

from shoal import _face
from shoal._v1.client.session import InteractiveSession, Session
from shoal._v1.framework.context import *
from shoal._v1.framework.convert import *
from shoal._v1.framework.defaults import get_default_session
from shoal._v1.framework.device import DeviceSpec
from shoal._v1.framework.dtypes import *
from shoal._v1.framework.errors import OpError
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph, reset_default_graph
from shoal._v1.framework.shapes import *
from shoal._v1.framework.sparse import *
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.framework.versions import GIT_VERSION, VERSION
from shoal._v1.ops.arrays import *
from shoal._v1.ops.assertions import *
from shoal._v1.ops.checks import *
from shoal._v1.ops.checks import print_op as print
from shoal._v1.ops.checks import tuple_op as tuple
from shoal._v1.ops.elementwise import *
from shoal._v1.ops.elementwise import (
    cast,
    div,
    div_no_nan,
    floor_div,
    realdiv,
    saturate_cast,
    to_bfloat16,
    to_complex64,
    to_double,
    to_float,
    to_int32,
    to_int64,
    truncatediv,
    truncatemod,
)
from shoal._v1.ops.linalg import band_part as matrix_band_part
from shoal._v1.ops.linalg import einsum, eye, matmul, matrix_transpose, norm, tensordot
from shoal._v1.ops.queues import *
from shoal._v1.ops.random import *
from shoal._v1.ops.reductions import *
from shoal._v1.ops.reductions import arg_max, arg_min
from shoal._v1.ops.segments import *
from shoal._v1.ops.segments import sparse_segment_mean, sparse_segment_sqrt_n, sparse_segment_sum
from shoal._v1.ops.slicing import *
from shoal._v1.ops.sources import *
from shoal._v1.ops.spacing import *
from shoal._v1.ops.sparse import retain as sparse_retain
from shoal._v1.ops.sparse import sparse_dense_matmul as sparse_tensor_dense_matmul
from shoal._v1.ops.sparse import sparse_to_dense
from shoal._v1.ops.sparse import to_dense as sparse_tensor_to_dense
from shoal._v1.ops.strings import *
from shoal._v1.platform.behavior import *
from shoal._v1.variables.initializers import Constant as constant_initializer
from shoal._v1.variables.initializers import GlorotNormal as glorot_normal_initializer
from shoal._v1.variables.initializers import GlorotUniform as glorot_uniform_initializer
from shoal._v1.variables.initializers import Ones as ones_initializer
from shoal._v1.variables.initializers import Orthogonal as orthogonal_initializer
from shoal._v1.variables.initializers import RandomNormal as random_normal_initializer
from shoal._v1.variables.initializers import RandomUniform as random_uniform_initializer
from shoal._v1.variables.initializers import TruncatedNormal as truncated_normal_initializer
from shoal._v1.variables.initializers import UniformUnitScaling as uniform_unit_scaling_initializer
from shoal._v1.variables.initializers import VarianceScaling as variance_scaling_initializer
from shoal._v1.variables.initializers import Zeros as zeros_initializer
from shoal._v1.variables.listing import *
from shoal._v1.variables.partitioners import (
    fixed_size_partitioner,
    min_max_variable_partitioner,
    variable_axis_size_partitioner,
)
from shoal._v1.variables.scope import *
from shoal._v1.variables.settings import (
    disable_resource_variables,
    enable_resource_variables,
    resource_variables_enabled,
)
from shoal._v1.variables.updates import *
from shoal._v1.variables.variable import Variable, VariableAggregation, VariableSynchronization

__version__, __git_version__ = VERSION, GIT_VERSION

# The names before 1.0.
mul, sub, neg, inv = multiply, subtract, negative, reciprocal
pack, unpack, select = stack, unstack, where

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.data.specs": "SparseTensorSpec TensorSpec TypeSpec",
        "shoal._v1.flow.branches": "case cond",
        "shoal._v1.flow.custom_gradients": "NoGradient=NotDifferentiable NotDifferentiable "
        "RegisterGradient custom_gradient no_gradient=NotDifferentiable",
        "shoal._v1.flow.gradients": "AggregationMethod UnconnectedGradients gradients",
        "shoal._v1.flow.indexed_slices": "IndexedSlices convert_to_tensor_or_indexed_slices "
        "sparse_mask",
        "shoal._v1.flow.loops": "foldl foldr map_fn scan while_loop",
        "shoal._v1.flow.tensor_array": "TensorArray",
        "shoal._v1.parsing.decoding": "decode_compressed decode_csv decode_raw",
        "shoal._v1.parsing.examples": "parse_example parse_single_example "
        "parse_single_sequence_example",
        "shoal._v1.parsing.features": "FixedLenFeature FixedLenSequenceFeature SparseFeature "
        "VarLenFeature",
        "shoal._v1.ops.python": "numpy_function py_func",
        "shoal._v1.platform.eager": "py_function",
        "shoal._v1.ops.binning": "bincount repeat searchsorted",
        "shoal._v1.ops.diagonals": "diag diag_part matrix_diag matrix_diag_part matrix_set_diag "
        "trace",
        "shoal._v1.ops.sparse": "sparse_to_indicator=to_indicator",
        "shoal._v1.ops.sparse_layout": "sparse_concat=concat sparse_merge=merge sparse_slice=slice "
        "sparse_fill_empty_rows=fill_empty_rows sparse_reorder=reorder sparse_reshape=reshape "
        "sparse_reset_shape=reset_shape sparse_split=split sparse_transpose=transpose",
        "shoal._v1.ops.sparse_math": "sparse_add=add sparse_maximum=maximum sparse_minimum=minimum "
        "sparse_reduce_max=reduce_max sparse_reduce_max_sparse=reduce_max_sparse "
        "sparse_reduce_sum=reduce_sum sparse_reduce_sum_sparse=reduce_sum_sparse "
        "sparse_softmax=softmax",
        "shoal._v1.ops.sparse_serialization": "deserialize_many_sparse serialize_many_sparse "
        "serialize_sparse",
        "shoal._v1.platform.logging": "get_logger",
        "shoal._v1.storage.file_ops": "matching_files read_file",
        "shoal._v1.storage.importer": "import_graph_def",
        "shoal._v1.storage.readers": "FixedLengthRecordReader IdentityReader ReaderBase "
        "TextLineReader TFRecordReader WholeFileReader",
        "shoal._v1.storage.summaries": "histogram_summary image_summary scalar_summary "
        "merge_summary=merge merge_all_summaries=merge_all",
        "shoal._wire.meta_graph_pb2": "MetaGraphDef TensorInfo",
        "shoal._wire.summary_pb2": "Event HistogramProto LogMessage SessionLog Summary "
        "SummaryMetadata",
        "shoal._v1.train.accumulators": (
            "ConditionalAccumulator ConditionalAccumulatorBase SparseConditionalAccumulator"
        ),
        "shoal._v1.train.clip": "clip_by_global_norm clip_by_norm clip_by_value global_norm",
        "shoal._v1.storage.embedding_getter": "get_embedding_variable",
        "shoal._v1.variables.embedding_options": "CBFFilter CheckpointOption CounterFilter "
        "EmbeddingVariableOption GlobalStepEvict InitializerOption L2WeightEvict StorageOption",
        "shoal._v1.variables.old_partitions": "create_partitioned_variables",
        "shoal._wire.config_pb2": "ConfigProto GPUOptions GraphOptions OptimizerOptions RunOptions",
        "shoal._wire.graph_pb2": "AttrValue GraphDef NameAttrList NodeDef",
        "shoal._wire.trace_pb2": "RunMetadata",
    },
)
