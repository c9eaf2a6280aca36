"""What the first rows of CSV files tell of their columns."""

import csv
import gzip
import io
import itertools
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np

from shoal._v1.framework import dtypes
from shoal._v1.storage.gfile import GFile

_INTEGER = re.compile(r"\s*-?[0-9]+\s*")


class _Stream(io.RawIOBase):
    """A GFile, as the standard library's readers need one."""

    def __init__(self, file: GFile) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@dataclass
class CsvFormat:
    field_delim: str
    use_quote_delim: bool
    compression_type: str | None
    encoding: str

    def rows(self, path: str) -> Iterator[list[str]]:
        if self.compression_type not in (None, "", "GZIP"):
            raise ValueError(
                f"columns cannot be inferred from files of compression {self.compression_type!r}; "
                "give `column_names` and `column_defaults`"
            )
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.use_quote_delim else csv.QUOTE_NONE
        with GFile(path, "rb") as file:
            data: IO[bytes] | gzip.GzipFile = io.BufferedReader(_Stream(file))
            if self.compression_type:
                data = gzip.GzipFile(fileobj=data)
            lines = io.TextIOWrapper(data, self.encoding, newline="")
            try:
                first = [line.removeprefix("\ufeff") for line in itertools.islice(lines, 1)]
                text = itertools.chain(first, lines)
                yield from csv.reader(text, delimiter=self.field_delim, quoting=quoting)
            except (UnicodeError, csv.Error, gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise ValueError(
                    f"cannot read '{path}' as CSV: {error}; check `compression_type` and `encoding`"
                ) from None

    def header(self, paths: Sequence[str]) -> list[str]:
        """The names in the first row, on which all the files must agree."""
        headers = [next(self.rows(path), None) for path in paths]
        for path, names in zip(paths, headers, strict=True):
            if names is None:
                raise ValueError(f"'{path}' is empty, and so has no header")
            if names != headers[0]:
                raise ValueError(f"'{path}' has the columns {names}, but '{paths[0]}' {headers[0]}")
        return headers[0] or []

    def sample(
        self, paths: Sequence[str], has_header: bool, width: int, limit: int | None
    ) -> list[list[str]]:
        """The first `limit` rows."""

        def checked() -> Iterator[list[str]]:
            for path in paths:
                for number, row in itertools.islice(
                    enumerate(self.rows(path), 1), has_header, None
                ):
                    if len(row) != width:
                        raise ValueError(
                            f"row {number} of '{path}' has {len(row)} fields, not {width}"
                        )
                    yield row

        return list(itertools.islice(checked(), limit))


def _holds(dtype: dtypes.DType, field: str) -> bool:
    if dtype.is_integer:
        return bool(_INTEGER.fullmatch(field)) and dtype.min <= int(field) <= dtype.max
    try:
        number = float(field)
    except ValueError:
        return False
    # Python reads more than the parser does: "1_000", and the digits of other scripts.
    is_plain = field.isascii() and "_" not in field
    return is_plain and math.isfinite(number) and abs(number) <= float(dtype.max)


def inferred_default(fields: Sequence[str]) -> Any:
    """Zero of the narrowest type that holds all of `fields`, or else the empty string."""
    for dtype in (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64) if fields else ():
        if all(_holds(dtype, field) for field in fields):
            return np.zeros(1, dtype.as_numpy_dtype)
    return [b""]
