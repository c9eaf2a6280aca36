"""Look-up tables give TensorFlow's values and errors."""

import threading

import numpy as np
import pytest

import shoal.v1 as tf
from shoal.v1.contrib import lookup
from support.texts import random_strings, strings


def static_tables(tf, keys, values, asked):
    default = values[0] if len(values) else 0
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)
    sparse = tf.SparseTensor([[0], [2]], asked[0, :2], [3])
    found = table.lookup(tf.constant(asked))
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        session.run(table.initializer)
        exported = sorted(zip(*session.run(table.export()), strict=True))
        return session.run([found, table[sparse], table.size()]), exported, found.shape.as_list()


def random_column(random, dtype, shape):
    if dtype == "string":
        return random_strings(random, shape, b"ab\xff", 20)
    return (random.integers(-50, 50, shape) * (2**40 if dtype == "int64" else 1)).astype(dtype)


@pytest.mark.parametrize(
    "types",
    [
        "string int64",
        "string string",
        "string float32",
        "string bool",
        "int64 string",
        "int32 float64",
    ],
)
def test_static_tables(stock, types):
    random, (key_dtype, value_dtype) = np.random.default_rng(0), types.split()
    asked = random_column(random, key_dtype, [3, 4000])
    keys = np.unique(asked[0, :60])
    stock.check(static_tables, keys, random_column(random, value_dtype, keys.shape), asked)


def vocabularies(tf, words, asked):
    import importlib

    name = "tensorflow.python.ops.lookup_ops"
    ops = importlib.import_module(
        name if "shoal" not in tf.__name__ else "shoal._v1.lookup.vocabularies"
    )
    asked = tf.constant(asked)
    options = {"vocabulary_list": words, "dtype": asked.dtype}
    hashers = [ops.FastHashSpec, ops.HasherSpec("legacy", None), ops.StrongHashSpec([3, 5])]
    tables = [
        ops.index_table_from_tensor(num_oov_buckets=7, hasher_spec=x, **options) for x in hashers
    ]
    tables.append(ops.IdTableWithHashBuckets(None, 1000, key_dtype=asked.dtype))
    if asked.dtype != tf.int32:
        tables.append(ops.index_table_from_tensor(default_value=-7, **options))
        source = tf.lookup.KeyValueTensorInitializer(words, np.arange(len(words)))
        tables.append(tf.lookup.StaticVocabularyTable(source, 9))
    results = [[table.lookup(asked), table.size()] for table in tables]
    if asked.dtype == tf.string:
        results.append(ops.index_to_string_table_from_tensor(words).lookup(results[0][0]))
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        return session.run(results), [table.name for table in tables]


@pytest.mark.parametrize("dtype", ["string", "int64", "int32"])
def test_vocabularies(stock, dtype):
    asked = random_column(np.random.default_rng(1), dtype, [2, 20])
    stock.check(vocabularies, np.unique(asked[0]), asked)


def test_contribs_spellings():
    shared = lookup.HashTable(lookup.KeyValueTensorInitializer(["a"], [5]), 0, "shared")
    assert shared.resource_handle.op.get_attr("shared_name") == b"shared"
    ids = lookup.string_to_index(tf.constant(["b", "c"]), mapping=["a", "b"])
    hashed = lookup.string_to_index_table_from_tensor(["a"], 1).lookup(["b", "a"])
    results = [shared.lookup("a"), ids, hashed, lookup.index_to_string(ids, ["x", "y"], "?")]
    with tf.Session() as session:
        session.run(tf.initialize_all_tables())
        values = [value.tolist() for value in session.run(results)]
    assert values == [5, [1, -1], [1, 0], [b"y", b"?"]]


def misuse(tf, source):
    raw, lookup, i64 = tf.raw_ops, tf.lookup, tf.int64
    names = {
        "tf": tf,
        "raw": raw,
        "lookup": lookup,
        "ints": lambda x: tf.placeholder_with_default(tf.constant(x, i64), None),
        "handle": raw.HashTableV2(key_dtype=i64, value_dtype=i64),
        "static": lambda *entries: lookup.StaticHashTable(
            lookup.KeyValueTensorInitializer(*entries), 0
        ),
        "mutable": lookup.experimental.MutableHashTable(i64, i64, [0, 0]),
        "dense": lambda *marks: lookup.experimental.DenseHashTable(i64, i64, 0, *marks),
    }
    tf.Session().run(eval(source, names))


@pytest.mark.parametrize(
    "source",
    [
        "static(['a'], [1]).lookup(tf.constant('a'))",
        "static(['a'], [1]).lookup(tf.constant(1))",
        "static(['a', 'a'], [1, 2]).initializer",
        "static(['a'], ['b'])",
        "lookup.StaticVocabularyTable(None, 0)",
        "lookup.StaticVocabularyTable(lookup.KeyValueTensorInitializer(['a'], [1]), 1)",
        "lookup.TextFileInitializer('f', tf.string, -1, tf.int64, -1)",
        "lookup.TextFileInitializer('f', tf.string, -3, tf.int64, -1)",
        "lookup.TextFileInitializer('f', tf.string, -2, tf.int64, -1, vocab_size=0)",
        "raw.LookupTableInsertV2(table_handle=handle, keys=ints([1]), values=ints([1]))",
        "raw.LookupTableImportV2(table_handle=handle, keys=ints([1]), values=ints([1, 2]))",
        "raw.InitializeTableV2(table_handle=handle, keys=[1], values=[1])",
        "mutable.insert(ints([1]), ints([1, 2]))",
        "mutable.remove(tf.constant([1]))",
        "dense(-1, -2).lookup(ints([-1]))",
        "dense(-1, -2).insert(ints([-2]), ints([1]))",
        "dense([0, 0], [1, 1]).lookup(ints([[1, 2, 3]]))",
        "dense(-1, -1).size()",
        "dense(-1, -2, 6).size()",
    ],
)
def test_misuse(stock, source):
    stock.check_fails(misuse, source)


def test_a_fixed_table_is_filled_once():
    handle = tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
    keys = tf.placeholder(tf.int64)
    fill = tf.raw_ops.InitializeTableV2(table_handle=handle, keys=keys, values=keys)
    size = tf.raw_ops.LookupTableSizeV2(table_handle=handle)
    with tf.Session() as session:
        assert session.run(size) == 0
        session.run(fill, {keys: [1, 2, 2]})
        with pytest.raises(tf.errors.FailedPreconditionError, match="already initialized"):
            session.run(fill, {keys: [1, 2, 3]})
        assert session.run(size) == 2
        with pytest.raises(tf.errors.InvalidArgumentError, match="not one from string to int64"):
            types = {"Tkeys": tf.string, "Tvalues": tf.int64}
            session.run(tf.raw_ops.LookupTableExportV2(table_handle=handle, **types))


def changes(tf, is_dense, default, marks, steps):
    kinds, types = tf.lookup.experimental, [tf.constant(x).dtype for x in (marks[0], default)]
    table = (
        kinds.DenseHashTable(*types, default, *marks, 8)
        if is_dense
        else kinds.MutableHashTable(*types, default)
    )
    keys, values = map(tf.placeholder, types)
    insert, remove, found = table.insert(keys, values), table.remove(keys), table.lookup(keys)
    seen = []
    with tf.Session() as session:
        for added, new_values, removed, asked in steps:
            session.run(insert, {keys: added, values: new_values})
            session.run(remove, {keys: removed})
            seen.append(session.run([found, table.size()], {keys: asked}))
        if not is_dense:
            seen.append(
                sorted(zip(*(x.tolist() for x in session.run(table.export())), strict=True))
            )
    return seen


@pytest.mark.parametrize(
    ("op", "key_dtype", "key_shape", "value_dtype", "value_shape"),
    [
        ("MutableHashTableV2", "string", [], "int64", []),
        ("MutableHashTableV2", "int64", [], "string", []),
        ("MutableHashTableOfTensorsV2", "int64", [], "float32", [3]),
        ("MutableHashTableOfTensorsV2", "int64", [], "string", [2]),
        ("MutableDenseHashTableV2", "int32", [], "float64", [2]),
        ("MutableDenseHashTableV2", "int64", [2], "int64", []),
        ("MutableDenseHashTableV2", "string", [2], "float32", [2]),
    ],
)
def test_random_changes(stock, op, key_dtype, key_shape, value_dtype, value_shape):
    random = np.random.default_rng(2)
    pool = random_column(random, key_dtype, [60, *key_shape])
    words = strings([b"?", b"!"]) if key_dtype == "string" else np.array([777, 778], key_dtype)
    marks = [np.full(key_shape, word, words.dtype) for word in words]

    def keys(count):
        return random.choice(pool, count)

    steps = [
        (keys(n), random_column(random, value_dtype, [n, *value_shape]), keys(40 - n), keys(30))
        for n in random.integers(1, 40, 25)
    ]
    default = random_column(random, value_dtype, value_shape)
    if "Dense" not in op:
        stock.check(changes, False, default, marks, steps)
        return
    # TensorFlow's dense table can come to hold a key twice after a removal, so it is no oracle.
    held = {}
    for step, (found, size) in zip(steps, changes(tf, True, default, marks, steps), strict=True):
        added, new_values, removed, asked = step
        held.update(zip(map(repr, added), new_values, strict=True))
        for key in removed:
            held.pop(repr(key), None)
        np.testing.assert_array_equal(found, [held.get(repr(key), default) for key in asked])
        assert size == len(held)


def defaults_for_each_key(tf):
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [0.0, 0.0])
    found = table.lookup(np.int64([1, 2, 3]), np.float32([[1, 2], [3, 4], [5, 6]]))
    with tf.Session() as session:
        before = session.run(found)
        session.run(table.insert(np.int64([2]), [[7.0, 8.0]]))
        return before, session.run(found)


def test_each_key_may_have_its_own_default(stock):
    stock.check(defaults_for_each_key)


def test_a_find_never_sees_half_an_insert():
    table = lookup.MutableHashTable(tf.int64, tf.int64, [0] * 4)
    value = tf.placeholder(tf.int64, [])
    keys = tf.range(5000, dtype=tf.int64)
    insert, remove = table.insert(keys, tf.fill([5000, 4], value)), table.remove(keys)
    found, seen = table.lookup(keys), []
    with tf.Session() as session:

        def change(first):
            for n in range(first, first + 20):
                session.run(insert if n % 5 else remove, {value: n})

        writers = [threading.Thread(target=change, args=[first]) for first in (1, 101)]
        for writer in writers:
            writer.start()
        seen += [len(np.unique(session.run(found))) for _ in range(40)]
        for writer in writers:
            writer.join()
    assert seen == [1] * 40


def placement(tf):
    kinds = tf.lookup.experimental
    with tf.device(tf.train.replica_device_setter(ps_tasks=2)):
        tables = [
            kinds.MutableHashTable(tf.int64, tf.int64, 0),
            tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), 0),
            kinds.MutableHashTable(tf.int64, tf.int64, [0, 0]),
            kinds.DenseHashTable(tf.int64, tf.int64, 0, -1, -2),
        ]
    return [(table.name, table.resource_handle.device) for table in tables]


def test_only_mutable_tables_go_to_a_ps(stock):
    stock.check(placement)


def test_a_table_made_in_a_loop_is_lifted_out_of_it():
    def body(i, total):
        table = lookup.index_table_from_tensor(np.int64([7, 2, 1]), dtype=tf.int64)
        return i + 1, total + table.lookup(i)

    zero = tf.constant(0, tf.int64)
    _, total = tf.while_loop(lambda i, _: i < 3, body, [zero, zero])
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        assert session.run(total) == -1 + 2 + 1


def tables_in_a_dataset(tf):
    source = tf.lookup.KeyValueTensorInitializer(["a", "b"], np.int64([0, 1]))
    outside = tf.lookup.StaticVocabularyTable(source, 3)

    def ids(line):
        inside = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["c"], [7]), -1)
        words = tf.string_split([line]).values
        return outside.lookup(words), inside.lookup(words)

    lines = tf.data.Dataset.from_tensor_slices(["a c", "b", "c d a"])
    iterator = tf.data.make_initializable_iterator(lines.map(ids).padded_batch(3, ([3], [3])))
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        session.run(iterator.initializer)
        return session.run(iterator.get_next())


def test_a_datasets_function_may_use_and_make_tables(stock):
    stock.check(tables_in_a_dataset)
