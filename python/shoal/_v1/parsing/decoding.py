"""Turns lines and byte strings into tensors."""

import itertools
from collections.abc import Sequence
from typing import Any

from shoal._v1.framework.apply import apply, apply_many
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Tensor


def decode_csv(
    records: TensorLike,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
) -> list[Tensor]:
    """A tensor for each column, of its default's type. An empty default makes a column required."""
    if select_cols is not None:
        select_cols = list(select_cols)
        if any(a >= b for a, b in itertools.pairwise([-1, *select_cols])):
            raise ValueError(f"select_cols must be increasing and not negative: {select_cols}")
        if len(select_cols) != len(record_defaults):
            raise ValueError("select_cols and record_defaults must have the same length")
    return apply_many(
        "DecodeCSV",
        records,
        record_defaults,
        field_delim=field_delim,
        use_quote_delim=bool(use_quote_delim),
        na_value=na_value,
        select_cols=select_cols,
        name=name,
    )


def decode_raw(
    input_bytes: TensorLike | None = None,
    out_type: Any = None,
    little_endian: bool = True,
    name: str | None = None,
    bytes: TensorLike | None = None,
) -> Tensor:
    """The bytes of each string as a vector of `out_type`. `bytes` is an older name of the input."""
    if (input_bytes is None) == (bytes is None):
        raise ValueError("decode_raw needs exactly one of input_bytes and bytes")
    if out_type is None:
        raise ValueError("decode_raw needs an out_type")
    given = bytes if input_bytes is None else input_bytes
    return apply("DecodeRaw", given, out_type=out_type, little_endian=little_endian, name=name)


def decode_compressed(
    bytes: TensorLike, compression_type: str = "", name: str | None = None
) -> Tensor:
    return apply("DecodeCompressed", bytes, compression_type=compression_type, name=name)
