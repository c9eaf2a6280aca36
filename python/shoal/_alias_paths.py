"""Makes `tensorflow`, and the paths inside it that programs import, resolve to Shoal."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from shoal import _face

_TF = "shoal.v1"
_DATA = ("shoal.v1.data", "shoal.v1.data.experimental")
_COLUMNS = ("shoal._v1.feature_column.private_names", "shoal.v1.feature_column")
_TRAIN = "shoal.v1.train"
_ESTIMATOR = "shoal.v1.estimator"
_CANNED = "shoal._v1.estimator.canned"
_SAVED_MODEL = "shoal.v1.saved_model"
_DECORATORS = "shoal._v1.internals.decorators"
_GENERATED = "shoal._v1.internals.generated_ops"
_HELPERS = "shoal._v1.internals.graph_helpers"
_EXPORT = ("shoal.v1.estimator.export",)
_LAYERS = ("shoal.v1.layers",)
_CELLS = ("shoal.v1.contrib.rnn", "shoal._v1.rnn.cell")
_KERAS = "shoal.v1.keras"
_KERAS_LAYERS = "shoal.v1.keras.layers"

# A path under `tensorflow`, and the modules in which its names are looked up, in order.
PATHS: dict[str, tuple[str, ...]] = {
    "compiler.xla.python.xla_client": ("shoal._xla.xla_client",),
    "compiler.xla.python.xrt": ("shoal._xla.xrt",),
    "core.example.example_pb2": ("shoal._wire.example_pb2",),
    "core.example.feature_pb2": ("shoal._wire.example_pb2",),
    "contrib.layers.python.layers.initializers": ("shoal.v1.contrib.layers",),
    "contrib.layers.python.layers.layers": ("shoal.v1.contrib.layers",),
    "contrib.layers.python.layers.regularizers": ("shoal.v1.contrib.layers",),
    "contrib.layers.python.layers": ("shoal.v1.contrib.layers",),
    "contrib.rnn.python.ops.core_rnn_cell": _CELLS,
    "contrib.training.python.training.hparam": ("shoal.v1.contrib.training",),
    "core.framework.attr_value_pb2": ("shoal._wire.graph_pb2",),
    "core.framework.device_attributes_pb2": ("shoal._wire.config_pb2",),
    "core.framework.function_pb2": ("shoal._wire.graph_pb2",),
    "core.framework.graph_pb2": ("shoal._wire.graph_pb2",),
    "core.framework.node_def_pb2": ("shoal._wire.graph_pb2",),
    "core.framework.step_stats_pb2": ("shoal._wire.trace_pb2",),
    "core.framework.summary_pb2": ("shoal._wire.summary_pb2",),
    "core.framework.tensor_pb2": ("shoal._wire.tensor_pb2",),
    "core.framework.tensor_shape_pb2": ("shoal._wire.tensor_pb2",),
    "core.framework.types_pb2": ("shoal._wire.tensor_pb2",),
    "core.framework.variable_pb2": ("shoal._wire.meta_graph_pb2",),
    "core.framework.versions_pb2": ("shoal._wire.graph_pb2",),
    "core.protobuf.cluster_pb2": ("shoal._wire.config_pb2",),
    "core.protobuf.config_pb2": ("shoal._wire.config_pb2", "shoal._wire.trace_pb2"),
    "core.protobuf.meta_graph_pb2": ("shoal._wire.meta_graph_pb2",),
    "core.protobuf.rewriter_config_pb2": ("shoal._wire.config_pb2",),
    "core.protobuf.saved_model_pb2": ("shoal._wire.meta_graph_pb2",),
    "core.protobuf.saver_pb2": ("shoal._wire.meta_graph_pb2",),
    "core.protobuf.tensorflow_server_pb2": ("shoal._wire.config_pb2",),
    "core.util.event_pb2": ("shoal._wire.summary_pb2",),
    "examples.tutorials.mnist.input_data": ("shoal._v1.storage.mnist",),
    "python.client.device_lib": ("shoal._v1.client.devices",),
    "python.client.session": (_TF,),
    "python.client.timeline": ("shoal._v1.client.timeline",),
    "python.data": ("shoal.v1.data",),
    "python.data.experimental": ("shoal.v1.data.experimental",),
    "python.data.experimental.ops.batching": _DATA,
    "python.data.experimental.ops.error_ops": _DATA,
    "python.data.experimental.ops.interleave_ops": _DATA,
    "python.data.experimental.ops.optimization": _DATA,
    "python.data.experimental.ops.parsing_ops": _DATA,
    "python.data.experimental.ops.readers": _DATA,
    "python.data.experimental.ops.shuffle_ops": _DATA,
    "python.data.ops.dataset_ops": (*_DATA, "shoal._v1.data.dataset"),
    "python.data.ops.iterator_ops": (*_DATA, "shoal._v1.data.iterator"),
    "python.data.ops.options": _DATA,
    "python.data.ops.readers": _DATA,
    "python.data.util.nest": ("shoal._v1.data.structure",),
    "python.estimator.canned.baseline": (f"{_CANNED}.baseline",),
    "python.estimator.canned.dnn": (f"{_CANNED}.dnn", f"{_CANNED}.logits"),
    "python.estimator.canned.dnn_linear_combined": (f"{_CANNED}.combined",),
    "python.estimator.canned.head": (f"{_CANNED}.head_functions", f"{_CANNED}.head"),
    "python.estimator.canned.linear": (f"{_CANNED}.linear", f"{_CANNED}.logits"),
    "python.estimator.canned.metric_keys": (f"{_CANNED}.keys",),
    "python.estimator.canned.optimizers": (f"{_CANNED}.optimizers",),
    "python.estimator.canned.parsing_utils": (f"{_CANNED}.parse_specs",),
    "python.estimator.canned.prediction_keys": (f"{_CANNED}.keys",),
    "python.estimator.early_stopping": ("shoal.v1.contrib.estimator",),
    "python.estimator.estimator": (_ESTIMATOR,),
    "python.estimator.estimator_lib": (_ESTIMATOR,),
    "python.estimator.exporter": ("shoal._v1.estimator.exporters",),
    "python.estimator.extenders": ("shoal._v1.estimator.extenders",),
    "python.estimator.head.base_head": (_ESTIMATOR,),
    "python.estimator.head.binary_class_head": (_ESTIMATOR,),
    "python.estimator.head.multi_class_head": (_ESTIMATOR,),
    "python.estimator.head.multi_head": (_ESTIMATOR,),
    "python.estimator.head.multi_label_head": (_ESTIMATOR,),
    "python.estimator.head.regression_head": (_ESTIMATOR,),
    "python.estimator.hooks.basic_session_run_hooks": (_ESTIMATOR,),
    "python.estimator.hooks.hooks": ("shoal.v1.estimator.experimental",),
    "python.estimator.hooks.session_run_hook": (_ESTIMATOR,),
    "python.estimator.inputs.inputs": ("shoal.v1.estimator.inputs",),
    "python.estimator.inputs.numpy_io": ("shoal.v1.estimator.inputs",),
    "python.estimator.inputs.pandas_io": ("shoal.v1.estimator.inputs",),
    "python.estimator.mode_keys": ("shoal._v1.estimator.spec",),
    "python.estimator.model_fn": ("shoal._v1.estimator.spec",),
    "python.estimator.run_config": ("shoal._v1.estimator.run_config",),
    "python.estimator.training": (_ESTIMATOR,),
    "python.estimator.util": ("shoal._v1.estimator.calling", "shoal._v1.estimator.feeding"),
    "python.eager.context": (_TF, _HELPERS),
    "python.estimator.export.export": _EXPORT,
    "python.estimator.export.export_lib": _EXPORT,
    "python.estimator.export.export_output": _EXPORT,
    "python.feature_column.dense_features": ("shoal._v1.feature_column.layers",),
    "python.feature_column.feature_column": _COLUMNS,
    "python.feature_column.feature_column_lib": (*_COLUMNS, "shoal._v1.feature_column.layers"),
    "python.feature_column.feature_column_v2": (*_COLUMNS, "shoal._v1.feature_column.layers"),
    "python.feature_column.sequence_feature_column": (*_COLUMNS, "shoal._v1.feature_column.layers"),
    "python.framework.constant_op": (_TF,),
    "python.framework.device": ("shoal._v1.framework.device",),
    "python.framework.dtypes": ("shoal._v1.framework.dtypes",),
    "python.framework.errors": ("shoal.v1.errors",),
    "python.framework.errors_impl": ("shoal.v1.errors",),
    "python.framework.graph_io": (_TRAIN,),
    "python.framework.importer": ("shoal._v1.storage.importer",),
    "python.framework.indexed_slices": ("shoal._v1.flow.indexed_slices",),
    "python.framework.ops": (_TF, "shoal._v1.flow.indexed_slices", _HELPERS),
    "python.framework.random_seed": ("shoal.v1.random",),
    "python.framework.smart_cond": (_HELPERS,),
    "python.framework.sparse_tensor": ("shoal._v1.framework.sparse",),
    "python.framework.tensor_shape": ("shoal._v1.framework.shapes",),
    "python.framework.tensor_spec": ("shoal._v1.data.specs",),
    "python.framework.tensor_util": ("shoal._v1.framework.convert",),
    "python.framework.test_util": ("shoal._v1.platform.testing", "shoal.v1.test"),
    "python.framework.versions": (_TF,),
    "python.layers.base": _LAYERS,
    "python.layers.convolutional": _LAYERS,
    "python.layers.core": _LAYERS,
    "python.layers.layers": _LAYERS,
    "python.layers.normalization": _LAYERS,
    "python.layers.pooling": _LAYERS,
    "python.layers.utils": ("shoal._v1.internals.layer_utils",),
    "python.lib.io.file_io": ("shoal._v1.internals.file_io",),
    "python.lib.io.python_io": ("shoal.v1.python_io",),
    "python.lib.io.tf_record": ("shoal.v1.python_io",),
    "python.keras": (_KERAS,),
    **{
        f"python.keras.{path}": (f"{_KERAS}.{path}",)
        for path in [
            *("activations", "backend", "constraints", "initializers", "layers", "models"),
            *("preprocessing.sequence", "regularizers", "utils"),
        ]
    },
    "python.keras.engine.base_layer": (_KERAS_LAYERS,),
    "python.keras.engine.input_spec": (_KERAS_LAYERS,),
    "python.keras.layers.core": (_KERAS_LAYERS,),
    "python.keras.layers.merge": (_KERAS_LAYERS,),
    "python.keras.layers.normalization": (_KERAS_LAYERS,),
    "python.ops.array_ops": (_TF,),
    "python.ops.candidate_sampling_ops": ("shoal.v1.nn", "shoal.v1.random"),
    "python.ops.check_ops": ("shoal.v1.debugging",),
    "python.ops.clip_ops": (_TF,),
    "python.ops.control_flow_ops": (_TF, "shoal._v1.ops.checks", "shoal._v1.flow.branches"),
    "python.ops.custom_gradient": (_TF,),
    "python.ops.data_flow_ops": (_TF,),
    "python.ops.embedding_ops": ("shoal.v1.nn",),
    "python.ops.functional_ops": (_TF,),
    "python.ops.gradient_checker": ("shoal.v1.test",),
    "python.ops.gradients": (_TF,),
    "python.ops.gradients_impl": (_TF,),
    "python.ops.init_ops": (_TF, "shoal._v1.variables.initializers"),
    "python.ops.io_ops": (_TF,),
    "python.ops.linalg_ops": ("shoal.v1.linalg", _TF),
    "python.ops.logging_ops": (_TF,),
    "python.ops.losses.losses": ("shoal.v1.losses",),
    "python.ops.losses.losses_impl": ("shoal.v1.losses",),
    "python.ops.losses.util": ("shoal.v1.losses",),
    "python.ops.lookup_ops": (
        "shoal._v1.lookup.vocabularies",
        "shoal._v1.lookup.tables",
        "shoal._v1.lookup.initializers",
        "shoal.v1.contrib.lookup",
        _TF,
    ),
    "python.ops.map_fn": (_TF,),
    "python.ops.math_ops": ("shoal.v1.math", _TF),
    "python.ops.metrics": ("shoal.v1.metrics",),
    "python.ops.metrics_impl": ("shoal.v1.metrics",),
    "python.ops.nn": ("shoal.v1.nn",),
    "python.ops.nn_impl": ("shoal.v1.nn",),
    "python.ops.nn_ops": ("shoal.v1.nn",),
    "python.ops.numerics": (_TF,),
    "python.ops.parsing_config": ("shoal._v1.parsing.features",),
    "python.ops.parsing_ops": ("shoal.v1.io", _TF),
    "python.ops.partitioned_variables": (_TF,),
    "python.ops.random_ops": (_TF,),
    "python.ops.resource_variable_ops": ("shoal._v1.variables.variable",),
    "python.ops.script_ops": (_TF,),
    "python.ops.sets": ("shoal.v1.sets",),
    "python.ops.sparse_ops": ("shoal._v1.ops.sparse_ops", _TF, "shoal.v1.sparse"),
    "python.ops.special_math_ops": (_TF,),
    "python.ops.standard_ops": (_TF,),
    "python.ops.rnn": ("shoal.v1.nn", "shoal._v1.rnn.dynamic"),
    "python.ops.rnn_cell": _CELLS,
    "python.ops.rnn_cell_impl": _CELLS,
    "python.ops.state_ops": (_TF,),
    "python.ops.string_ops": (_TF, "shoal._v1.ops.strings"),
    "python.ops.tensor_array_ops": (_TF,),
    "python.ops.variable_scope": (_TF,),
    "python.ops.variables": (
        _TF,
        "shoal._v1.variables.variable",
        "shoal._v1.variables.partitioned",
    ),
    "python.platform.app": ("shoal.v1.app",),
    "python.platform.benchmark": ("shoal.v1.test",),
    "python.platform.flags": ("shoal.v1.flags",),
    "python.platform.gfile": ("shoal.v1.gfile",),
    "python.platform.googletest": ("shoal.v1.test",),
    "python.platform.test": ("shoal.v1.test",),
    "python.platform.tf_logging": ("shoal.v1.logging",),
    "python.pywrap_tensorflow": ("shoal._v1.storage.checkpoint_reader",),
    "python.saved_model.builder": ("shoal._v1.saved_model.builder",),
    "python.saved_model.builder_impl": ("shoal._v1.saved_model.builder",),
    "python.saved_model.constants": ("shoal._v1.saved_model.constants",),
    "python.saved_model.loader": (_SAVED_MODEL,),
    "python.saved_model.loader_impl": ("shoal._v1.saved_model.loader",),
    "python.saved_model.main_op": ("shoal._v1.saved_model.main_op",),
    "python.saved_model.main_op_impl": ("shoal._v1.saved_model.main_op",),
    "python.saved_model.saved_model": (_SAVED_MODEL,),
    "python.saved_model.signature_constants": (_SAVED_MODEL,),
    "python.saved_model.signature_def_utils": (_SAVED_MODEL,),
    "python.saved_model.signature_def_utils_impl": (_SAVED_MODEL,),
    "python.saved_model.simple_save": (_SAVED_MODEL,),
    "python.saved_model.tag_constants": ("shoal._v1.saved_model.constants",),
    "python.saved_model.utils": (_SAVED_MODEL,),
    "python.saved_model.utils_impl": (_SAVED_MODEL,),
    "python.summary.summary": ("shoal.v1.summary",),
    "python.summary.summary_iterator": (_TRAIN,),
    "python.summary.writer.writer": ("shoal.v1.summary",),
    "python.summary.writer.writer_cache": ("shoal.v1.summary",),
    "python.training.adadelta": (_TRAIN,),
    "python.training.adagrad": (_TRAIN,),
    "python.training.adam": (_TRAIN,),
    "python.training.basic_session_run_hooks": (_TRAIN,),
    "python.training.checkpoint_management": (_TRAIN,),
    "python.training.checkpoint_state_pb2": ("shoal._wire.checkpoint_pb2",),
    "python.training.checkpoint_utils": (_TRAIN,),
    "python.training.coordinator": (_TRAIN,),
    "python.training.device_setter": ("shoal._v1.client.device_setter",),
    "python.training.ftrl": (_TRAIN,),
    "python.training.gen_training_ops": (_GENERATED,),
    "python.training.gradient_descent": (_TRAIN,),
    "python.training.input": (_TRAIN,),
    "python.training.learning_rate_decay": (_TRAIN,),
    "python.training.momentum": (_TRAIN,),
    "python.training.monitored_session": (_TRAIN,),
    "python.training.moving_averages": ("shoal._v1.variables.moving_average",),
    "python.training.optimizer": (_TRAIN,),
    "python.training.proximal_adagrad": (_TRAIN,),
    "python.training.proximal_gradient_descent": (_TRAIN,),
    "python.training.queue_runner": (_TRAIN,),
    "python.training.queue_runner_impl": (_TRAIN,),
    "python.training.rmsprop": (_TRAIN,),
    "python.training.saver": (_TRAIN,),
    "python.training.server_lib": (_TRAIN,),
    "python.training.session_manager": (_TRAIN,),
    "python.training.session_run_hook": (_TRAIN,),
    "python.training.slot_creator": ("shoal._v1.internals.slots",),
    "python.training.supervisor": (_TRAIN,),
    "python.training.sync_replicas_optimizer": (_TRAIN,),
    "python.training.training": (_TRAIN,),
    "python.training.training_ops": (_GENERATED,),
    "python.training.training_util": (_TRAIN,),
    "python.training.warm_starting_util": (_TRAIN,),
    "python.util.compat": ("shoal.v1.compat",),
    "python.util.deprecation": (_DECORATORS,),
    "python.util.dispatch": (_DECORATORS,),
    "python.util.function_utils": ("shoal._v1.estimator.calling",),
    "python.util.nest": ("shoal.v1.nest", "shoal._v1.internals.shallow_nests"),
    "python.util.tf_contextlib": ("contextlib",),
    "python.util.tf_export": (_DECORATORS,),
}
# Each of these modules has every op, whichever family TensorFlow counts it in.
_FAMILIES = """
    array candidate_sampling control_flow data_flow dataset io linalg logging lookup math nn parsing
    random resource_variable set sparse state stateless_random string
"""
PATHS |= {f"python.ops.gen_{family}_ops": (_GENERATED,) for family in _FAMILIES.split()}


def _children(path: str) -> set[str]:
    inside = (p.removeprefix(path + ".") for p in PATHS if p.startswith(path + "."))
    return {rest.partition(".")[0] for rest in inside}


class _PathModule(ModuleType):
    """A module of PATHS, or a package above one."""

    def __getattr__(self, name: str) -> Any:
        path = self.__name__.removeprefix("tensorflow.")
        if name in _children(path):
            return importlib.import_module(f"{self.__name__}.{name}")
        # A star brings the names of a module that fits the path, but never all of `tf`.
        if name == "__all__" and PATHS.get(path, (_TF,))[0] != _TF:
            return getattr(importlib.import_module(PATHS[path][0]), name)
        for source in () if name.startswith("__") else PATHS.get(path, ()):
            module = importlib.import_module(source)
            if hasattr(module, name):
                return getattr(module, name)
        raise AttributeError(_face.lacks(f"{self.__name__}.{name}"))


def _public_module(path: str) -> ModuleType | None:
    """The module that `tf.<path>` is, if it is one."""
    found: object = importlib.import_module(_TF)
    for name in path.split("."):
        found = getattr(found, name, None)
        if isinstance(found, _PathModule):
            return None
    return found if isinstance(found, ModuleType) else None


class _Importer:
    """Finds and loads every module under `tensorflow`, and its twin in `tensorflow_estimator`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> Any:
        top, _, inner = name.partition(".")
        if top == "tensorflow_estimator" and inner:
            same = importlib.import_module(f"tensorflow.{inner}")
            return ModuleSpec(name, self, loader_state=same, is_package=True)  # type: ignore[arg-type]
        if top != "tensorflow" or not inner:
            return None
        known = inner in PATHS or bool(_children(inner))
        # The paths under tf.contrib pass through public modules.
        public = None if known and not inner.startswith("contrib") else _public_module(inner)
        if public is None and not known:
            raise ModuleNotFoundError(_face.lacks(name))
        return ModuleSpec(name, self, loader_state=public, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _PathModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        # Put in place only now, as the import system would give it this spec and so rename it.
        if module.__spec__ is not None and module.__spec__.loader_state is not None:
            sys.modules[module.__name__] = module.__spec__.loader_state


def install() -> None:
    """Makes `import tensorflow` give shoal.v1."""
    sys.meta_path.insert(0, _Importer())
    face = sys.modules["tensorflow"] = importlib.import_module(_TF)
    for root in {path.partition(".")[0] for path in PATHS} - set(dir(face)):
        vars(face)[root] = importlib.import_module(f"tensorflow.{root}")
