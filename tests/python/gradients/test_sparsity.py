"""Which gradients are IndexedSlices. Optimizers leave the other rows alone only if they are."""

import numpy as np

import shoal.v1 as tf


def kinds_of_gradients(tf):
    def branch(x):
        return tf.raw_ops.Merge(inputs=list(tf.raw_ops.Switch(data=x, pred=taken)))[0]

    taken = tf.placeholder_with_default(True, [])
    before_a_lookup = {
        "cast": lambda x: tf.cast(x, tf.float64),
        "negative": lambda x: -x,
        "plus a number": lambda x: x + 1,
        "from a matrix": lambda x: tf.ones([3, 2]) - x,
        "stretched": lambda x: x + tf.ones([2, 3, 2]),
        "remainder": lambda x: x % 4,
        "product": lambda x: x * 2,
        "bias": lambda x: tf.nn.bias_add(x, [1.0, 2.0]),
        "checked": lambda x: tf.verify_tensor_all_finite(x, "table"),
        "rows joined": lambda x: tf.concat([x, x], 0),
        "columns joined": lambda x: tf.concat([x, x], 1),
        "not split": lambda x: tf.split(x, 1)[0],
        "both branches": lambda x: tf.cond(taken, lambda: x, lambda: -x),
        "a dense branch": lambda x: tf.cond(taken, lambda: x, lambda: x * 2),
        "one branch": lambda x: tf.cond(taken, lambda: x, lambda: tf.ones([3, 2])),
        "hand-built branch": branch,
    }
    functions = {
        **{name: lambda x, f=f: tf.gather(f(x), [1, 1]) for name, f in before_a_lookup.items()},
        "negative axis": lambda x: tf.gather(x, [1], axis=-2),
        "sparse product": lambda x: tf.sparse.matmul(tf.SparseTensor([[0, 1]], [2.0], [1, 3]), x),
    }
    results = {}
    for shape in ([3, 2], [None, 2], None):
        for name, function in functions.items():
            x = tf.placeholder_with_default(np.float32([[1, 2], [3, 4], [5, 6]]), shape)
            (gradient,) = tf.gradients(function(x), x)
            is_sparse = tf.constant(isinstance(gradient, tf.IndexedSlices))
            results[f"{name} {shape}"] = is_sparse, tf.convert_to_tensor(gradient)
    with tf.Session() as session:
        return session.run(results)


def test_a_gradient_is_sparse_where_stocks_is(stock):
    stock.check(kinds_of_gradients)


def test_a_lookup_in_a_cast_table_trains_only_its_rows():
    table = tf.Variable([[1.0], [2.0], [3.0]])
    rows = tf.nn.embedding_lookup(tf.cast(table, tf.float16), [0])
    train = tf.train.FtrlOptimizer(0.1).minimize(tf.reduce_sum(tf.cast(rows, tf.float32)))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train)
        assert session.run(table)[1:].tolist() == [[2], [3]]


def test_a_table_of_more_rows_than_int32_counts_has_a_gradient():
    table = tf.placeholder(tf.float32, [2**32, 1])
    (gradient,) = tf.gradients(tf.gather(table, [[2**31 + 5]]), table)
    assert tf.get_static_value(gradient.dense_shape).tolist() == [2**32, 1]
    assert tf.get_static_value(gradient.indices).tolist() == [2**31 + 5]
