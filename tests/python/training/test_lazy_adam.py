"""Adam on the gradient's rows only: ShoalSparseApplyAdam and ShoalResourceSparseApplyAdam."""

import numpy as np
import pytest

import shoal.v1 as tf

START = np.random.RandomState(0).randn(7, 3).astype(np.float32)
BATCHES = np.random.RandomState(1).randint(6, size=[30, 4])


def build(resource, optimizer=tf.contrib.opt.LazyAdamOptimizer, in_loop=False):
    table = tf.get_variable("table", initializer=START, use_resource=resource)
    bias = tf.get_variable("bias", initializer=1.0, use_resource=resource)
    ids = tf.placeholder(tf.int64, [None], name="ids")
    adam = optimizer(0.1, 0.8, 0.9, 1e-3)

    def step():
        return adam.minimize(tf.nn.l2_loss(tf.gather(table, ids)) + tf.nn.l2_loss(bias))

    def body(i):
        with tf.control_dependencies([step()]):
            return i + 1

    return tf.group(tf.while_loop(lambda i: i < 1, body, [0]) if in_loop else step(), name="train")


def train(tf, batches, meta_graph=None):
    if meta_graph:
        tf.train.import_meta_graph(meta_graph)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for ids in batches:
            session.run("train", {"ids:0": ids})
        return session.run({v.op.name: v for v in tf.global_variables()})


def by_definition():
    table = START.astype(float)
    m, v = np.zeros_like(table), np.zeros_like(table)
    for step, ids in enumerate(BATCHES, 1):
        rows, repeats = np.unique(ids, return_counts=True)
        gradient = table[rows] * repeats[:, None]
        m[rows] = 0.8 * m[rows] + 0.2 * gradient
        v[rows] = 0.9 * v[rows] + 0.1 * gradient**2
        rate = 0.1 * np.sqrt(1 - 0.9**step) / (1 - 0.8**step)
        table[rows] -= rate * m[rows] / (np.sqrt(v[rows]) + 1e-3)
    return {"table": table, "table/Adam": m, "table/Adam_1": v}


def assert_lazy(found):
    for name, value in by_definition().items():
        np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("resource", [False, True])
def test_only_the_gradients_rows_move_and_the_rest_is_adam(resource):
    build(resource)
    lazy = train(tf, BATCHES)
    assert_lazy(lazy)
    with tf.Graph().as_default():
        build(resource, tf.train.AdamOptimizer)
        eager = train(tf, BATCHES)
    assert lazy.keys() == eager.keys()
    for name in ("bias", "bias/Adam", "beta1_power", "beta2_power"):
        assert lazy[name] == eager[name]


@pytest.mark.parametrize(("resource", "in_loop"), [(False, False), (True, False), (True, True)])
def test_its_meta_graph_trains_on_stock(stock, tmp_path, resource, in_loop):
    build(resource, in_loop=in_loop)
    path = str(tmp_path / "model.meta")
    tf.train.export_meta_graph(path)
    assert_lazy(stock.check(train, BATCHES, path, rtol=1e-4, atol=1e-5))


def train_export(tf, folder, batches):
    with tf.Session() as session:
        tf.saved_model.loader.load(session, ["serve"], folder)
        for ids in batches:
            session.run("train", {"ids:0": ids})
        return session.run({v.op.name: v for v in tf.global_variables()})


def test_an_export_of_its_training_graph_runs_on_stock(stock, tmp_path):
    build(resource=False)
    folder, ids = str(tmp_path / "export"), tf.get_default_graph().get_tensor_by_name("ids:0")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, folder, {"ids": ids}, {"ids": ids})
    assert_lazy(stock.run(train_export, folder, BATCHES))
