"""String tensors of every size cross each link unchanged, and own what they hold."""

import numpy as np
import pytest

import shoal.v1 as tf

PS = "/job:ps/task:0"


def texts(count, longest):
    random = np.random.default_rng(count)
    return np.array([random.bytes(size) for size in random.integers(0, longest + 1, count)], object)


def test_strings_come_back_as_they_went(pair):
    _, _, session = pair
    fed = tf.placeholder(tf.string, [None])
    with tf.device(PS):
        fetches = [tf.identity(fed), fed[1:], fed[::-1], fed + b"!"]
    for count, longest in [(0, 0), (3, 40), (513, 15), (20_000, 15), (20_000, 60), (4, 3_000_000)]:
        words = texts(count, longest)
        expected = [words, words[1:], words[::-1], words + np.array(b"!", object)]
        for found, wanted in zip(session.run(fetches, {fed: words}), expected, strict=True):
            assert found.tolist() == wanted.tolist()


MOVES = {
    "gather": (lambda x: tf.gather(x, [2, 2, 0], axis=1), lambda x: x[:, [2, 2, 0]]),
    "transpose": (tf.transpose, np.transpose),
    "tile": (lambda x: tf.tile(x, [2, 40]), lambda x: np.tile(x, [2, 40])),
    "concat": (lambda x: tf.concat([x, x], 1), lambda x: np.concatenate([x, x], 1)),
    "select": (
        lambda x: tf.where([True, False] * 30, x, x[::-1]),
        lambda x: np.where([[True], [False]] * 30, x, x[::-1]),
    ),
    "stitch": (lambda x: tf.dynamic_stitch([np.arange(60)[::-1]], [x]), lambda x: x[::-1]),
    "partition": (lambda x: tf.dynamic_partition(x, [0, 1] * 30, 2)[1], lambda x: x[1::2]),
    "fill": (lambda x: tf.fill([3000], x[0, 0]), lambda x: np.array([x[0, 0]] * 3000, object)),
}


@pytest.mark.parametrize("name", MOVES)
def test_moved_strings_outlive_their_source(tasks, name):
    move, oracle = MOVES[name]
    fed = tf.placeholder(tf.string, [60, 3])
    queue = tf.FIFOQueue(2, tf.string)
    enqueue = queue.enqueue(move(fed))
    session = tasks.session("")
    words = (texts(180, 50) + np.array(b"long enough to lie outside", object)).reshape(60, 3)
    session.run(enqueue, {fed: words})
    # This one takes the memory that the first feed has given back.
    session.run(enqueue, {fed: words[::-1]})
    assert session.run(queue.dequeue()).tolist() == oracle(words).tolist()
