"""What a server feeds to a model, and the features that the model gets from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from shoal._v1.framework import dtypes
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import sources
from shoal._v1.parsing.examples import parse_example


class _Receiver(NamedTuple):
    features: Any
    receiver_tensors: dict[str, Any]
    receiver_tensors_alternatives: dict[str, dict[str, Any]] | None


def _require_tensor(value: object, what: str) -> None:
    if not isinstance(value, Tensor | SparseTensor):
        raise ValueError(f"{what} must be a Tensor or a SparseTensor, not {value!r}")


def _by_key(given: Any, what: str, lone_key: str, key_types: tuple[type, ...]) -> dict[Any, Any]:
    if given is None:
        raise ValueError(f"a receiver's {what} cannot be None")
    tensors = dict(given) if isinstance(given, Mapping) else {lone_key: given}
    for key, tensor in tensors.items():
        if not isinstance(key, key_types):
            raise ValueError(f"the keys of a receiver's {what} must be strings, unlike {key!r}")
        _require_tensor(tensor, f"{what}[{key!r}]")
    return tensors


def _checked_inputs(tensors: Any, alternatives: Any) -> tuple[Any, Any]:
    def named(given: Any) -> dict[str, Any]:
        return _by_key(given, "receiver_tensors", "input", (str,))

    if alternatives is None:
        return named(tensors), None
    if not isinstance(alternatives, Mapping):
        raise ValueError(f"receiver_tensors_alternatives must be a dict, not {alternatives!r}")
    return named(tensors), {name: named(given) for name, given in alternatives.items()}


class ServingInputReceiver(_Receiver):
    """`features` go to the model_fn as a dict; a lone one is called "feature".

    A server feeds `receiver_tensors` or, through further signatures, one of the alternatives.
    """

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> Self:
        named = _by_key(features, "features", "feature", (str, int))
        inputs = _checked_inputs(receiver_tensors, receiver_tensors_alternatives)
        return super().__new__(cls, named, *inputs)


class TensorServingInputReceiver(_Receiver):
    """A ServingInputReceiver whose `features` are one tensor, which the model_fn gets as it is."""

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> Self:
        _require_tensor(features, "features")
        inputs = _checked_inputs(receiver_tensors, receiver_tensors_alternatives)
        return super().__new__(cls, features, *inputs)


def build_parsing_serving_input_receiver_fn(
    feature_spec: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """The server feeds serialised Examples, under the key "examples"."""

    def receive() -> ServingInputReceiver:
        examples = sources.placeholder(dtypes.string, [default_batch_size], "input_example_tensor")
        return ServingInputReceiver(parse_example(examples, feature_spec), {"examples": examples})

    return receive


def _placeholder_like(example: Any, batch_size: int | None) -> Any:
    shape = TensorShape([batch_size]).concatenate(example.shape[1:])
    if isinstance(example, SparseTensor):
        name = example.op.name.removesuffix("/values")
        return sources.sparse_placeholder(example.dtype, shape if shape.rank else None, name)
    return sources.placeholder(example.dtype, shape, example.op.name)


def build_raw_serving_input_receiver_fn(
    features: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """The server feeds each feature itself. `features` show their names, types and shapes."""

    def receive() -> ServingInputReceiver:
        fed = {key: _placeholder_like(x, default_batch_size) for key, x in features.items()}
        return ServingInputReceiver(fed, fed)

    return receive
