"""The datasets that read files."""

from typing import Any

import numpy as np

from shoal import _core
from shoal._v1.data import structure
from shoal._v1.data.dataset import DENSE, Dataset
from shoal._v1.data.functions import count
from shoal._v1.data.specs import TensorSpec
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.convert import TensorLike, convert, operand
from shoal._v1.framework.graph import graph_of
from shoal._v1.storage.paths import as_paths

_BUFFER_BYTES = 256 << 10
_CSV_BUFFER_BYTES = 4 << 20


def _paths(filenames: Any) -> _core.Dataset:
    if isinstance(filenames, Dataset):
        return filenames._flat
    paths = operand(as_paths(filenames), dtypes.string)
    return _core.Dataset.files(graph_of([paths]), paths)


def _compression(compression_type: TensorLike) -> Any:
    return operand("" if compression_type is None else compression_type, dtypes.string)


def _options(compression_type: Any, buffer_size: Any, num_parallel_reads: Any) -> _core.FileOptions:
    compression, size = _compression(compression_type), count(buffer_size, _BUFFER_BYTES)
    return _core.FileOptions(compression, size, count(num_parallel_reads))


class TextLineDataset(Dataset):
    """The lines of text files. `filenames` holds paths, or is a dataset of them."""

    def __init__(
        self,
        filenames: Any,
        compression_type: TensorLike = None,
        buffer_size: TensorLike = None,
        num_parallel_reads: TensorLike = None,
        name: str | None = None,
    ) -> None:
        options = _options(compression_type, buffer_size, num_parallel_reads)
        super().__init__(_core.Dataset.text_lines(_paths(filenames), options), DENSE)


class TFRecordDataset(Dataset):
    """The records of TFRecord files. `filenames` holds paths, or is a dataset of them."""

    def __init__(
        self,
        filenames: Any,
        compression_type: TensorLike = None,
        buffer_size: TensorLike = None,
        num_parallel_reads: TensorLike = None,
        name: str | None = None,
    ) -> None:
        options = _options(compression_type, buffer_size, num_parallel_reads)
        super().__init__(_core.Dataset.tf_records(_paths(filenames), options), DENSE)


class FixedLengthRecordDataset(Dataset):
    """The pieces of `record_bytes` that lie between each file's header and footer."""

    def __init__(
        self,
        filenames: Any,
        record_bytes: TensorLike,
        header_bytes: TensorLike = None,
        footer_bytes: TensorLike = None,
        buffer_size: TensorLike = None,
        compression_type: TensorLike = None,
        num_parallel_reads: TensorLike = None,
        name: str | None = None,
    ) -> None:
        record, header, footer = count(record_bytes), count(header_bytes, 0), count(footer_bytes, 0)
        options = _options(compression_type, buffer_size, num_parallel_reads)
        flat = _core.Dataset.fixed_length_records(
            _paths(filenames), record, header, footer, options
        )
        super().__init__(flat, DENSE)


def _columns(indices: TensorLike) -> Any:
    return np.zeros(0, np.int64) if indices is None else count(indices)


class CsvDataset(Dataset):
    """The rows of CSV files, as tuples. A type in place of a default makes its column required."""

    def __init__(
        self,
        filenames: TensorLike,
        record_defaults: Any,
        compression_type: TensorLike = None,
        buffer_size: TensorLike = None,
        header: TensorLike = False,
        field_delim: TensorLike = ",",
        use_quote_delim: TensorLike = True,
        na_value: TensorLike = "",
        select_cols: TensorLike = None,
        exclude_cols: TensorLike = None,
    ) -> None:
        defaults = [
            convert([], default) if isinstance(default, dtypes.DType) else convert(default)
            for default in record_defaults
        ]
        spec = tuple(TensorSpec([], default.dtype) for default in defaults)
        # TensorFlow 1.15 has only the op that excludes nothing.
        excluded = [] if exclude_cols is None else [count(exclude_cols)]
        handle = apply(
            "CSVDatasetV2" if excluded else "CSVDataset",
            as_paths(filenames),
            _compression(compression_type),
            count(buffer_size, _CSV_BUFFER_BYTES),
            header,
            field_delim,
            use_quote_delim,
            na_value,
            _columns(select_cols),
            defaults,
            *excluded,
            output_shapes=[[]] * len(spec),
        )
        super().__init__(_core.Dataset(handle, structure.flat_spec(spec)), spec)
