"""Losses computed from logits, one for each example."""

from __future__ import annotations

import shoal.v1 as tf
from shoal._framework.apply import apply
from shoal._framework.convert import TensorLike
from shoal._nn.activations import is_last_axis
from shoal._nn.spellings import either


def _labels_and_logits(labels: TensorLike, logits: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
    if labels is None or logits is None:
        raise ValueError("Both labels and logits must be provided.")
    return tf.convert_to_tensor(labels, name="labels"), tf.convert_to_tensor(logits, name="logits")


def _matching(labels: TensorLike, logits: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
    if logits is not None and labels is not None and not tf.is_tensor(labels):
        logits = tf.convert_to_tensor(logits, name="logits")
        labels = tf.convert_to_tensor(labels, logits.dtype.base_dtype, name="labels")
    labels, logits = _labels_and_logits(labels, logits)
    if not labels.shape.is_compatible_with(logits.shape):
        raise ValueError(
            f"logits and labels must have the same shape ({logits.shape} vs {labels.shape})"
        )
    return labels, logits


def l2_loss(t: TensorLike, name: str | None = None) -> tf.Tensor:
    """Half the sum of the squares."""
    return apply("L2Loss", t, name=name)


def sigmoid_cross_entropy_with_logits(
    *, labels: TensorLike = None, logits: TensorLike = None, name: str | None = None
) -> tf.Tensor:
    """The logistic loss of each element."""
    with tf.name_scope(name, "logistic_loss", [logits, labels]) as scope:
        labels, logits = _matching(labels, logits)
        # exp() never overflows, and where() has the right gradient at 0, which abs() has not.
        is_positive = logits >= 0
        misses = tf.where(is_positive, logits, tf.zeros_like(logits)) - logits * labels
        return tf.add(misses, tf.log1p(tf.exp(tf.where(is_positive, -logits, logits))), name=scope)


def weighted_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    pos_weight: TensorLike = None,
    name: str | None = None,
    targets: TensorLike = None,
) -> tf.Tensor:
    """The logistic loss, with that of positive labels multiplied by `pos_weight`."""
    labels = either(labels=labels, targets=targets)
    with tf.name_scope(name, "logistic_loss", [logits, labels]) as scope:
        labels, logits = _matching(labels, logits)
        positive = pos_weight * labels * tf.nn.softplus(-logits)
        return tf.add(positive, (1 - labels) * tf.nn.softplus(logits), name=scope)


def _as_matrix(x: tf.Tensor) -> tf.Tensor:
    return x if x.shape.ndims == 2 else tf.reshape(x, [-1, tf.shape(x)[-1]])


def _per_example(losses: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """`losses`, a vector, in the shape of `logits` less its last axis."""
    shaped = tf.reshape(losses, tf.shape(logits)[:-1])
    if logits.shape.ndims is not None:
        shaped.set_shape(logits.shape[:-1])
    return shaped


def _classes_last(x: tf.Tensor, axis: int) -> tf.Tensor:
    """Moves `axis` to the end, and keeps the other axes in order."""
    if is_last_axis(x, axis):
        return x
    count = tf.rank(x)
    chosen = axis % count
    return tf.transpose(x, tf.concat([tf.range(chosen), tf.range(chosen + 1, count), [chosen]], 0))


def softmax_cross_entropy_with_logits_v2(
    labels: TensorLike,
    logits: TensorLike,
    axis: int | None = None,
    name: str | None = None,
    dim: int | None = None,
) -> tf.Tensor:
    """`labels` holds a distribution over the classes along `axis`, and gets a gradient too."""
    class_axis = either(-1, axis=axis, dim=dim)
    with tf.name_scope(name, "softmax_cross_entropy_with_logits", [logits, labels]) as scope:
        labels, logits = _labels_and_logits(labels, logits)
        if class_axis != -1 and logits.shape.ndims is not None:
            labels.shape.with_rank(logits.shape.ndims)
        labels = _classes_last(tf.cast(labels, logits.dtype.base_dtype), class_axis)
        logits = _classes_last(logits, class_axis)
        op = "SoftmaxCrossEntropyWithLogits"
        # The op would stretch one row of logits over many labels, which the reshaping refuses.
        return _per_example(apply(op, _as_matrix(logits), _as_matrix(labels), name=scope), logits)


def softmax_cross_entropy_with_logits(
    *,
    labels: TensorLike = None,
    logits: TensorLike = None,
    dim: int | None = None,
    name: str | None = None,
    axis: int | None = None,
) -> tf.Tensor:
    """The same, except that no gradient flows into `labels`."""
    with tf.name_scope(name, "softmax_cross_entropy_with_logits_sg", [logits, labels]) as scope:
        labels, logits = _labels_and_logits(labels, logits)
        labels = tf.stop_gradient(labels, name="labels_stop_gradient")
    return softmax_cross_entropy_with_logits_v2(labels, logits, axis, scope, dim)


def _label_checks(labels: tf.Tensor, logits: tf.Tensor) -> list[tf.Operation]:
    """Once they are flat, labels of any shape with the right size would pass."""
    if labels.shape.is_fully_defined() and logits.shape[:-1].is_fully_defined():
        return []
    own, wanted = tf.shape(labels), tf.shape(logits)[:-1]
    # Each begins with its rank, and joining them both ways gives two vectors of one length.
    ranked = [tf.concat([[tf.size(shape)], shape], 0) for shape in (own, wanted)]
    fits = tf.reduce_all(tf.equal(tf.concat(ranked, 0), tf.concat(ranked[::-1], 0)))
    return [tf.Assert(fits, ["labels must have the shape", wanted, "but have", own])]


def sparse_softmax_cross_entropy_with_logits(
    *, labels: TensorLike = None, logits: TensorLike = None, name: str | None = None
) -> tf.Tensor:
    """`labels` holds class numbers, and has the shape of `logits` less its last axis."""
    op = "SparseSoftmaxCrossEntropyWithLogits"
    with tf.name_scope(name, op, [labels, logits]):
        labels, logits = _labels_and_logits(labels, logits)
        rank = logits.shape.ndims
        if rank == 0 or (rank and not labels.shape.is_compatible_with(logits.shape[:-1])):
            raise ValueError(
                f"Rank mismatch or shape mismatch: labels of shape {labels.shape} must have the "
                f"shape of the logits, {logits.shape}, less its last axis"
            )
        if rank == 2:
            return apply(op, logits, labels)
        with tf.control_dependencies(_label_checks(labels, logits)):
            losses = apply(op, _as_matrix(logits), tf.reshape(labels, [-1]))
        shaped = _per_example(losses, logits)
        shaped.set_shape(labels.shape)
        return shaped
