"""Where the contents of a static table come from."""

import os
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply_op
from shoal._v1.framework.context import add_to_collection, init_scope, name_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor, is_tensor, make_ndarray
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Operation
from shoal._v1.lookup.interface import HeldTable, LookupInterface


def check_table_dtypes(table: LookupInterface, key_dtype: Any, value_dtype: Any) -> None:
    given = dtypes.as_base_dtype(key_dtype), dtypes.as_base_dtype(value_dtype)
    if given != (table.key_dtype, table.value_dtype):
        raise TypeError(
            f"the table maps {table.key_dtype.name} to {table.value_dtype.name}, "
            f"not {given[0].name} to {given[1].name}"
        )


class TableInitializerBase:
    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self.key_dtype = dtypes.as_base_dtype(key_dtype)
        self.value_dtype = dtypes.as_base_dtype(value_dtype)

    def initialize(self, table: HeldTable) -> Operation:
        """The op that fills `table`. It joins those of tf.tables_initializer."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize")

    @property
    def _shared_name(self) -> str | None:
        """A name that stands for the contents, if there is one. Graphs share such a table."""
        return None


def _registered(initializer: Operation) -> Operation:
    initializer.graph.add_to_collection(GraphKeys.TABLE_INITIALIZERS, initializer)
    return initializer


class KeyValueTensorInitializer(TableInitializerBase):
    def __init__(
        self,
        keys: TensorLike,
        values: TensorLike,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        with init_scope():
            self._keys = convert_to_tensor(keys, key_dtype, "keys")
            self._values = convert_to_tensor(values, value_dtype, "values")
        self._name = name or "key_value_init"
        super().__init__(self._keys.dtype, self._values.dtype)

    def initialize(self, table: HeldTable) -> Operation:
        check_table_dtypes(table, self.key_dtype, self.value_dtype)
        inputs = [table.resource_handle, self._keys, self._values]
        with name_scope(self._name, values=inputs):
            return _registered(apply_op("LookupTableImportV2", *inputs))


class TextFileIndex:
    WHOLE_LINE = -2
    LINE_NUMBER = -1


def _check_column(role: str, index: int, dtype: dtypes.DType) -> None:
    if index < TextFileIndex.WHOLE_LINE:
        raise ValueError(f"the {role} index must be at least -2, not {index}")
    if index == TextFileIndex.LINE_NUMBER and dtype != dtypes.int64:
        raise ValueError(f"a {role} that is a line number is int64, not {dtype.name}")
    if index == TextFileIndex.WHOLE_LINE and not (dtype.is_integer or dtype == dtypes.string):
        raise ValueError(f"a {role} that is a whole line cannot be {dtype.name}")


class TextFileInitializer(TableInitializerBase):
    """An entry for each of the first `vocab_size` lines, by default for all.

    An index is a column, the whole line, or its number counted from `value_index_offset`.
    """

    def __init__(
        self,
        filename: TensorLike,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        if not is_tensor(filename) and not filename:
            raise ValueError("a table from a file needs a filename")
        _check_column("key", key_index, self.key_dtype)
        _check_column("value", value_index, self.value_dtype)
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"vocab_size must be above 0, not {vocab_size}")
        with init_scope():
            path = os.fspath(filename) if isinstance(filename, os.PathLike) else filename
            self._filename = convert_to_tensor(path, dtypes.string, "asset_path")
        self._name = name or "text_file_init"
        self._attrs: dict[str, Any] = {
            "vocab_size": vocab_size,
            "key_index": key_index,
            "value_index": value_index,
            "offset": value_index_offset or None,
            "delimiter": None if delimiter == "\t" else delimiter,
        }

    def initialize(self, table: HeldTable) -> Operation:
        check_table_dtypes(table, self.key_dtype, self.value_dtype)
        inputs = [table.resource_handle, self._filename]
        with name_scope(self._name, values=inputs):
            if self._filename.op.type == "Const":
                add_to_collection(GraphKeys.ASSET_FILEPATHS, self._filename)
            return _registered(apply_op("InitializeTableFromTextFileV2", *inputs, **self._attrs))

    @property
    def _shared_name(self) -> str | None:
        if self._filename.op.type != "Const":
            return None
        # Not constant_value, which would forbid a loader to feed the file's new path.
        path = make_ndarray(self._filename.op.get_attr("value")).item()
        settings = [
            f"{key}={value}" if key in ("offset", "delimiter") else str(value)
            for key, value in self._attrs.items()
            if value is not None
        ]
        return "_".join(["hash_table", path.decode(errors="backslashreplace"), *settings])


class TextFileStringTableInitializer(TextFileInitializer):
    """From ids to strings."""

    def __init__(
        self,
        filename: TensorLike,
        key_column_index: int = TextFileIndex.LINE_NUMBER,
        value_column_index: int = TextFileIndex.WHOLE_LINE,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = "text_file_string_table_init",
    ) -> None:
        columns = dtypes.int64, key_column_index, dtypes.string, value_column_index
        super().__init__(filename, *columns, vocab_size, delimiter, name)


class TextFileIdTableInitializer(TextFileInitializer):
    """From strings, or from integers, to ids."""

    def __init__(
        self,
        filename: TensorLike,
        key_column_index: int = TextFileIndex.WHOLE_LINE,
        value_column_index: int = TextFileIndex.LINE_NUMBER,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = "text_file_id_table_init",
        key_dtype: Any = dtypes.string,
    ) -> None:
        columns = key_dtype, key_column_index, dtypes.int64, value_column_index
        super().__init__(filename, *columns, vocab_size, delimiter, name)
