"""A map that works on many elements at once gives what its function gives for each alone."""

import contextlib
import random

import numpy as np
import pytest

import shoal.v1 as tf

Dataset = tf.data.Dataset


def plain(value):
    if isinstance(value, tf.SparseTensorValue):
        return [plain(part) for part in value]
    if isinstance(value, (list, tuple)):
        return [plain(member) for member in value]
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items()}
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return array.shape, str(array.dtype), repr(array.tolist())


def outcome(session, fetches, feeds=None):
    try:
        return plain(session.run(fetches, feeds))
    except tf.errors.InvalidArgumentError:
        return "invalid"


def check_map(function, rows):
    """Returns how many of the rows did not fail."""
    argument = tf.placeholder(tf.as_dtype(rows.dtype), rows.shape[1:])
    alone = function(argument)
    mapped = Dataset.from_tensor_slices(rows).map(function)
    element = tf.data.make_one_shot_iterator(mapped).get_next()
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        wanted = [outcome(session, alone, {argument: row}) for row in rows]
        assert [outcome(session, element) for _ in rows] == wanted
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(element)
    return sum(each != "invalid" for each in wanted)


def an_axis(draw, x, more=0):
    rank = x.shape.ndims + more
    return draw.randrange(-rank, rank)


# Each takes and gives an int64 tensor of known rank, and may raise while it builds.
STEPS = [
    lambda draw, x: x * 3 - np.arange(draw.choice([1, 3])),
    lambda draw, x: x + np.arange(2).reshape([2] + [1] * draw.randrange(4)),
    lambda draw, x: x - tf.reduce_sum(x),
    lambda draw, x: 1000 // (x % 97),
    lambda draw, x: tf.where(x % 2 > 0, x, -x),
    lambda draw, x: tf.where(tf.reduce_sum(x) % 2 > 0, x, tf.zeros_like(x)),
    lambda draw, x: tf.where_v2(x > 40, x, np.int64(7)),
    lambda draw, x: tf.clip_by_value(x, 10, 60),
    lambda draw, x: tf.add_n([x, x, tf.ones_like(x)]),
    lambda draw, x: tf.cast(tf.cast(x, tf.float32) / 3, tf.int64),
    lambda draw, x: tf.stack([x, x + 1], an_axis(draw, x, 1)),
    lambda draw, x: tf.unstack(x, axis=an_axis(draw, x))[-1],
    lambda draw, x: tf.concat([x, 2 * x], an_axis(draw, x)),
    lambda draw, x: tf.split(x, [1, -1], an_axis(draw, x))[draw.randrange(2)],
    lambda draw, x: tf.split(x, 2, an_axis(draw, x))[1],
    lambda draw, x: tf.expand_dims(x, an_axis(draw, x, 1)),
    lambda draw, x: tf.reshape(x, draw.choice([[-1], [-1, 1], [2, -1]])),
    lambda draw, x: tf.reduce_max(x, an_axis(draw, x), keepdims=draw.random() < 0.5),
    lambda draw, x: tf.argmax(x, an_axis(draw, x)),
    lambda draw, x: x[draw.choice([0, -1, slice(1, None), slice(None, None, -1), None])],
    lambda draw, x: x[..., :2],
    lambda draw, x: x[: tf.reduce_sum(x) % 3],
    lambda draw, x: tf.slice(x, [0] * x.shape.ndims, [1] + [-1] * (x.shape.ndims - 1)),
    lambda draw, x: tf.gather(x, [0, 0], axis=an_axis(draw, x)),
    lambda draw, x: tf.gather(np.arange(20).reshape(10, 2), x % 10),
    lambda draw, x: tf.one_hot(x % 3, 2, dtype=tf.int64, axis=draw.choice([-1, 0])),
    lambda draw, x: tf.boolean_mask(tf.reshape(x, [-1]), tf.reshape(x, [-1]) % 3 > 0),
    lambda draw, x: x + tf.size(x, out_type=tf.int64),
    lambda draw, x: tf.fill(tf.shape(x), tf.reduce_sum(x)),
    lambda draw, x: tf.cond(tf.reduce_sum(x) > draw.choice([-(10**9), 150]), lambda: x, lambda: -x),
    lambda draw, x: tf.strings.to_number(tf.as_string(x) + "1", tf.int64),
    lambda draw, x: tf.strings.to_hash_bucket_fast(tf.strings.join([tf.as_string(x), "a"]), 50),
    lambda draw, x: tf.cast(tf.strings.length(tf.as_string(x)), tf.int64),
]


@pytest.mark.parametrize("seed", range(120))
def test_random_functions(seed):
    def function(x):
        draw, results = random.Random(seed), []
        while len(results) < 5:
            with contextlib.suppress(ValueError, IndexError, TypeError):
                x = draw.choice(STEPS)(draw, x)
                results.append(x)
        return results[1], results[-1]

    shape = [[], [3], [2, 3], [4, 1, 3]][seed % 4]
    check_map(function, np.random.RandomState(seed).randint(1, 97, [24, *shape]))


def libsvm(line):
    columns = tf.string_split([line], " ")
    pairs = tf.string_split(columns.values[1:], ":")
    ids, values = tf.split(tf.reshape(pairs.values, pairs.dense_shape), 2, axis=1)
    label = tf.string_to_number(columns.values[0])
    return label, tf.string_to_number(ids, tf.int32), tf.string_to_number(values), pairs


@pytest.mark.parametrize("widths", [[3], [1, 4, 2]])
@pytest.mark.parametrize("spoiled", [False, True])
def test_lines_that_are_split_twice(widths, spoiled):
    lines = [
        " ".join([str(i % 2)] + [f"{i + j}:{j}.5" for j in range(widths[i % len(widths)])])
        for i in range(40)
    ]
    if spoiled:
        lines[20] = "1 7:x"
    assert check_map(libsvm, np.array([line.encode() for line in lines], object)) == 40 - spoiled


def test_csv_lines_with_a_list_in_a_field():
    def parse(line):
        label, tags = tf.io.decode_csv(line, [[0], [""]])
        words = tf.strings.split([tags], "|")
        hashed = tf.strings.to_hash_bucket_fast(words.values, 100)
        return {"label": label, "tags": tf.SparseTensor(words.indices, hashed, words.dense_shape)}

    lines = [b"%d,%s" % (i, b"|".join([b"t%d" % i] * (i % 4))) for i in range(40)]
    lines[30] = b"1,2,3"
    assert check_map(parse, np.array(lines, object)) == 39


def examples(count):
    for i in range(count):
        message = tf.train.Example()
        features = message.features.feature
        features["id"].int64_list.value.append(i)
        features["tags"].bytes_list.value.extend([b"a tag that is long, %d" % i] * (i % 3))
        if i % 5:
            features["box"].float_list.value.extend([i, 0.5])
        yield message.SerializeToString()


SPEC = {
    "id": tf.io.FixedLenFeature([], tf.int64),
    "box": tf.io.FixedLenFeature([2], tf.float32, [9, 9]),
    "tags": tf.io.VarLenFeature(tf.string),
}


@pytest.mark.parametrize("padded", [False, True])
def test_examples(padded):
    spec = dict(SPEC)
    if padded:
        spec["tags"] = tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True)
    records = np.array([*examples(40), b"\n\x7fnot a proto", *examples(5)], object)
    assert check_map(lambda record: tf.io.parse_single_example(record, spec), records) == 45


@pytest.mark.parametrize(
    "between",
    [
        lambda rows: rows,
        lambda rows: rows.prefetch(3).cache(),
        lambda rows: rows.map(lambda row: row).filter(lambda row: row["id"] >= 0),
        lambda rows: rows.batch(7).unbatch(),
        lambda rows: Dataset.range(2).interleave(lambda i: rows.shard(2, i), 2),
    ],
)
def test_parsing_and_then_batching_equals_the_reverse(between):
    records = Dataset.from_tensor_slices(list(examples(100)))
    late = records.batch(32).map(lambda batch: tf.io.parse_example(batch, SPEC))
    early = between(records.map(lambda record: tf.io.parse_single_example(record, SPEC))).batch(32)
    elements = [tf.data.make_one_shot_iterator(rows).get_next() for rows in (early, late)]
    with tf.Session() as session:
        for _ in range(4):
            got, wanted = session.run(elements)
            assert plain(got) == plain(wanted)


def test_a_long_shuffle_keeps_each_row_whole():
    def spell(n):
        return n, tf.as_string(n) + " is long enough to lie outside", tf.range(n % 4)

    rows = Dataset.range(6000).map(spell).shuffle(1000, seed=1).padded_batch(50, ([], [], [3]))
    element = tf.data.make_one_shot_iterator(rows).get_next()
    with tf.Session() as session:
        numbers, texts, ranges = map(
            np.concatenate, zip(*(session.run(element) for _ in range(120)), strict=True)
        )
    assert sorted(numbers) == list(range(6000)) != list(numbers)
    assert texts.tolist() == [b"%d is long enough to lie outside" % n for n in numbers]
    assert (ranges == np.arange(3) * (np.arange(3) < numbers[:, None] % 4)).all()
