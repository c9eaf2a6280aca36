"""What a model offers to a server. Each output becomes a signature."""

import abc
from collections.abc import Mapping
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.tensor import Tensor
from shoal._v1.saved_model import constants, signatures
from shoal._wire.meta_graph_pb2 import SignatureDef


class ExportOutput(abc.ABC):
    @abc.abstractmethod
    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> SignatureDef:
        """Raises ValueError if this kind of output cannot be served with those inputs."""


def _examples(receiver_tensors: Mapping[str, Any]) -> Tensor:
    tensors = list(receiver_tensors.values())
    if len(tensors) != 1 or tensors[0].dtype is not dtypes.string:
        raise ValueError(f"it takes a single string tensor, not {dict(receiver_tensors)}")
    examples: Tensor = tensors[0]
    return examples


def _require_floats(tensor: object, role: str) -> None:
    if not (isinstance(tensor, Tensor) and tensor.dtype.is_floating):
        raise ValueError(f"{role} must be a float32 Tensor, not {tensor!r}")


class ClassificationOutput(ExportOutput):
    """Scores, the labels of the classes, or both, with a row for each example."""

    def __init__(self, scores: Tensor | None = None, classes: Tensor | None = None) -> None:
        if scores is None and classes is None:
            raise ValueError("a ClassificationOutput needs scores, classes or both")
        if scores is not None:
            _require_floats(scores, "a classification's scores")
        if classes is not None and not (
            isinstance(classes, Tensor) and classes.dtype is dtypes.string
        ):
            raise ValueError(f"a classification's classes must be a string Tensor: {classes!r}")
        self.scores, self.classes = scores, classes

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> SignatureDef:
        examples = _examples(receiver_tensors)
        return signatures.classification_signature_def(examples, self.classes, self.scores)


class RegressionOutput(ExportOutput):
    """A number for each example."""

    def __init__(self, value: Tensor) -> None:
        _require_floats(value, "a regression's value")
        self.value = value

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> SignatureDef:
        return signatures.regression_signature_def(_examples(receiver_tensors), self.value)


class PredictOutput(ExportOutput):
    """Any tensors, by name. A lone one is called "output"; a tuple of names is joined by "/"."""

    def __init__(self, outputs: Tensor | Mapping[Any, Tensor]) -> None:
        self.outputs: dict[str, Tensor] = {}
        for key, tensor in (
            outputs if isinstance(outputs, Mapping) else {"output": outputs}
        ).items():
            name = "/".join(key) if isinstance(key, tuple) else key
            if not isinstance(name, str):
                raise ValueError(f"the key of a prediction must be a string, not {key!r}")
            if not isinstance(tensor, Tensor):
                raise ValueError(f"the prediction '{name}' must be a Tensor, not {tensor!r}")
            self.outputs[name] = tensor

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> SignatureDef:
        return signatures.predict_signature_def(receiver_tensors, self.outputs)


def default_export_outputs(export_outputs: Any, predictions: Any) -> dict[str, ExportOutput]:
    """An EstimatorSpec's `export_outputs`, checked, and with one under the default key."""
    default = constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if export_outputs is None:
        return {default: PredictOutput(predictions)}
    if not isinstance(export_outputs, Mapping):
        raise TypeError(f"export_outputs must be a dict, not {export_outputs!r}")
    outputs = dict(export_outputs)
    for key, output in outputs.items():
        if not isinstance(output, ExportOutput):
            raise TypeError(f"export_outputs[{key!r}] must be an ExportOutput, not {output!r}")
    if len(outputs) == 1:
        outputs.setdefault(default, *outputs.values())
    if outputs and default not in outputs:
        raise ValueError(f"export_outputs has {list(outputs)}, but none under the key '{default}'")
    return outputs
