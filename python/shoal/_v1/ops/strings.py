"""Tensors of strings."""

from typing import Any

from shoal._v1.framework.apply import apply
from shoal._v1.framework.convert import TensorLike, is_tensor
from shoal._v1.framework.tensor import Tensor


def as_string(
    input: TensorLike,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    style = {"precision": precision, "scientific": scientific, "shortest": shortest}
    return apply("AsString", input, width=width, fill=fill, name=name, **style)


def string_join(inputs: Any, separator: str = "", name: str | None = None) -> Tensor:
    return apply("StringJoin", inputs, separator=separator, name=name)


def string_format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """`template`, with each placeholder replaced by the text of a tensor."""
    tensors = [inputs] if is_tensor(inputs) else inputs
    style: dict[str, Any] = {"placeholder": placeholder, "summarize": summarize}
    return apply("StringFormat", tensors, template=template, name=name, **style)


def regex_full_match(input: TensorLike, pattern: str | bytes, name: str | None = None) -> Tensor:
    """`pattern` is a Python string, in RE2's syntax."""
    return apply("StaticRegexFullMatch", input, pattern=pattern, name=name)
