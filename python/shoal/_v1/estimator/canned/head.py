"""What a head is: the part of a model_fn that follows the logits.

TensorFlow has two interfaces for it. `HeadV1` is that of tf.contrib.estimator and of the canned
models, and `Head` that of the classes in tf.estimator.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shoal._v1.estimator.canned.keys import MetricKeys
from shoal._v1.estimator.canned.objective import Tensors
from shoal._v1.estimator.canned.targets import Features
from shoal._v1.estimator.spec import EstimatorSpec
from shoal._v1.framework.context import get_collection, name_scope
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import checks, elementwise
from shoal._v1.storage import summaries
from shoal._v1.train.optimizer import Optimizer
from shoal._v1.train.step import get_global_step
from shoal._v1.variables.variable import Variable

TrainOpFn = Callable[[Tensor], Operation | Tensor] | None


class LossSpec(NamedTuple):
    training_loss: Tensor
    # For several heads at once, each of these three is a dict by the heads' names.
    unreduced_loss: Any
    weights: Any
    processed_labels: Any


class Training(NamedTuple):
    """How to get from a loss to the step that lowers it."""

    optimizer: Optimizer | None
    train_op_fn: TrainOpFn
    variables: Sequence[Variable] | None
    updates: Sequence[Any] | None

    def step(self, loss: Tensor) -> Operation | Tensor:
        if self.optimizer is not None and self.train_op_fn is None:
            chosen: dict[str, Any] = {} if self.variables is None else {"var_list": self.variables}
            step = self.optimizer.minimize(loss, global_step=get_global_step(), **chosen)
        elif self.optimizer is None and self.train_op_fn is not None:
            step = self.train_op_fn(loss)
        else:
            raise ValueError("To train, a head needs an optimizer or a train_op_fn, and not both")
        return checks.group(step, *self.updates) if self.updates else step


class AnyHead(abc.ABC):
    @property
    @abc.abstractmethod
    def name(self) -> str | None:
        """It follows the keys of the head's metrics and summaries, as in "auc/NAME"."""

    @property
    @abc.abstractmethod
    def logits_dimension(self) -> int:
        """The last size of the logits that it takes."""

    def _spec(
        self,
        features: Features,
        mode: str,
        logits: Any,
        labels: Any,
        training: Training,
        penalties: Sequence[Tensor] | None,
    ) -> EstimatorSpec:
        raise NotImplementedError(f"{type(self).__name__} lacks create_estimator_spec")


class HeadV1(AnyHead):
    """A head of your own overrides the two properties and the two methods."""

    @abc.abstractmethod
    def create_loss(self, features: Features, mode: str, logits: Any, labels: Any) -> LossSpec: ...

    def create_estimator_spec(
        self,
        features: Features,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Optimizer | None = None,
        train_op_fn: TrainOpFn = None,
        regularization_losses: Sequence[Tensor] | None = None,
    ) -> EstimatorSpec:
        """What a model_fn returns. A training step also runs the collection UPDATE_OPS."""
        training = Training(optimizer, train_op_fn, None, get_collection(GraphKeys.UPDATE_OPS))
        return self._spec(features, mode, logits, labels, training, regularization_losses)


class Head(AnyHead):
    """A head of your own overrides the two properties, `loss` and `create_estimator_spec`."""

    @abc.abstractmethod
    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Features | None = None,
        mode: str | None = None,
        regularization_losses: Sequence[Tensor] | None = None,
    ) -> Tensor:
        """The reduced loss, with `regularization_losses` added."""

    def create_estimator_spec(
        self,
        features: Features,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Optimizer | None = None,
        trainable_variables: Sequence[Variable] | None = None,
        train_op_fn: TrainOpFn = None,
        update_ops: Sequence[Any] | None = None,
        regularization_losses: Sequence[Tensor] | None = None,
    ) -> EstimatorSpec:
        """What a model_fn returns. A training step also runs `update_ops`."""
        training = Training(optimizer, train_op_fn, trainable_variables, update_ops)
        return self._spec(features, mode, logits, labels, training, regularization_losses)


def keyed(key: str, head_name: str | None) -> str:
    return f"{key}/{head_name}" if head_name else key


def with_penalties(loss: Tensor, penalties: Sequence[Tensor] | None) -> tuple[Tensor, Tensors]:
    """The whole loss, and the penalties' sum under its metric's key if there are any."""
    if not penalties:
        return loss, {}
    penalty = elementwise.add_n(list(penalties))
    return loss + penalty, {MetricKeys.LOSS_REGULARIZATION: penalty}


def summarize(scalars: Tensors, head_name: str | None) -> None:
    with name_scope(""):
        for key, value in scalars.items():
            summaries.scalar(keyed(key, head_name), value)
