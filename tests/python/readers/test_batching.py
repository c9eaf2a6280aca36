"""Input producers, and tf.train.batch and its kin."""

import numpy as np
import pytest

import shoal.v1 as tf


def drained(tf, source):
    """All that the tensors of `source` give, where `n` counts from 0 to 6."""

    def counter(limit=7):
        return tf.train.range_input_producer(limit, 1, shuffle=False, name="counter").dequeue()

    n = counter()
    ragged = tf.range(n % 3 + 1)
    sparse = tf.SparseTensor(tf.cast(ragged, tf.int64)[:, None], ragged + n, [4])
    many = tf.SparseTensor([[0, 1], [1, 0], [1, 2]], [n, n + 1, n + 2], [2, 3])
    names = {"tf": tf, "train": tf.train, "counter": counter, "ragged": ragged}
    fetches = eval(source, names | {"n": n, "sparse": sparse, "many": many})
    seen = []
    with tf.train.MonitoredSession() as session:
        for _ in range(100):
            seen.append(session.run(fetches))
    dense = [x for x in tf.nest.flatten(fetches) if isinstance(x, tf.Tensor)]
    summaries = [x.op.name for x in tf.get_collection(tf.GraphKeys.SUMMARIES)]
    variables = [x.name for x in tf.local_variables()]
    return seen, [str(x.shape.as_list()) for x in dense], summaries, variables


@pytest.mark.parametrize(
    "source",
    [
        "train.string_input_producer(['a', 'b'], 2, shuffle=False).dequeue()",
        "train.input_producer([[1, 2], [3, 4]], num_epochs=2, shuffle=False).dequeue()",
        "train.slice_input_producer([[1, 2], ['a', 'b']], 2, shuffle=False, capacity=1)",
        "train.limit_epochs(tf.constant(5), 3)",
        "train.batch([n], 2)",
        "train.batch((n, 'same'), 2, allow_smaller_final_batch=True, name='named')",
        "train.batch({'b': n, 'a': [n, n]}, 3, capacity=2)",
        "train.batch([[n, -n], [[1.0], [2.0]]], 3, enqueue_many=True)",
        "train.batch([ragged, tf.as_string(ragged)], 2, dynamic_pad=True)",
        "train.batch([tf.placeholder_with_default(n, None)], 2, shapes=[()])",
        "train.batch([n, sparse], 2, allow_smaller_final_batch=True)",
        "train.batch({'x': many}, 3, enqueue_many=True)",
        "train.batch([ragged, sparse], 3, dynamic_pad=True)",
        "train.batch_join([{'x': n, 'y': sparse}], 2)",
        "train.maybe_batch([n, sparse], n % 3 > 0, 2)",
        "train.maybe_batch([[n, -n], many], [n > 2, True], 2, enqueue_many=True)",
        "train.maybe_batch_join([[[n, -n]]], n > 2, 2, enqueue_many=True)",
    ],
)
def test_in_order(stock, source):
    stock.check(drained, source)


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("train.shuffle_batch([n], 2, 9, 3, 3, allow_smaller_final_batch=True)", [*range(7)]),
        ("train.shuffle_batch_join([[n], [counter(3) + 7]], 2, 20, 10, seed=1)", [*range(10)]),
        ("train.maybe_shuffle_batch([n], 2, 9, 8, n > 0, seed=1)", [*range(1, 7)]),
        ("train.maybe_shuffle_batch_join([[n]], 2, 9, 8, n > 0, seed=1)", [*range(1, 7)]),
        ("[train.range_input_producer(20, 2, seed=1).dequeue()]", [*range(20)] * 2),
    ],
)
def test_shuffled(stock, source, wanted):
    seen, *graph = drained(tf, source)
    values = np.concatenate(seen).tolist()
    assert sorted(values) == sorted(wanted)
    assert "seed" not in source or values != wanted
    assert graph == stock.run(drained, source)[1:]


@pytest.mark.parametrize(
    "source",
    [
        "train.string_input_producer([])",
        "train.string_input_producer(tf.constant([], tf.string)).dequeue()",
        "train.limit_epochs(1, 0)",
        "train.slice_input_producer([])",
        "train.input_producer(tf.placeholder(tf.int32, [None, None]))",
        "train.batch([], 1)",
        "train.batch([ragged], 1)",
        "train.batch([n], 1, enqueue_many=True)",
        "train.batch([tf.placeholder(tf.int32)], 1, dynamic_pad=True)",
        "train.maybe_batch([n], [True], 1)",
        "train.shuffle_batch([n], 1, 2, 2)",
        "train.batch_join([{'a': n}, {'b': n}], 1)",
        "train.batch_join([[1], [1.0]], 1)",
    ],
)
def test_mistakes(stock, source):
    stock.check_fails(drained, source)


def from_files(tf, pattern):
    names = tf.train.string_input_producer(tf.train.match_filenames_once(pattern), 2, False)
    _, line = tf.TextLineReader(1).read(names)
    label, words = tf.decode_csv(line, [[0], [""]])
    pieces = tf.string_split([words], "|").values
    ids = tf.string_to_hash_bucket_fast(pieces, 100)
    batch, seen = tf.train.batch([label, ids], 4, dynamic_pad=True), []
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        with coordinator.stop_on_exception():
            for _ in range(100):
                seen.append(session.run(batch))
        coordinator.join(threads)
    return seen


def test_a_whole_pipeline(stock, tmp_path):
    (tmp_path / "a.csv").write_text("label,words\n1,x|y\n0,z\n")
    (tmp_path / "b.csv").write_text("label,words\n1,x|y|z\n")
    assert len(stock.check(from_files, str(tmp_path / "*.csv"))) == 1


def on_a_server(tf, target, path):
    """TensorFlow's own batching keeps sparse tensors in a map."""
    _, line = tf.TextLineReader().read(tf.train.string_input_producer([path], 1))
    batch = tf.train.batch([tf.sparse.reshape(tf.string_split([line]), [-1])], 2)
    with tf.train.MonitoredTrainingSession(target) as session:
        return session.run(batch)


def test_tensorflows_graph_on_a_shoal_server(stock_2_15, tmp_path):
    (tmp_path / "lines").write_text("a b\nc\n")
    server = tf.train.Server.create_local_server()
    _, words, shape = stock_2_15.run(on_a_server, server.target, str(tmp_path / "lines"))
    server.stop()
    assert (words.tolist(), shape.tolist()) == ([b"a", b"b", b"c"], [2, 2])
