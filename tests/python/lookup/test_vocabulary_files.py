"""Tables from text files, and warm starts that move rows between vocabularies."""

import gzip

import numpy as np
import pytest

import shoal.v1 as tf
from shoal.v1.contrib import lookup
from support.texts import strings


@pytest.fixture
def write(tmp_path):
    def write(contents, name="words"):
        (tmp_path / name).write_bytes(contents)
        return str(tmp_path / name)

    return write


def entries(tf, path, key, value, options):
    source = tf.lookup.TextFileInitializer(path, *key, *value, **options)
    table = tf.lookup.StaticHashTable(source, "" if value[0] == "string" else 0)
    with tf.Session() as session:
        assets = session.run(tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS))
        session.run(tf.tables_initializer())
        return sorted(zip(*session.run(table.export()), strict=True)), assets


WORD, NUMBER = ("string", -2), ("int64", -1)


@pytest.mark.parametrize(
    ("text", "key", "value", "options"),
    [
        (b"a\tb\n c \r\nlast", WORD, NUMBER, {}),
        (b"a\nb\n\n", NUMBER, WORD, {"vocab_size": 2, "value_index_offset": 5}),
        (b"5\n-6\n", ("int64", -2), NUMBER, {}),
        (b"a,,1.5,x\nb,, 2\na,,1.5\n", ("string", 0), ("float32", 2), {"delimiter": ","}),
        (
            b"".join(b"a word of some length, %d\n" % n for n in range(50_000)),
            WORD,
            NUMBER,
            {"vocab_size": 300},
        ),
    ],
    ids=range(5),
)
def test_columns(stock, write, text, key, value, options):
    stock.check(entries, write(text), key, value, options)


def test_a_file_of_many_blocks(write):
    words = [b"a word of some length, %d" % n for n in range(100_000)]
    table = lookup.index_table_from_file(write(b"\n".join(words)))
    with tf.Session() as session:
        session.run(table.init)
        np.testing.assert_array_equal(session.run(table.lookup(strings(words))), range(len(words)))


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("ends", [False, True])
def test_files_as_people_save_them(write, start, newline, ends):
    path = write(start + newline.join([b"red", "grün".encode()]) + newline * ends)
    ids = lookup.index_table_from_file(path, 1).lookup(["grün", "red", "blue"])
    words = lookup.index_to_string_table_from_file(path).lookup(ids)
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        assert session.run(words).tolist() == ["grün".encode(), b"red", b"UNK"]


@pytest.mark.parametrize(
    ("text", "key", "value", "options", "cause"),
    [
        (b"a\n\nb\n", WORD, NUMBER, {}, "words, line 2: an empty line"),
        (b"", WORD, NUMBER, {}, "words is empty"),
        (b"a\nb\na\n", WORD, NUMBER, {}, "words, line 1: .* same key: 'a' is given 0 and later 2"),
        (b"a\t1\nb,2\n", ("string", 0), ("int64", 1), {}, "words, line 2: column 1 is wanted"),
        (b"word\tid\na\t1\n", ("string", 0), ("int64", 1), {}, "line 1: 'id' is not a valid int64"),
        (b"a\n", WORD, NUMBER, {"vocab_size": 2}, "vocab_size is 2, but .*words has 1"),
        (b"a::1\n", ("string", 0), ("int64", 1), {"delimiter": "::"}, "one byte"),
    ],
)
def test_a_bad_file_names_the_cause(stock, write, text, key, value, options, cause):
    stock.check_fails(entries, write(text), key, value, options)
    with pytest.raises(tf.errors.OpError, match=cause):
        entries(tf, write(text), key, value, options)


def test_files_that_are_no_text(stock, write, tmp_path):
    stock.check_fails(entries, str(tmp_path / "none"), WORD, NUMBER, {})
    for contents, cause in [(gzip.compress(b"a\n"), "GZIP"), ("a\n".encode("utf-16"), "UTF-16")]:
        with tf.Graph().as_default(), pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            entries(tf, write(contents), WORD, NUMBER, {})


def shared_names(tf, path):
    sources = [
        tf.lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1),
        tf.lookup.TextFileInitializer(path, tf.int64, -1, tf.string, 0, vocab_size=3),
    ]
    tables = [tf.lookup.StaticHashTable(x, d) for x, d in zip(sources, [0, ""], strict=True)]
    return [table.resource_handle.op.get_attr("shared_name") for table in tables]


def test_a_files_table_is_shared_by_its_path(stock_2_15):
    stock_2_15.check(shared_names, "some/words.txt")


def test_tables_of_one_file_with_two_delimiters_are_two(write):
    path = write(b"a,b c\n")
    tables = [lookup.index_table_from_file(path, key_column_index=0, delimiter=x) for x in ", "]
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        assert session.run([table.lookup("a") for table in tables]) == [0, -1]


def test_the_initializer_may_be_fed_another_path(write):
    table = lookup.index_table_from_file("moved since")
    (asset,) = tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS)
    assert table.initializer.type == "InitializeTableFromTextFileV2"
    with tf.Session() as session:
        session.run(table.initializer, {asset: write(b"a\nb")})
        assert session.run(table.lookup("b")) == 1


@pytest.fixture
def files(write):
    return {
        "new_vocab_file": write(b"c\nx\na\nb\n", "new"),
        "old_vocab_file": write(b"a\nb\nc\n", "old"),
    }


def test_vocabulary_remapping(stock, files):
    paths = {key: strings(path.encode()) for key, path in files.items()}
    stock.check_op("GenerateVocabRemapping", **paths, new_vocab_offset=1, num_new_vocab=3)
    stock.check_op(
        "GenerateVocabRemapping", **paths, new_vocab_offset=0, num_new_vocab=3, old_vocab_size=2
    )
    stock.check_op_fails("GenerateVocabRemapping", **paths, new_vocab_offset=2, num_new_vocab=3)


@pytest.fixture
def checkpoint(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        start = tf.constant(np.arange(1, 13, dtype=np.float32).reshape(4, 3))
        tf.get_variable("w", initializer=start, partitioner=tf.fixed_size_partitioner(2))
        tf.get_variable("frozen", initializer=5.0, trainable=False)
        tf.get_variable("t", initializer=6.0)
        session.run(tf.global_variables_initializer())
        return tf.train.Saver().save(session, str(tmp_path / "model"))


def test_load_and_remap_matrix(stock, checkpoint):
    def arguments(rows, columns, fresh, name=b"w", **attrs):
        return attrs | {
            "ckpt_path": strings(checkpoint.encode()),
            "old_tensor_name": strings(name),
            "row_remapping": np.int64(rows),
            "col_remapping": np.int64(columns),
            "initializing_values": -np.arange(fresh, dtype=np.float32),
            "num_rows": len(rows),
            "num_cols": len(columns) or 3,
        }

    stock.check_op("LoadAndRemapMatrix", **arguments([3, -1, 0], [], 3))
    stock.check_op(
        "LoadAndRemapMatrix", **arguments([3, 0, -1, 1], [2, -1], 5, max_rows_in_memory=2)
    )
    for bad in (arguments([-1], [], 2), arguments([0], [], 1), arguments([0], [], 0, b"none")):
        stock.check_op_fails("LoadAndRemapMatrix", **bad)
    for bad in (arguments([4], [], 0), arguments([0], [3], 0)):
        with pytest.raises(tf.errors.InvalidArgumentError, match="the saved matrix has"):
            tf.Session().run(tf.raw_ops.LoadAndRemapMatrix(**bad))


def warm_started(tf, prefix, shape, parts, chosen, vocabularies, old_names):
    partitioner = tf.fixed_size_partitioner(parts) if parts else None
    w = tf.get_variable("w", shape, initializer=tf.ones_initializer(), partitioner=partitioner)
    frozen = tf.get_variable("frozen", initializer=0.0, trainable=False)
    t = tf.get_variable("t", initializer=0.0, use_resource=True)
    infos = {name: tf.train.VocabInfo(*fields) for name, fields in vocabularies.items()}
    tf.train.warm_start(prefix, [t] if chosen == "variables" else chosen, infos, old_names)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run([tf.convert_to_tensor(w), frozen, t])


@pytest.mark.parametrize("parts", [0, 3])
@pytest.mark.parametrize("chosen", [".*", None, ["w", "frozen"]])
def test_warm_start_with_a_vocabulary(stock, checkpoint, files, parts, chosen):
    new, old = files.values()
    stock.check(warm_started, checkpoint, [6, 3], parts, chosen, {"w": (new, 4, 2, old)}, None)
    by_column = {"w": (new, 4, 1, old, -1, None, 1)}
    stock.check(warm_started, checkpoint, [4, 5], parts, chosen, by_column, None)


@pytest.mark.parametrize("chosen", [".*", "t", [".*"], [], "variables"])
def test_warm_start_chooses_variables(stock, checkpoint, chosen):
    stock.check(warm_started, checkpoint, [4, 3], 3, chosen, {}, None)


def test_warm_start_with_old_names_and_mistakes(stock, checkpoint, files):
    stock.check(warm_started, checkpoint, [4, 3], 0, ".*", {}, {"t": "frozen"})
    new, old = files.values()
    stock.check_fails(warm_started, checkpoint, [4, 3], 0, "t", {}, {"w": "w"})
    stock.check_fails(warm_started, checkpoint, [4, 3], 0, ".*", {"v": (new, 4, 0, old)}, None)
    stock.check_fails(warm_started, checkpoint, [6, 3], 0, ".*", {"w": (new, 4, 1, old)}, None)
    stock.check_fails(warm_started, checkpoint, [4, 3], 0, 5, {}, None)


def test_words_keep_their_rows_under_mod_look_ups(tmp_path, files):
    def rows_of_ids(count, shards, initializer):
        partitioner = tf.fixed_size_partitioner(shards)
        table = tf.get_variable("w", [count, 2], initializer=initializer, partitioner=partitioner)
        return tf.nn.embedding_lookup(table, tf.range(count))

    with tf.Graph().as_default(), tf.Session() as session:
        rows = rows_of_ids(3, 2, tf.random_normal_initializer(seed=1))
        session.run(tf.global_variables_initializer())
        a, b, c = session.run(rows)
        tf.train.Saver().save(session, str(tmp_path / "model"))
    rows = rows_of_ids(5, 3, tf.zeros_initializer())
    new, old = files.values()
    info = tf.train.VocabInfo(new, 4, 1, old, backup_initializer=tf.constant_initializer(9))
    tf.train.warm_start(str(tmp_path), var_name_to_vocab_info={"w": info})
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        np.testing.assert_array_equal(session.run(rows), [c, [9, 9], a, b, [9, 9]])
