"""Losses computed from logits, one for each example."""

from __future__ import annotations

from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import control_dependencies, name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor, is_tensor
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.nn.activations import is_last_axis
from shoal._v1.nn.spellings import either
from shoal._v1.ops import arrays, checks, elementwise, reductions, sources


def _labels_and_logits(labels: TensorLike, logits: TensorLike) -> tuple[Tensor, Tensor]:
    if labels is None or logits is None:
        raise ValueError("Both labels and logits must be provided.")
    return convert_to_tensor(labels, name="labels"), convert_to_tensor(logits, name="logits")


def _matching(labels: TensorLike, logits: TensorLike) -> tuple[Tensor, Tensor]:
    if logits is not None and labels is not None and not is_tensor(labels):
        logits = convert_to_tensor(logits, name="logits")
        labels = convert_to_tensor(labels, logits.dtype.base_dtype, name="labels")
    labels, logits = _labels_and_logits(labels, logits)
    if not labels.shape.is_compatible_with(logits.shape):
        raise ValueError(
            f"logits and labels must have the same shape ({logits.shape} vs {labels.shape})"
        )
    return labels, logits


def l2_loss(t: TensorLike, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return apply("L2Loss", t, name=name)


def sigmoid_cross_entropy_with_logits(
    *, labels: TensorLike = None, logits: TensorLike = None, name: str | None = None
) -> Tensor:
    """The logistic loss of each element."""
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        labels, logits = _matching(labels, logits)
        # exp() never overflows, and where() has the right gradient at 0, which abs() has not.
        is_positive = logits >= 0
        misses = arrays.where(is_positive, logits, sources.zeros_like(logits)) - logits * labels
        return elementwise.add(
            misses,
            elementwise.log1p(elementwise.exp(arrays.where(is_positive, -logits, logits))),
            name=scope,
        )


def weighted_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    pos_weight: TensorLike = None,
    name: str | None = None,
    targets: TensorLike = None,
) -> Tensor:
    """The logistic loss, with that of positive labels multiplied by `pos_weight`."""
    labels = either(labels=labels, targets=targets)
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        labels, logits = _matching(labels, logits)
        positive = pos_weight * labels * elementwise.softplus(-logits)
        return elementwise.add(positive, (1 - labels) * elementwise.softplus(logits), name=scope)


def _as_matrix(x: Tensor) -> Tensor:
    return x if x.shape.ndims == 2 else arrays.reshape(x, [-1, arrays.shape(x)[-1]])


def _per_example(losses: Tensor, logits: Tensor) -> Tensor:
    """`losses`, a vector, in the shape of `logits` less its last axis."""
    shaped = arrays.reshape(losses, arrays.shape(logits)[:-1])
    if logits.shape.ndims is not None:
        shaped.set_shape(logits.shape[:-1])
    return shaped


def _classes_last(labels: Tensor, logits: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Moves `axis` of both to the end, which fails unless they have one rank."""
    if is_last_axis(logits, axis):
        return labels, logits
    count = arrays.rank(logits)
    chosen = axis % count
    order = arrays.concat([sources.range(chosen), sources.range(chosen + 1, count), [chosen]], 0)
    return arrays.transpose(labels, order), arrays.transpose(logits, order)


def softmax_cross_entropy_with_logits_v2(
    labels: TensorLike,
    logits: TensorLike,
    axis: int | None = None,
    name: str | None = None,
    dim: int | None = None,
) -> Tensor:
    """`labels` holds a distribution over the classes along `axis`, and gets a gradient too."""
    class_axis = either(-1, axis=axis, dim=dim)
    with name_scope(name, "softmax_cross_entropy_with_logits", [logits, labels]) as scope:
        labels, logits = _labels_and_logits(labels, logits)
        if class_axis != -1 and logits.shape.ndims is not None:
            labels.shape.with_rank(logits.shape.ndims)
        labels = elementwise.cast(labels, logits.dtype.base_dtype)
        labels, logits = _classes_last(labels, logits, class_axis)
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
) -> Tensor:
    """The same, except that no gradient flows into `labels`."""
    with name_scope(name, "softmax_cross_entropy_with_logits_sg", [logits, labels]) as scope:
        labels, logits = _labels_and_logits(labels, logits)
        labels = arrays.stop_gradient(labels, name="labels_stop_gradient")
    return softmax_cross_entropy_with_logits_v2(labels, logits, axis, scope, dim)


def _label_checks(labels: Tensor, logits: Tensor) -> list[Operation]:
    """Once they are flat, labels of any shape with the right size would pass."""
    if labels.shape.is_fully_defined() and logits.shape[:-1].is_fully_defined():
        return []
    own, wanted = arrays.shape(labels), arrays.shape(logits)[:-1]
    # Each begins with its rank, and joining them both ways gives two vectors of one length.
    ranked = [arrays.concat([[arrays.size(shape)], shape], 0) for shape in (own, wanted)]
    fits = reductions.reduce_all(
        elementwise.equal(arrays.concat(ranked, 0), arrays.concat(ranked[::-1], 0))
    )
    return [checks.Assert(fits, ["labels must have the shape", wanted, "but have", own])]


def sparse_softmax_cross_entropy_with_logits(
    *, labels: TensorLike = None, logits: TensorLike = None, name: str | None = None
) -> Tensor:
    """`labels` holds class numbers, and has the shape of `logits` less its last axis."""
    op = "SparseSoftmaxCrossEntropyWithLogits"
    with name_scope(name, op, [labels, logits]):
        labels, logits = _labels_and_logits(labels, logits)
        rank = logits.shape.ndims
        if rank == 0 or (rank and not labels.shape.is_compatible_with(logits.shape[:-1])):
            raise ValueError(
                f"Rank mismatch or shape mismatch: labels of shape {labels.shape} must have the "
                f"shape of the logits, {logits.shape}, less its last axis"
            )
        if rank == 2:
            return apply(op, logits, labels)
        with control_dependencies(_label_checks(labels, logits)):
            losses = apply(op, _as_matrix(logits), arrays.reshape(labels, [-1]))
        shaped = _per_example(losses, logits)
        shaped.set_shape(labels.shape)
        return shaped
