"""Tensors of strings."""

from collections.abc import Sequence
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor, is_tensor
from shoal._v1.framework.sparse import SparseTensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, sources
from shoal._v1.ops.arguments import either

__all__ = [
    "as_string", "decode_base64", "encode_base64", "fingerprint", "reduce_join", "regex_replace",
    "string_join", "string_split", "string_strip", "string_to_hash_bucket",
    "string_to_hash_bucket_fast", "string_to_hash_bucket_strong", "string_to_number", "substr",
]  # fmt: skip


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


def string_to_number(
    string_tensor: TensorLike = None,
    out_type: Any = dtypes.float32,
    name: str | None = None,
    input: TensorLike = None,
) -> Tensor:
    texts = either(input=input, string_tensor=string_tensor)
    return apply("StringToNumber", texts, out_type=out_type, name=name)


def string_join(inputs: Any, separator: str = "", name: str | None = None) -> Tensor:
    return apply("StringJoin", inputs, separator=separator, name=name)


def reduce_join(
    inputs: TensorLike,
    axis: TensorLike = None,
    keep_dims: bool | None = None,
    separator: str = "",
    name: str | None = None,
    reduction_indices: TensorLike = None,
    keepdims: bool | None = None,
) -> Tensor:
    """Of several axes, the first varies fastest. With none, all the strings are joined in order."""
    axes = either(axis=axis, reduction_indices=reduction_indices)
    keeps = bool(either(keepdims=keepdims, keep_dims=keep_dims))
    texts = convert_to_tensor(inputs, dtypes.string)
    if axes is None:
        rank = texts.shape.rank
        axes = (
            sources.range(arrays.rank(texts) - 1, -1, -1) if rank is None else [*range(rank)][::-1]
        )
    return apply("ReduceJoin", texts, axes, keep_dims=keeps, separator=separator, name=name)


def string_format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """`template`, with each placeholder replaced by the text of a tensor."""
    tensors = [inputs] if is_tensor(inputs) else inputs
    style: dict[str, Any] = {"placeholder": placeholder, "summarize": summarize}
    return apply("StringFormat", tensors, template=template, name=name, **style)


def regex_full_match(input: TensorLike, pattern: TensorLike, name: str | None = None) -> Tensor:
    """`pattern` is in RE2's syntax."""
    if isinstance(pattern, str | bytes):
        return apply("StaticRegexFullMatch", input, pattern=pattern, name=name)
    return apply("RegexFullMatch", input, pattern, name=name)


def regex_replace(
    input: TensorLike,
    pattern: TensorLike,
    rewrite: TensorLike,
    replace_global: bool = True,
    name: str | None = None,
) -> Tensor:
    r"""`pattern` is in RE2's syntax, and `rewrite` may name its groups as \1 to \9."""
    options: dict[str, Any] = {"replace_global": replace_global, "name": name}
    if isinstance(pattern, str | bytes) and isinstance(rewrite, str | bytes):
        return apply("StaticRegexReplace", input, pattern=pattern, rewrite=rewrite, **options)
    return apply("RegexReplace", input, pattern, rewrite, **options)


def _require_sparse_result(result_type: str) -> None:
    if result_type == "RaggedTensor":
        raise NotImplementedError("Shoal has no ragged tensors; ask for a SparseTensor")
    if result_type != "SparseTensor":
        raise ValueError(f"result_type must be 'SparseTensor', not {result_type!r}")


def string_split(
    source: TensorLike,
    sep: TensorLike = None,
    skip_empty: bool = True,
    delimiter: TensorLike = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> SparseTensor:
    """Cuts each string of a vector at any of the bytes of `sep`, by default at spaces."""
    _require_sparse_result(result_type)
    given = either(sep=sep, delimiter=delimiter)
    with name_scope(name, "StringSplit", [source, given]):
        delimiters = " " if given is None else given
        return SparseTensor(*apply_many("StringSplit", source, delimiters, skip_empty=skip_empty))


def split(
    input: TensorLike = None,
    sep: TensorLike = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: TensorLike = None,
    name: str | None = None,
) -> SparseTensor:
    """Cuts each string as Python's `split` does, along a new last axis. A scalar is one row."""
    _require_sparse_result(result_type)
    given = either(input=input, source=source)
    with name_scope(name, "StringSplit", [given, sep]):
        texts = convert_to_tensor(given, dtypes.string, "input")
        rank = texts.shape.rank
        rows = texts if rank == 1 else arrays.reshape(texts, [-1])
        separator = "" if sep is None else sep
        indices, values, shape = apply_many("StringSplitV2", rows, separator, maxsplit=maxsplit)
        if rank not in (0, 1):
            outer = arrays.shape(texts, out_type=dtypes.int64)
            wanted = arrays.concat([outer, shape[1:]], 0)
            indices, shape = apply_many("SparseReshape", indices, shape, wanted)
        return SparseTensor(indices, values, shape)


def string_length(input: TensorLike, name: str | None = None, unit: str = "BYTE") -> Tensor:
    return apply("StringLength", input, unit=unit, name=name)


def substr(
    input: TensorLike, pos: TensorLike, len: TensorLike, name: str | None = None, unit: str = "BYTE"
) -> Tensor:
    """A negative `pos` counts from the end."""
    return apply("Substr", input, pos, len, unit=unit, name=name)


def string_strip(input: TensorLike, name: str | None = None) -> Tensor:
    return apply("StringStrip", input, name=name)


def string_lower(input: TensorLike, encoding: str = "", name: str | None = None) -> Tensor:
    return apply("StringLower", input, encoding=encoding, name=name)


def string_upper(input: TensorLike, encoding: str = "", name: str | None = None) -> Tensor:
    return apply("StringUpper", input, encoding=encoding, name=name)


def encode_base64(input: TensorLike, pad: bool = False, name: str | None = None) -> Tensor:
    return apply("EncodeBase64", input, pad=pad, name=name)


def decode_base64(input: TensorLike, name: str | None = None) -> Tensor:
    return apply("DecodeBase64", input, name=name)


def as_int64(word: int) -> int:
    """The bits of a hash's key, which may be given unsigned, as an attr holds them."""
    return (int(word) + 2**63) % 2**64 - 2**63


def string_to_hash_bucket(
    string_tensor: TensorLike = None,
    num_buckets: int | None = None,
    name: str | None = None,
    input: TensorLike = None,
) -> Tensor:
    texts = either(input=input, string_tensor=string_tensor)
    return apply("StringToHashBucket", texts, num_buckets=num_buckets, name=name)


def string_to_hash_bucket_fast(
    input: TensorLike, num_buckets: int, name: str | None = None
) -> Tensor:
    return apply("StringToHashBucketFast", input, num_buckets=num_buckets, name=name)


def string_to_hash_bucket_strong(
    input: TensorLike, num_buckets: int, key: Sequence[int], name: str | None = None
) -> Tensor:
    words = [as_int64(word) for word in key]
    return apply("StringToHashBucketStrong", input, num_buckets=num_buckets, key=words, name=name)


def fingerprint(
    data: TensorLike, method: TensorLike = "farmhash64", name: str | None = None
) -> Tensor:
    """Eight bytes for each index of the first axis."""
    return apply("Fingerprint", data, method, name=name)
