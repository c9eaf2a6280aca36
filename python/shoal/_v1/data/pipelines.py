"""Whole pipelines, from files to batches of features."""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shoal._v1.data.csv_columns import CsvFormat, inferred_default
from shoal._v1.data.dataset import AUTOTUNE, Dataset
from shoal._v1.data.experimental import Transformation, parallel_interleave
from shoal._v1.data.readers import CsvDataset, TFRecordDataset
from shoal._v1.data.specs import TensorSpec
from shoal._v1.framework import dtypes
from shoal._v1.framework.tensor import Tensor
from shoal._v1.parsing.examples import parse_example
from shoal._v1.storage import gfile


def _read_all(paths: Dataset, read: Callable[..., Dataset], readers: int | None) -> Dataset:
    if readers == AUTOTUNE:
        return paths.interleave(read, num_parallel_calls=AUTOTUNE)
    return paths.apply(parallel_interleave(read, 1 if readers is None else readers))


def _batches(
    rows: Dataset, batch_size: int, num_epochs: int | None, drops_remainder: bool = False
) -> Dataset:
    """An endless input has no short batch, so its size is known."""
    rows = rows if num_epochs == 1 else rows.repeat(num_epochs)
    return rows.batch(batch_size, drops_remainder or num_epochs is None)


def _split_off(label: str | None, features: dict[str, Any]) -> Any:
    return features if label is None else (features, features.pop(label))


def _selected(columns: Sequence[str | int], names: Sequence[str]) -> list[int]:
    """The columns' positions, in order."""
    positions = []
    for column in columns:
        if column not in (range(len(names)) if isinstance(column, int) else names):
            raise ValueError(f"there is no column {column!r} to select among {list(names)}")
        positions.append(column if isinstance(column, int) else names.index(column))
    if len(set(positions)) != len(positions):
        raise ValueError(f"`select_columns` has a column twice: {columns}")
    return sorted(positions)


def make_csv_dataset(
    file_pattern: Any,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[str | int] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Dataset:
    """Batches of CSV columns by name, each with its labels if there is a `label_name`.

    Names that are not given come from the header, and types from the first rows.
    """
    paths = sorted(gfile.glob(file_pattern))
    if not paths:
        raise ValueError(f"No files match `file_pattern` {file_pattern}.")
    text = CsvFormat(field_delim, use_quote_delim, compression_type, encoding)
    if column_names is None and not header:
        raise ValueError("files without a header need `column_names`")
    names = text.header(paths) if column_names is None else list(column_names)
    if len(set(names)) != len(names):
        raise ValueError(f"two columns have one name: {names}")
    positions = None if select_columns is None else _selected(select_columns, names)
    kept = positions or range(len(names))
    if column_defaults is None:
        rows = text.sample(paths, header, len(names), num_rows_for_inference)
        columns = ([row[i] for row in rows if row[i] not in ("", na_value)] for i in kept)
        column_defaults = [inferred_default(fields) for fields in columns]
    names = [names[i] for i in kept]
    if len(column_defaults) != len(names):
        raise ValueError(f"there are {len(column_defaults)} defaults for the columns {names}")
    if label_name is not None and label_name not in names:
        raise ValueError(f"`label_name` {label_name!r} is not among the columns {names}")

    def read(path: Any) -> Dataset:
        dialect = header, field_delim, use_quote_delim, na_value
        rows = CsvDataset(path, column_defaults, compression_type, None, *dialect, positions)
        return rows.ignore_errors() if ignore_errors else rows

    def by_name(*columns: Any) -> Any:
        return _split_off(label_name, collections.OrderedDict(zip(names, columns, strict=True)))

    files = Dataset.from_tensor_slices(paths)
    files = files.shuffle(len(paths), shuffle_seed) if shuffle else files
    dataset = _read_all(files, read, num_parallel_reads)
    dataset = dataset.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else dataset
    return _batches(dataset, batch_size, num_epochs).map(by_name).prefetch(prefetch_buffer_size)


def parse_example_dataset(
    features: Mapping[str, Any], num_parallel_calls: Any = 1, deterministic: bool | None = None
) -> Transformation:
    """Parses elements that are batches of serialised Examples."""
    if features is None:
        raise ValueError("`features` is required")

    def parse(records: Tensor) -> dict[str, Any]:
        parsed = parse_example(records, features)
        for feature in parsed.values():
            feature.set_shape(records.shape.concatenate(feature.shape[1:]))
        return parsed

    def transform(dataset: Dataset) -> Dataset:
        if not TensorSpec([None], dtypes.string).is_compatible_with(dataset.element_spec):
            raise TypeError(f"expected batches of strings, not {dataset.element_spec}")
        return dataset.map(parse, num_parallel_calls, deterministic)

    return transform


def make_batched_features_dataset(
    file_pattern: Any,
    batch_size: int,
    features: Mapping[str, Any],
    reader: Callable[..., Dataset] | None = None,
    label_key: str | None = None,
    reader_args: Sequence[Any] | None = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    reader_num_threads: int | None = None,
    parser_num_threads: int | None = None,
    sloppy_ordering: bool = False,
    drop_final_batch: bool = False,
) -> Dataset:
    """Batches of parsed Examples, each with its labels if there is a `label_key`."""
    if label_key and label_key not in features:
        raise ValueError(f"`label_key` {label_key!r} is not among the features {list(features)}")
    files = Dataset.list_files(file_pattern, shuffle, shuffle_seed)
    read = reader or TFRecordDataset
    records = _read_all(files, lambda path: read(path, *(reader_args or ())), reader_num_threads)
    if isinstance(records.element_spec, tuple):  # The reader gives keys too.
        records = records.map(lambda _, record: record)
    records = records.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else records
    parse = parse_example_dataset(features, parser_num_threads or AUTOTUNE)
    batches = _batches(records, batch_size, num_epochs, drop_final_batch).apply(parse)
    if label_key:
        batches = batches.map(lambda parsed: _split_off(label_key, parsed))
    return batches.prefetch(prefetch_buffer_size)
