"""How tf.contrib.layers makes, starts and penalizes its variables."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from shoal._v1.contrib.arg_scope import add_arg_scope
from shoal._v1.framework import dtypes
from shoal._v1.framework.context import add_to_collection, get_collection, name_scope
from shoal._v1.framework.convert import TensorLike, convert, is_tensor
from shoal._v1.framework.graph import GraphKeys, get_default_graph
from shoal._v1.framework.shapes import as_shape
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.cross_entropy import l2_loss
from shoal._v1.ops import elementwise, random, reductions
from shoal._v1.variables.scope import get_variable

__all__ = [
    "apply_regularization", "l1_l2_regularizer", "l1_regularizer", "l2_regularizer",
    "sum_regularizer", "variance_scaling_initializer", "xavier_initializer",
    "xavier_initializer_conv2d",
]  # fmt: skip

Regularizer = Callable[[TensorLike], Tensor | None]


def model_collections(wanted: Any, name: str) -> list[Any]:
    """The collections of the variable `name`. `wanted` lists more, for all or by name."""
    more = wanted.get(name) if isinstance(wanted, Mapping) else wanted
    return [GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES, *(more or ())]


@add_arg_scope
def model_variable(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    device: Any = None,
    **options: Any,
) -> Any:
    """get_variable, for a variable that is in MODEL_VARIABLES too."""
    keys = model_collections(collections, name)
    with get_default_graph().device(device or ""):
        return get_variable(
            name, shape, dtype, initializer, regularizer, trainable, keys, caching_device, **options
        )


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: Any = None,
    dtype: Any = dtypes.float32,
) -> Callable[..., Tensor]:
    """Values of a variance near `factor / fan`. The fans are those of a variable's own part."""
    if not dtypes.as_dtype(dtype).is_floating:
        raise TypeError(f"the type must be a float, not {dtype}")
    if mode not in ("FAN_IN", "FAN_OUT", "FAN_AVG"):
        raise TypeError(f"the mode must be FAN_IN, FAN_OUT or FAN_AVG, not {mode!r}")

    def initializer(shape: Any, dtype: Any = dtype, partition_info: Any = None) -> Tensor:
        sizes = as_shape(shape).as_list()
        *window, inputs, outputs = sizes if len(sizes) > 1 else (sizes or [1]) * 2
        fans = {"FAN_IN": inputs, "FAN_OUT": outputs, "FAN_AVG": (inputs + outputs) / 2}
        variance = factor / (fans[mode] * math.prod(window) or 1)
        if uniform:
            limit = math.sqrt(3 * variance)
            return random.random_uniform(sizes, -limit, limit, dtype, seed)
        # Truncation takes away about that much.
        return random.truncated_normal(sizes, 0.0, math.sqrt(1.3 * variance), dtype, seed)

    return initializer


def xavier_initializer(
    uniform: bool = True, seed: Any = None, dtype: Any = dtypes.float32
) -> Callable[..., Tensor]:
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


xavier_initializer_conv2d = xavier_initializer


def _scaled(measure: Callable[[Tensor], Tensor], scale: TensorLike, scope: str) -> Regularizer:
    if isinstance(scale, numbers.Integral) or (not is_tensor(scale) and scale < 0):
        raise ValueError(f"a regularizer's scale must be a float, and not negative, but is {scale}")

    def penalty(weights: TensorLike, name: str | None = None) -> Tensor | None:
        if not is_tensor(scale) and scale == 0:
            return None
        with name_scope(scope, values=[weights]) as own:
            return elementwise.multiply(measure(convert(weights)), scale, name=own)

    return penalty


def l1_regularizer(scale: TensorLike, scope: str | None = None) -> Regularizer:
    """scale * sum(|w|). A scale of 0 gives no penalty at all."""
    measure = lambda w: reductions.reduce_sum(elementwise.abs(w))  # noqa: E731
    return _scaled(measure, scale, scope or "l1_regularizer")


def l2_regularizer(scale: TensorLike, scope: str | None = None) -> Regularizer:
    """scale * sum(w ** 2) / 2. A scale of 0 gives no penalty at all."""
    return _scaled(l2_loss, scale, scope or "l2_regularizer")


def l1_l2_regularizer(
    scale_l1: TensorLike = 1.0, scale_l2: TensorLike = 1.0, scope: str | None = None
) -> Regularizer | None:
    both = [l1_regularizer(scale_l1), l2_regularizer(scale_l2)]
    return sum_regularizer(both, scope or "l1_l2_regularizer")


def sum_regularizer(
    regularizer_list: Iterable[Regularizer | None], scope: str | None = None
) -> Regularizer | None:
    regularizers = [regularizer for regularizer in regularizer_list if regularizer is not None]

    def penalty(weights: TensorLike) -> Tensor | None:
        with name_scope(scope, "sum_regularizer", [weights]) as own:
            terms = [term for each in regularizers if (term := each(weights)) is not None]
            return elementwise.add_n(terms, name=own) if terms else None

    return penalty if regularizers else None


def apply_regularization(
    regularizer: Regularizer, weights_list: Sequence[TensorLike] | None = None
) -> Tensor:
    """The sum of the penalties, also put in REGULARIZATION_LOSSES. By default, of all WEIGHTS."""
    weights = weights_list or get_collection(GraphKeys.WEIGHTS)
    if not weights:
        raise ValueError("there are no weights to regularize")
    with name_scope("get_regularization_penalty", values=weights) as scope:
        terms = [convert(term) for term in map(regularizer, weights) if term is not None]
        if any(term.shape.rank != 0 for term in terms):
            raise ValueError("a regularizer must give a scalar")
        total = elementwise.add_n(terms or [convert(0.0)], name=scope)
    add_to_collection(GraphKeys.REGULARIZATION_LOSSES, total)
    return total
