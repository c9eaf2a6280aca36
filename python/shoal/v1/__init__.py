"""TensorFlow 1's Python names, on Shoal: `import shoal.v1 as tf`.

This package only re-exports. docs/compatibility.md lists its names and how they differ from stock.
"""

from shoal import _core, _face
from shoal._client.session import InteractiveSession, Session
from shoal._framework.context import *
from shoal._framework.convert import *
from shoal._framework.defaults import get_default_session
from shoal._framework.device import DeviceSpec
from shoal._framework.dtypes import *
from shoal._framework.errors import OpError
from shoal._framework.graph import Graph, GraphKeys, get_default_graph, reset_default_graph
from shoal._framework.shapes import *
from shoal._framework.sparse import *
from shoal._framework.tensor import Operation, Tensor
from shoal._ops.arrays import *
from shoal._ops.assertions import *
from shoal._ops.checks import *
from shoal._ops.checks import print_op as print
from shoal._ops.checks import tuple_op as tuple
from shoal._ops.elementwise import *
from shoal._ops.elementwise import (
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
from shoal._ops.linalg import band_part as matrix_band_part
from shoal._ops.linalg import eye, matmul, matrix_transpose, norm, tensordot
from shoal._ops.queues import *
from shoal._ops.random import *
from shoal._ops.reductions import *
from shoal._ops.reductions import arg_max, arg_min
from shoal._ops.segments import *
from shoal._ops.segments import sparse_segment_mean, sparse_segment_sqrt_n, sparse_segment_sum
from shoal._ops.slicing import *
from shoal._ops.sources import *
from shoal._ops.spacing import *
from shoal._ops.sparse import retain as sparse_retain
from shoal._ops.sparse import sparse_dense_matmul as sparse_tensor_dense_matmul
from shoal._ops.sparse import sparse_to_dense
from shoal._ops.sparse import to_dense as sparse_tensor_to_dense
from shoal._ops.strings import as_string, string_join
from shoal._platform.behavior import *
from shoal._variables.initializers import Constant as constant_initializer
from shoal._variables.initializers import GlorotNormal as glorot_normal_initializer
from shoal._variables.initializers import GlorotUniform as glorot_uniform_initializer
from shoal._variables.initializers import Ones as ones_initializer
from shoal._variables.initializers import RandomNormal as random_normal_initializer
from shoal._variables.initializers import RandomUniform as random_uniform_initializer
from shoal._variables.initializers import TruncatedNormal as truncated_normal_initializer
from shoal._variables.initializers import UniformUnitScaling as uniform_unit_scaling_initializer
from shoal._variables.initializers import VarianceScaling as variance_scaling_initializer
from shoal._variables.initializers import Zeros as zeros_initializer
from shoal._variables.listing import *
from shoal._variables.partitioners import (
    fixed_size_partitioner,
    min_max_variable_partitioner,
    variable_axis_size_partitioner,
)
from shoal._variables.scope import *
from shoal._variables.settings import (
    disable_resource_variables,
    enable_resource_variables,
    resource_variables_enabled,
)
from shoal._variables.updates import *
from shoal._variables.variable import Variable, VariableAggregation, VariableSynchronization

# The release whose behaviour this follows, for programs that check it.
__version__ = VERSION = "1.14.0"
__git_version__ = GIT_VERSION = f"shoal-{_core.VERSION}"

# The names before 1.0.
mul, sub, neg, inv = multiply, subtract, negative, reciprocal
pack, unpack, select = stack, unstack, where

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._flow.branches": "case cond",
        "shoal._flow.gradients": "AggregationMethod UnconnectedGradients gradients",
        "shoal._flow.indexed_slices": "IndexedSlices convert_to_tensor_or_indexed_slices",
        "shoal._flow.loops": "foldl foldr map_fn scan while_loop",
        "shoal._flow.tensor_array": "TensorArray",
        "shoal._platform.logging": "get_logger",
        "shoal._storage.file_ops": "matching_files read_file",
        "shoal._storage.importer": "import_graph_def",
        "shoal._storage.summaries": "histogram_summary image_summary scalar_summary "
        "merge_summary=merge merge_all_summaries=merge_all",
        "shoal._wire.meta_graph_pb2": "MetaGraphDef",
        "shoal._wire.summary_pb2": "Event HistogramProto LogMessage SessionLog Summary "
        "SummaryMetadata",
        "shoal._train.accumulators": (
            "ConditionalAccumulator ConditionalAccumulatorBase SparseConditionalAccumulator"
        ),
        "shoal._train.clip": "clip_by_global_norm clip_by_norm clip_by_value global_norm",
        "shoal._wire.config_pb2": "ConfigProto GPUOptions GraphOptions OptimizerOptions RunOptions",
        "shoal._wire.graph_pb2": "AttrValue GraphDef NameAttrList NodeDef",
        "shoal._wire.trace_pb2": "RunMetadata",
    },
)
