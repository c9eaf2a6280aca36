"""Tables that are filled once, and tables that steps change."""

import uuid
from typing import Any

from shoal._v1.framework.apply import apply, apply_op
from shoal._v1.framework.context import add_to_collection, init_scope
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.lookup.initializers import TableInitializerBase
from shoal._v1.lookup.interface import HeldTable, Keys, map_keys, refuse_anonymous


class StaticHashTable(HeldTable):
    """A table of scalars, which tf.tables_initializer fills on the task that looks keys up."""

    _given_shared_name: str | None = None

    def __init__(
        self,
        initializer: TableInitializerBase,
        default_value: TensorLike,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        refuse_anonymous(experimental_is_anonymous)
        super().__init__(initializer.key_dtype, initializer.value_dtype)
        shared_name = self._given_shared_name or initializer._shared_name
        with init_scope():
            self.default_value = convert_to_tensor(default_value, self.value_dtype)
            self.default_value.shape.assert_has_rank(0)
            self.resource_handle = apply(
                "HashTableV2",
                shared_name=shared_name or f"hash_table_{uuid.uuid4()}",
                key_dtype=self.key_dtype,
                value_dtype=self.value_dtype,
                name=name or "hash_table",
            )
            self.initializer = self.init = initializer.initialize(self)

    def lookup(self, keys: Keys, name: str | None = None) -> Any:
        def find(values: Tensor) -> Tensor:
            found = self._find(values, self.default_value)
            found.set_shape(values.shape)
            return found

        with self._scope(name, "Lookup"):
            return map_keys(keys, self.key_dtype, find)


class _ChangingTable(HeldTable):
    """With `checkpoint`, a Saver saves it as NAME-keys and NAME-values, and sessions share it."""

    def _create(
        self, op: str, inputs: list[Tensor], name: str | None, checkpoint: bool, **attrs: Any
    ) -> None:
        types = {"key_dtype": self.key_dtype, "value_dtype": self.value_dtype}
        self.resource_handle = apply(
            op, *inputs, use_node_name_sharing=bool(checkpoint), name=name, **types, **attrs
        )
        if checkpoint:
            add_to_collection(GraphKeys.SAVEABLE_OBJECTS, self)

    def _keys(self, keys: TensorLike) -> Tensor:
        checked: Tensor = map_keys(keys, self.key_dtype, lambda values: values)
        return checked

    def insert(self, keys: TensorLike, values: TensorLike, name: str | None = None) -> Operation:
        with self._scope(name, "lookup_table_insert"):
            entries = self._keys(keys), convert_to_tensor(values, self.value_dtype, "values")
            return apply_op("LookupTableInsertV2", self.resource_handle, *entries)

    def remove(self, keys: TensorLike, name: str | None = None) -> Operation:
        """Keys that the table lacks are passed over."""
        with self._scope(name, "lookup_table_remove"):
            return apply_op("LookupTableRemoveV2", self.resource_handle, self._keys(keys))


class MutableHashTable(_ChangingTable):
    """Its values have the shape of `default_value`."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: TensorLike,
        name: str | None = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        refuse_anonymous(experimental_is_anonymous)
        super().__init__(key_dtype, value_dtype)
        with init_scope():
            self._default_value = convert_to_tensor(default_value, self.value_dtype)
            shape = self._default_value.shape
            if shape.rank == 0:
                self._create("MutableHashTableV2", [], name, checkpoint)
            else:
                self._create("MutableHashTableOfTensorsV2", [], name, checkpoint, value_shape=shape)

    def lookup(  # type: ignore[override]
        self, keys: Keys, dynamic_default_values: TensorLike = None, name: str | None = None
    ) -> Any:
        """`dynamic_default_values` is one value for all the missing keys, or one for each key."""
        default = self._default_value if dynamic_default_values is None else dynamic_default_values
        with self._scope(name, "lookup_table_find"):
            return map_keys(keys, self.key_dtype, lambda values: self._find(values, default))


class DenseHashTable(_ChangingTable):
    """Its keys have the shape of `empty_key`, and may be neither that nor `deleted_key`.

    `export` gives all of its buckets, the empty ones too.
    """

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: TensorLike,
        empty_key: TensorLike,
        deleted_key: TensorLike,
        initial_num_buckets: int | None = None,
        name: str | None = "MutableDenseHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        refuse_anonymous(experimental_is_anonymous)
        super().__init__(key_dtype, value_dtype)
        with init_scope():
            self._default_value = convert_to_tensor(default_value, self.value_dtype)
            marks = [convert_to_tensor(key, self.key_dtype) for key in (empty_key, deleted_key)]
            self._create(
                "MutableDenseHashTableV2",
                marks,
                name,
                checkpoint,
                value_shape=self._default_value.shape,
                initial_num_buckets=initial_num_buckets,
            )

    def lookup(self, keys: Keys, name: str | None = None) -> Any:
        with self._scope(name, "lookup_table_find"):
            return map_keys(keys, self.key_dtype, lambda x: self._find(x, self._default_value))

    insert_or_assign = _ChangingTable.insert
    erase = _ChangingTable.remove


StaticHashTableV1 = StaticHashTable
