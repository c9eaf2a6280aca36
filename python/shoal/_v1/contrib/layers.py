"""The layers of tf.contrib.layers, but for the normalizations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shoal._v1.contrib.arg_scope import add_arg_scope
from shoal._v1.contrib.weights import model_collections, model_variable, xavier_initializer
from shoal._v1.framework.context import add_to_collections, name_scope
from shoal._v1.framework.convert import TensorLike, convert
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn import activations, layers
from shoal._v1.nn.embedding import embedding_lookup
from shoal._v1.ops import arrays
from shoal._v1.variables.initializers import Zeros
from shoal._v1.variables.scope import get_variable_scope, variable_scope

__all__ = [
    "dropout", "embed_sequence", "flatten", "fully_connected", "linear", "one_hot_encoding",
    "repeat", "softmax", "stack",
]  # fmt: skip

_XAVIER, _ZEROS = xavier_initializer(), Zeros()


def finished(outputs: Tensor, activation_fn: Any, outputs_collections: Any) -> Tensor:
    if activation_fn is not None:
        outputs = activation_fn(outputs)
    add_to_collections(outputs_collections or (), outputs)
    return outputs


class _FullyConnected(layers.Dense):
    variables_collections: Any = None

    def add_weight(self, name: str | None = None, *args: Any, **options: Any) -> Any:
        name = "weights" if name == "kernel" else "biases"
        keys = model_collections(self.variables_collections, name)
        return super().add_weight(name, *args, collections=keys, **options)


@add_arg_scope
def fully_connected(
    inputs: TensorLike,
    num_outputs: int,
    activation_fn: Any = activations.relu,
    normalizer_fn: Any = None,
    normalizer_params: Mapping[str, Any] | None = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = _ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    """A dense layer, with a ReLU by default. With a normalizer, it has no biases."""
    with variable_scope(scope, "fully_connected", [inputs], reuse=reuse) as own:
        has_biases = normalizer_fn is None and biases_initializer is not None
        recipes = weights_initializer, biases_initializer, weights_regularizer, biases_regularizer
        layer = _FullyConnected(
            num_outputs, None, has_biases, *recipes, trainable=trainable, _scope=own
        )
        layer.variables_collections = variables_collections
        outputs = layer(inputs)
        if normalizer_fn is not None:
            outputs = normalizer_fn(outputs, **normalizer_params or {})
        return finished(outputs, activation_fn, outputs_collections)


def linear(*args: Any, **kwargs: Any) -> Any:
    """fully_connected without an activation."""
    return fully_connected(*args, **{"activation_fn": None} | kwargs)


@add_arg_scope
def dropout(
    inputs: TensorLike,
    keep_prob: TensorLike = 0.5,
    noise_shape: TensorLike = None,
    is_training: TensorLike = True,
    outputs_collections: Any = None,
    scope: Any = None,
    seed: int | None = None,
) -> Tensor:
    with variable_scope(scope, "Dropout", [inputs]) as own:
        outputs = layers.dropout(inputs, 1 - keep_prob, noise_shape, seed, is_training, own)
        return finished(outputs, None, outputs_collections)


@add_arg_scope
def flatten(
    inputs: TensorLike, outputs_collections: Any = None, scope: str | None = None
) -> Tensor:
    with name_scope(scope, "Flatten", [inputs]):
        return finished(layers.flatten(inputs), None, outputs_collections)


@add_arg_scope
def softmax(logits: TensorLike, scope: str | None = None) -> Tensor:
    with name_scope(scope, "softmax", [logits]):
        return activations.softmax(logits)


@add_arg_scope
def one_hot_encoding(
    labels: TensorLike,
    num_classes: Any,
    on_value: TensorLike = 1.0,
    off_value: TensorLike = 0.0,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Tensor:
    with name_scope(scope, "OneHotEncoding", [labels]):
        rows = arrays.one_hot(labels, num_classes, on_value, off_value)
        return finished(rows, None, outputs_collections)


def embed_sequence(
    ids: TensorLike,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Tensor:
    """A row of the table "embeddings" for each id. `unique` would change no result."""
    with variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        if not (get_variable_scope().reuse or (vocab_size and embed_dim)):
            raise ValueError("a new table needs a vocab_size and an embed_dim")
        recipe = {"initializer": initializer, "regularizer": regularizer, "trainable": trainable}
        return embedding_lookup(
            model_variable("embeddings", [vocab_size, embed_dim], **recipe), ids
        )


def _chain(
    inputs: TensorLike,
    layer: Callable[..., Tensor],
    calls: Sequence[Sequence[Any]],
    default_scope: str,
    scope: str | None = None,
    **kwargs: Any,
) -> Tensor:
    with variable_scope(scope, default_scope, [inputs]):
        outputs = convert(inputs)
        stem = scope or getattr(layer, "func", layer).__name__
        for number, args in enumerate(calls, 1):
            outputs = layer(outputs, *args, scope=f"{stem}_{number}", **kwargs)
        return outputs


def stack(
    inputs: TensorLike, layer: Callable[..., Tensor], stack_args: Sequence[Any], **kwargs: Any
) -> Tensor:
    """Calls `layer` once for each argument, or tuple of arguments, in `stack_args`."""
    calls = [args if isinstance(args, (list, tuple)) else [args] for args in stack_args]
    return _chain(inputs, layer, calls, "Stack", **kwargs)


def repeat(
    inputs: TensorLike, repetitions: int, layer: Callable[..., Tensor], *args: Any, **kwargs: Any
) -> Tensor:
    """Calls `layer` that many times, with new variables each time."""
    return _chain(inputs, layer, [args] * repetitions, "Repeat", **kwargs)
