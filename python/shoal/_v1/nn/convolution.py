"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Tensor
from shoal._v1.nn.spellings import either
from shoal._v1.ops import arrays

# One size for both directions, one for each, or one for each of the image's four axes.
Window = int | Sequence[int]


def _per_axis(what: str, sizes: Window | None, data_format: str) -> list[int]:
    listed = [int(n) for n in sizes] if isinstance(sizes, Sequence) else [int(sizes or 1)]
    if len(listed) == 4:
        return listed
    if len(listed) not in (1, 2):
        raise ValueError(f"{what} should be of length 1, 2 or 4, not {len(listed)}")
    down, across = listed[0], listed[-1]
    return [1, 1, down, across] if data_format == "NCHW" else [1, down, across, 1]


def conv2d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Window | None = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Window = 1,
    name: str | None = None,
    filters: TensorLike = None,
) -> Tensor:
    """`filter` is [height, width, in, out]. `padding` is "SAME", "VALID" or a pair per axis."""
    if padding is not None and not isinstance(padding, str):
        if any(padding[0]) or any(padding[1 if data_format == "NCHW" else -1]):
            raise ValueError(f"padding {padding} may add only to the height and the width")
        input, padding = arrays.pad(input, padding), "VALID"
    return apply(
        "Conv2D",
        input,
        either(filter=filter, filters=filters),
        strides=_per_axis("strides", strides, data_format),
        padding=padding,
        data_format=data_format,
        dilations=_per_axis("dilations", dilations, data_format),
        name=name,
    )


def conv1d(
    value: TensorLike = None,
    filters: TensorLike = None,
    stride: Window | None = None,
    padding: str | None = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: str | None = None,
    input: TensorLike = None,
    dilations: Window | None = None,
) -> Tensor:
    """conv2d over images of height 1. `filters` is [width, in, out]."""
    channels_first = data_format in ("NCW", "NCHW")
    height_axis = 2 if channels_first else 1

    def along_width(sizes: Window | None) -> list[int]:
        listed = list(sizes) if isinstance(sizes, Sequence) else [sizes or 1]
        return [1, listed[height_axis] if len(listed) == 3 else listed[0]]

    with name_scope(name, "conv1d", [value, input, filters]) as scope:
        images = conv2d(
            arrays.expand_dims(either(value=value, input=input), height_axis),
            arrays.expand_dims(filters, 0),
            along_width(stride),
            padding,
            data_format="NCHW" if channels_first else "NHWC",
            dilations=along_width(dilations),
            name=scope,
        )
        return arrays.squeeze(images, [height_axis])


def _pool(
    op: str,
    x: TensorLike,
    ksize: Window,
    strides: Window,
    data_format: str | None,
    **attrs: Any,
) -> Tensor:
    layout = data_format or "NHWC"
    window, steps = (
        _per_axis("ksize", ksize, layout),
        _per_axis("strides", strides, layout),
    )
    return apply(op, x, ksize=window, strides=steps, data_format=layout, **attrs)


def max_pool(
    value: TensorLike,
    ksize: Window,
    strides: Window,
    padding: str,
    data_format: str = "NHWC",
    name: str | None = None,
    input: TensorLike = None,
) -> Tensor:
    x = either(value=value, input=input)
    return _pool("MaxPool", x, ksize, strides, data_format, padding=padding, name=name)


def avg_pool(
    value: TensorLike,
    ksize: Window,
    strides: Window,
    padding: str,
    data_format: str = "NHWC",
    name: str | None = None,
    input: TensorLike = None,
) -> Tensor:
    x = either(value=value, input=input)
    return _pool("AvgPool", x, ksize, strides, data_format, padding=padding, name=name)
