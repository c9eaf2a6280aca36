"""Signatures: the tensors that a model's clients feed and fetch, by key."""

from collections.abc import Mapping
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.graph import Graph, get_default_graph
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.saved_model import constants
from shoal._wire.meta_graph_pb2 import SignatureDef, TensorInfo

TensorInfos = Mapping[str, TensorInfo]


def build_tensor_info(tensor: Any) -> TensorInfo:
    """Describes a Tensor, a SparseTensor or a variable."""
    info = TensorInfo(dtype=tensor.dtype.as_datatype_enum, tensor_shape=tensor.shape.as_proto())
    if isinstance(tensor, SparseTensor):
        info.coo_sparse.indices_tensor_name = tensor.indices.name
        info.coo_sparse.values_tensor_name = tensor.values.name
        info.coo_sparse.dense_shape_tensor_name = tensor.dense_shape.name
    else:
        info.name = tensor.name
    return info


def get_tensor_from_tensor_info(
    tensor_info: TensorInfo, graph: Graph | None = None, import_scope: str | None = None
) -> Tensor | SparseTensor:
    """Raises KeyError if the graph has no such tensor."""

    def find(name: str) -> Tensor:
        scoped = f"{import_scope.removesuffix('/')}/{name}" if import_scope else name
        return (graph or get_default_graph()).get_tensor_by_name(scoped)

    if tensor_info.HasField("name"):
        return find(tensor_info.name)
    if not tensor_info.HasField("coo_sparse"):
        raise ValueError("this TensorInfo names neither a dense tensor nor a sparse one")
    parts = tensor_info.coo_sparse
    names = parts.indices_tensor_name, parts.values_tensor_name, parts.dense_shape_tensor_name
    return SparseTensor(*map(find, names))


def build_signature_def(
    inputs: TensorInfos | None = None,
    outputs: TensorInfos | None = None,
    method_name: str | None = None,
) -> SignatureDef:
    return SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)


def _signature(inputs: Mapping[str, Any], outputs: Mapping[str, Any], method: str) -> SignatureDef:
    return build_signature_def(
        {key: build_tensor_info(tensor) for key, tensor in inputs.items()},
        {key: build_tensor_info(tensor) for key, tensor in outputs.items()},
        method,
    )


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> SignatureDef:
    if not inputs or not outputs:
        raise ValueError("a prediction needs at least one input and one output")
    return _signature(inputs, outputs, constants.PREDICT_METHOD_NAME)


def _checked(tensor: Any, role: str, dtype: dtypes.DType) -> Any:
    if getattr(tensor, "dtype", None) is not dtype:
        raise ValueError(f"the {role} of this signature must be a {dtype.name} Tensor: {tensor!r}")
    return tensor


def regression_signature_def(examples: Tensor, predictions: Tensor) -> SignatureDef:
    return _signature(
        {constants.REGRESS_INPUTS: _checked(examples, "examples", dtypes.string)},
        {constants.REGRESS_OUTPUTS: _checked(predictions, "predictions", dtypes.float32)},
        constants.REGRESS_METHOD_NAME,
    )


def classification_signature_def(
    examples: Tensor, classes: Tensor | None, scores: Tensor | None
) -> SignatureDef:
    inputs = {constants.CLASSIFY_INPUTS: _checked(examples, "examples", dtypes.string)}
    outputs = {}
    if classes is not None:
        outputs[constants.CLASSIFY_OUTPUT_CLASSES] = _checked(classes, "classes", dtypes.string)
    if scores is not None:
        outputs[constants.CLASSIFY_OUTPUT_SCORES] = _checked(scores, "scores", dtypes.float32)
    if not outputs:
        raise ValueError("a classification needs classes, scores or both")
    return _signature(inputs, outputs, constants.CLASSIFY_METHOD_NAME)


def is_valid_signature(signature_def: SignatureDef | None) -> bool:
    """Whether it has the tensors that its method needs, so that a server can serve it."""
    if signature_def is None:
        return False
    inputs, outputs = (
        {key: info.dtype for key, info in infos.items()}
        for infos in (signature_def.inputs, signature_def.outputs)
    )
    string, number = dtypes.string.as_datatype_enum, dtypes.float32.as_datatype_enum
    takes_examples = inputs == {constants.CLASSIFY_INPUTS: string}
    match signature_def.method_name:
        case constants.PREDICT_METHOD_NAME:
            return bool(inputs and outputs)
        case constants.REGRESS_METHOD_NAME:
            return takes_examples and outputs == {constants.REGRESS_OUTPUTS: number}
        case constants.CLASSIFY_METHOD_NAME:
            allowed = {
                (constants.CLASSIFY_OUTPUT_CLASSES, string),
                (constants.CLASSIFY_OUTPUT_SCORES, number),
            }
            return takes_examples and bool(outputs) and allowed.issuperset(outputs.items())
    return False
