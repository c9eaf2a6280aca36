"""Names: given as bytes, and as the source of a shared queue's seed."""

import shoal.v1 as tf


def names_from_bytes(tf):
    with tf.container(b"box"):
        three = tf.constant(3, name=b"three")
        made = [
            three,
            tf.add(three, 1, name=b"sum"),
            tf.zeros([2], name=b"nothing"),
            tf.reduce_sum([1], name=b"total"),
            tf.cond(three > 0, lambda: 1, lambda: 2, name=b"choice"),
            tf.group(three, name=b"all"),
            tf.Variable(1.0, name=b"weight"),
            tf.get_variable(b"bias", []),
            tf.TensorArray(tf.float32, 1, name=b"array").handle,
            tf.FIFOQueue(1, tf.int32, shared_name=b"shared", name=b"queue").queue_ref,
            tf.ConditionalAccumulator(tf.float32, name=b"gradients").accumulator_ref,
        ]
    with tf.name_scope(b"scope"):
        made.append(tf.no_op())
    return [x.name for x in made]


def test_a_name_may_be_bytes(stock):
    stock.check(names_from_bytes)


def seeds_of_shared_queues(tf):
    seeds = []
    for graph_seed, own_seed in [(None, None), (5, None), (5, None), (0, None), (-7, None), (5, 3)]:
        tf.set_random_seed(graph_seed)
        queue = tf.RandomShuffleQueue(5, 0, [tf.int32], seed=own_seed, shared_name="pool")
        seeds.append([queue.queue_ref.op.get_attr(name) for name in ("seed", "seed2")])
    return seeds


def test_a_shared_shuffle_queue_has_stocks_seeds(stock):
    stock.check(seeds_of_shared_queues)


def test_different_graphs_with_one_seed_share_a_shuffle_queue():
    server = tf.train.Server.create_local_server()
    for size in (1, 2):
        with tf.Graph().as_default(), tf.Session(server.target) as session:
            tf.set_random_seed(5)
            tf.group([tf.no_op() for _ in range(size)])
            queue = tf.RandomShuffleQueue(5, 0, [tf.int32], shared_name="pool")
            session.run(queue.enqueue([1]))
            assert session.run(queue.size()) == size
    server.stop()
