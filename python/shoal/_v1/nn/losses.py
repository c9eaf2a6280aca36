"""Weighted losses, reduced to a scalar and listed in a collection.

In each, `weights` is a scalar, or has the rank of the unreduced losses with sizes that are theirs
or 1.
"""

from __future__ import annotations

from shoal._v1.framework import dtypes
from shoal._v1.framework.context import (
    add_to_collection,
    control_dependencies,
    get_collection,
    name_scope,
)
from shoal._v1.framework.convert import TensorLike, constant, convert_to_tensor
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.activations import relu
from shoal._v1.nn.cross_entropy import (
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from shoal._v1.nn.spellings import either
from shoal._v1.nn.weights import drop_spare_axis, spread_weights
from shoal._v1.ops import arrays, elementwise, reductions, sources
from shoal._v1.ops.numerics import rounded_like, widened

_LOSSES = "losses"


class Reduction:
    """What the sum of the weighted losses is divided by. NONE does not sum them."""

    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return (
            cls.NONE,
            cls.SUM,
            cls.MEAN,
            cls.SUM_OVER_BATCH_SIZE,
            cls.SUM_BY_NONZERO_WEIGHTS,
        )

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"Invalid Reduction Key {key!r}: it must be one of {cls.all()}")


_USUAL = Reduction.SUM_BY_NONZERO_WEIGHTS


def add_loss(loss: Tensor, loss_collection: str | None = _LOSSES) -> None:
    if loss_collection:
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = _LOSSES) -> list[Tensor]:
    return list(get_collection(loss_collection, scope))


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    return get_losses(scope, GraphKeys.REGULARIZATION_LOSSES)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    terms = get_regularization_losses(scope)
    return elementwise.add_n(terms, name=name) if terms else constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True,
    name: str = "total_loss",
    scope: str | None = None,
) -> Tensor:
    penalties = get_regularization_losses(scope) if add_regularization_losses else []
    return elementwise.add_n(get_losses(scope) + penalties, name=name)


def _reduced(losses: Tensor, weights: TensorLike, reduction: str) -> Tensor:
    weighted, spread = losses, None
    if not (isinstance(weights, (int, float)) and weights == 1):
        weights = elementwise.cast(convert_to_tensor(weights), dtypes.float32)
        spread = spread_weights(weights, losses)
        # Spreading is also the check of shapes that are not known yet.
        with control_dependencies([] if weights.shape.ndims == 0 else [spread]):
            weighted = losses * weights
    if reduction == Reduction.NONE:
        return weighted
    total = reductions.reduce_sum(weighted)
    if reduction == Reduction.SUM:
        return total
    if spread is None or reduction == Reduction.SUM_OVER_BATCH_SIZE:
        count = arrays.size(losses, out_type=dtypes.int64)
    else:
        count = (
            reductions.reduce_sum(spread)
            if reduction == Reduction.MEAN
            else reductions.count_nonzero(spread)
        )
    return elementwise.div_no_nan(total, elementwise.cast(count, dtypes.float32), name="value")


def compute_weighted_loss(
    losses: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """Weighs and reduces losses of your own. With nothing to divide by, the result is 0."""
    Reduction.validate(reduction)
    with name_scope(scope, "weighted_loss", [losses, weights]):
        losses = convert_to_tensor(losses)
        reduced = _reduced(elementwise.cast(losses, dtypes.float32), weights, reduction)
        loss: Tensor = elementwise.cast(reduced, losses.dtype.base_dtype)
        add_loss(loss, loss_collection)
        return loss


def _pair(
    labels: TensorLike, outputs: TensorLike, dtype: dtypes.DType | None = None
) -> tuple[Tensor, Tensor]:
    """Both as tensors of one shape and of `dtype`, by default that of `outputs`."""
    if labels is None or outputs is None:
        raise ValueError("A loss needs both labels and the model's outputs, not None")
    outputs = convert_to_tensor(outputs)
    labels, outputs = (
        elementwise.cast(x, dtype or outputs.dtype.base_dtype) for x in (labels, outputs)
    )
    outputs.shape.assert_is_compatible_with(labels.shape)
    return labels, outputs


def absolute_difference(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    with name_scope(scope, "absolute_difference", [predictions, labels]) as scope:
        labels, predictions = _pair(labels, predictions, dtypes.float32)
        losses = elementwise.abs(predictions - labels)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    with name_scope(scope, "mean_squared_error", [predictions, labels]) as scope:
        labels, predictions = _pair(labels, predictions, dtypes.float32)
        losses = elementwise.squared_difference(predictions, labels)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
) -> Tensor:
    """For each example, the mean squared difference between two of its errors; summed.

    Elements of weight 0 are in no pair.
    """
    with name_scope(scope, "mean_pairwise_squared_error", [predictions, labels]):
        labels, predictions = _pair(labels, predictions, dtypes.float32)
        weights = elementwise.cast(convert_to_tensor(weights), dtypes.float32)
        # The weights must fit the labels too, even if those broadcast.
        with control_dependencies([spread_weights(weights, labels)]):
            errors = predictions - labels
        counts = elementwise.not_equal(spread_weights(weights, errors), 0)
        counts = elementwise.cast(counts, dtypes.float32)
        axes = sources.range(1, arrays.rank(errors))

        def per_example(x: Tensor) -> Tensor:
            return reductions.reduce_sum(x * counts, axes, keepdims=True)

        # That mean is twice the errors' sample variance.
        size = per_example(counts)
        deviations = errors - elementwise.div_no_nan(per_example(errors), size)
        losses = elementwise.div_no_nan(2 * per_example(elementwise.square(deviations)), size - 1)
        loss = reductions.reduce_sum(losses * weights, name="value")
        add_loss(loss, loss_collection)
        return loss


def huber_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    delta: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """Half the squared error up to `delta`, and a straight line beyond."""
    with name_scope(scope, "huber_loss", [predictions, labels]) as scope:
        labels, predictions = _pair(labels, predictions, dtypes.float32)
        # Unlike abs(), clipping keeps the second derivative where the error is 0.
        error = predictions - labels
        near = elementwise.maximum(elementwise.minimum(error, delta), -delta)
        losses = near * (error - 0.5 * near)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def log_loss(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The logistic loss, from chances rather than logits."""
    with name_scope(scope, "log_loss", [predictions, labels]) as scope:
        labels, chances = _pair(labels, predictions, dtypes.float32)
        losses = (labels - 1) * elementwise.log(1 - chances + epsilon) - labels * elementwise.log(
            chances + epsilon
        )
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def hinge_loss(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """`labels` are 0 or 1."""
    with name_scope(scope, "hinge_loss", [logits, labels]) as scope:
        labels, logits = _pair(labels, logits, dtypes.float32)
        losses = relu(1 - (2 * labels - 1) * logits)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def cosine_distance(
    labels: TensorLike,
    predictions: TensorLike,
    axis: int | None = None,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
    dim: int | None = None,
) -> Tensor:
    """Both must have length 1 along `axis` already."""
    axis = either(axis=axis, dim=dim)
    if axis is None:
        raise ValueError("You must specify 'axis'.")
    with name_scope(scope, "cosine_distance_loss", [predictions, labels]) as scope:
        labels, predictions = _pair(labels, predictions, dtypes.float32)
        losses = 1 - reductions.reduce_sum(labels * predictions, axis, keepdims=True)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sigmoid_cross_entropy(
    multi_class_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """`label_smoothing` moves the labels that share of the way to 1/2."""
    with name_scope(scope, "sigmoid_cross_entropy_loss", [logits, multi_class_labels]) as scope:
        labels, logits = _pair(multi_class_labels, logits)
        if label_smoothing > 0:
            labels += label_smoothing * (0.5 - labels)
        losses = sigmoid_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """`label_smoothing` moves the labels that share of the way to an even distribution."""
    with name_scope(scope, "softmax_cross_entropy_loss", [logits, onehot_labels]) as scope:
        labels, logits = _pair(onehot_labels, logits)
        scores = logits
        if label_smoothing > 0:
            # One class's share of the smoothing may be too small for float16.
            labels, scores = widened(labels), widened(logits)
            labels += label_smoothing * (
                1 / elementwise.cast(arrays.shape(labels)[-1], labels.dtype) - labels
            )
        losses = softmax_cross_entropy_with_logits(labels=labels, logits=scores, name="xentropy")
        losses = rounded_like(losses, logits)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: TensorLike,
    logits: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """`labels` holds class numbers. It and `weights` may have a spare last axis of size 1."""
    if labels is None or logits is None:
        raise ValueError("A loss needs both labels and the model's outputs, not None")
    with name_scope(scope, "sparse_softmax_cross_entropy_loss", [logits, labels]) as scope:
        logits = convert_to_tensor(logits)
        labels = drop_spare_axis(convert_to_tensor(labels), logits, surplus=0)
        logits = drop_spare_axis(logits, labels, surplus=2)
        if not isinstance(weights, (int, float)):
            weights = drop_spare_axis(convert_to_tensor(weights), labels)
        losses = sparse_softmax_cross_entropy_with_logits(
            labels=labels, logits=logits, name="xentropy"
        )
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)
