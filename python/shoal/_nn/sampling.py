"""Losses over very many classes, which score only the true ones and a few drawn at random."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import shoal.v1 as tf
from shoal._framework.apply import apply_many
from shoal._framework.convert import TensorLike
from shoal._nn.cross_entropy import (
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
)
from shoal._nn.embedding import embedding_lookup
from shoal._ops.numerics import rounded_like, widened


class Candidates(NamedTuple):
    """The classes drawn, and how often each true and each drawn class was expected to be."""

    sampled_candidates: tf.Tensor
    true_expected_count: tf.Tensor
    sampled_expected_count: tf.Tensor


class AccidentalHits(NamedTuple):
    """Each example, and place among the candidates, at which a true class was drawn."""

    indices: tf.Tensor
    ids: tf.Tensor
    weights: tf.Tensor


def _seeded(op: str, seed: int | None, *inputs: TensorLike, **attrs: Any) -> list[tf.Tensor]:
    graph_seed, op_seed = tf.get_seed(seed)
    return apply_many(op, *inputs, seed=graph_seed, seed2=op_seed, **attrs)


def _sampler(op: str, doc: str) -> Any:
    def draw(
        true_classes: TensorLike,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: int | None = None,
        name: str | None = None,
    ) -> Candidates:
        attrs = {
            "num_true": num_true,
            "num_sampled": num_sampled,
            "range_max": range_max,
        }
        return Candidates(*_seeded(op, seed, true_classes, unique=unique, name=name, **attrs))

    draw.__doc__ = doc
    return draw


uniform_candidate_sampler = _sampler("UniformCandidateSampler", "Draws all classes equally often.")
log_uniform_candidate_sampler = _sampler(
    "LogUniformCandidateSampler",
    "Draws class k with a chance in proportion to log(1 + 1 / (k + 1)).",
)


def compute_accidental_hits(
    true_classes: TensorLike,
    sampled_candidates: TensorLike,
    num_true: int,
    seed: int | None = None,
    name: str | None = None,
) -> AccidentalHits:
    inputs = true_classes, sampled_candidates
    return AccidentalHits(
        *_seeded("ComputeAccidentalHits", seed, *inputs, num_true=num_true, name=name)
    )


def _sampled_logits(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: tf.Tensor,
    num_sampled: int,
    num_classes: int,
    num_true: int,
    sampled_values: Sequence[TensorLike] | None,
    remove_accidental_hits: bool,
    partition_strategy: str,
    seed: int | None = None,
) -> dict[str, Any]:
    """`logits` and `labels`, each with a column for every true class and then every drawn one."""
    inputs = widened(inputs)
    dtype = inputs.dtype.base_dtype
    labels = tf.cast(labels, tf.int64)
    if sampled_values is None or remove_accidental_hits:
        labels = tf.ensure_shape(labels, [None, num_true])
    true_ids = tf.reshape(labels, [-1, num_true])
    if sampled_values is None:
        sampled_values = log_uniform_candidate_sampler(
            true_ids, num_true, num_sampled, True, num_classes, seed
        )
    drawn, true_counts, drawn_counts = (tf.stop_gradient(x) for x in sampled_values)
    drawn = tf.cast(drawn, tf.int64)

    # One lookup in each table serves both kinds of class.
    ids = tf.concat([drawn, tf.reshape(true_ids, [-1])], 0)
    rows = tf.cast(embedding_lookup(weights, ids, partition_strategy), dtype)
    offsets = tf.cast(embedding_lookup(biases, ids, partition_strategy), dtype)
    counts = tf.concat([drawn_counts, tf.reshape(true_counts, [-1])], 0)
    offsets -= tf.log(tf.cast(counts, dtype))

    cut = tf.size(drawn)
    drawn_logits = tf.matmul(inputs, rows[:cut], transpose_b=True) + offsets[:cut]
    true_rows = tf.reshape(rows[cut:], [-1, num_true, tf.shape(inputs)[1]])
    true_logits = tf.reduce_sum(true_rows * tf.expand_dims(inputs, 1), 2)
    true_logits += tf.reshape(offsets[cut:], [-1, num_true])
    if remove_accidental_hits:
        is_hit = tf.reduce_any(tf.equal(tf.expand_dims(true_ids, 2), drawn), 1)
        never = tf.fill(tf.shape(drawn_logits), tf.constant(dtype.min, dtype))
        drawn_logits = tf.where(is_hit, never, drawn_logits)
    shares = [tf.ones_like(true_logits) / num_true, tf.zeros_like(drawn_logits)]
    logits, targets = tf.concat([true_logits, drawn_logits], 1), tf.concat(shares, 1)
    for per_example in (inputs, true_counts):
        if per_example.shape.ndims == 2:
            logits.set_shape([per_example.shape[0], None])
    targets.set_shape(logits.shape)
    return {"logits": logits, "labels": targets}


def nce_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[TensorLike] | None = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str = "nce_loss",
) -> tf.Tensor:
    """Noise-contrastive estimation: each example's logistic losses, summed.

    `weights` and `biases` are tables as for embedding_lookup. Unless `sampled_values` is given,
    classes are drawn log-uniformly, so they should be numbered by falling frequency.
    """
    with tf.name_scope(name, "nce_loss", [labels, inputs]):
        inputs = tf.convert_to_tensor(inputs)
        sampling = (
            num_sampled,
            num_classes,
            num_true,
            sampled_values,
            remove_accidental_hits,
        )
        scored = _sampled_logits(weights, biases, labels, inputs, *sampling, partition_strategy)
        losses = tf.reduce_sum(sigmoid_cross_entropy_with_logits(**scored), 1)
        return rounded_like(losses, inputs)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Sequence[TensorLike] | None = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str = "sampled_softmax_loss",
    seed: int | None = None,
) -> tf.Tensor:
    """Like nce_loss, with a softmax over the true and the drawn classes."""
    with tf.name_scope(name, "sampled_softmax_loss", [labels, inputs]):
        inputs = tf.convert_to_tensor(inputs)
        sampling = (
            num_sampled,
            num_classes,
            num_true,
            sampled_values,
            remove_accidental_hits,
        )
        scored = _sampled_logits(
            weights, biases, labels, inputs, *sampling, partition_strategy, seed
        )
        return rounded_like(softmax_cross_entropy_with_logits(**scored), inputs)
