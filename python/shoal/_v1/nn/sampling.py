"""Losses over very many classes, which score only the true ones and a few drawn at random."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply_many
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, constant, convert_to_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.cross_entropy import (
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
)
from shoal._v1.nn.embedding import embedding_lookup
from shoal._v1.ops import arrays, elementwise, linalg, random, reductions, sources
from shoal._v1.ops.numerics import rounded_like, widened


class Candidates(NamedTuple):
    """The classes drawn, and how often each true and each drawn class was expected to be."""

    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


class AccidentalHits(NamedTuple):
    """Each example, and place among the candidates, at which a true class was drawn."""

    indices: Tensor
    ids: Tensor
    weights: Tensor


def _seeded(op: str, seed: int | None, *inputs: TensorLike, **attrs: Any) -> list[Tensor]:
    graph_seed, op_seed = random.get_seed(seed)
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
    inputs: Tensor,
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
    labels = elementwise.cast(labels, dtypes.int64)
    if sampled_values is None or remove_accidental_hits:
        labels = arrays.ensure_shape(labels, [None, num_true])
    true_ids = arrays.reshape(labels, [-1, num_true])
    if sampled_values is None:
        sampled_values = log_uniform_candidate_sampler(
            true_ids, num_true, num_sampled, True, num_classes, seed
        )
    drawn, true_counts, drawn_counts = (arrays.stop_gradient(x) for x in sampled_values)
    drawn = elementwise.cast(drawn, dtypes.int64)

    # One lookup in each table serves both kinds of class.
    ids = arrays.concat([drawn, arrays.reshape(true_ids, [-1])], 0)
    rows = elementwise.cast(embedding_lookup(weights, ids, partition_strategy), dtype)
    offsets = elementwise.cast(embedding_lookup(biases, ids, partition_strategy), dtype)
    counts = arrays.concat([drawn_counts, arrays.reshape(true_counts, [-1])], 0)
    offsets -= elementwise.log(elementwise.cast(counts, dtype))

    cut = arrays.size(drawn)
    drawn_logits = linalg.matmul(inputs, rows[:cut], transpose_b=True) + offsets[:cut]
    true_rows = arrays.reshape(rows[cut:], [-1, num_true, arrays.shape(inputs)[1]])
    true_logits = reductions.reduce_sum(true_rows * arrays.expand_dims(inputs, 1), 2)
    true_logits += arrays.reshape(offsets[cut:], [-1, num_true])
    if remove_accidental_hits:
        is_hit = reductions.reduce_any(elementwise.equal(arrays.expand_dims(true_ids, 2), drawn), 1)
        never = sources.fill(arrays.shape(drawn_logits), constant(dtype.min, dtype))
        drawn_logits = arrays.where(is_hit, never, drawn_logits)
    shares = [sources.ones_like(true_logits) / num_true, sources.zeros_like(drawn_logits)]
    logits, targets = arrays.concat([true_logits, drawn_logits], 1), arrays.concat(shares, 1)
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
) -> Tensor:
    """Noise-contrastive estimation: each example's logistic losses, summed.

    `weights` and `biases` are tables as for embedding_lookup. Unless `sampled_values` is given,
    classes are drawn log-uniformly, so they should be numbered by falling frequency.
    """
    with name_scope(name, "nce_loss", [labels, inputs]):
        inputs = convert_to_tensor(inputs)
        sampling = (
            num_sampled,
            num_classes,
            num_true,
            sampled_values,
            remove_accidental_hits,
        )
        scored = _sampled_logits(weights, biases, labels, inputs, *sampling, partition_strategy)
        losses = reductions.reduce_sum(sigmoid_cross_entropy_with_logits(**scored), 1)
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
) -> Tensor:
    """Like nce_loss, with a softmax over the true and the drawn classes."""
    with name_scope(name, "sampled_softmax_loss", [labels, inputs]):
        inputs = convert_to_tensor(inputs)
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
