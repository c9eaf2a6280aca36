import numpy as np
import pytest

import shoal.v1 as tf


def lookups(tf, strategy, resource):
    results = {}
    random = np.random.RandomState(0)
    hidden_ids = tf.placeholder_with_default(random.randint(12, size=[2, 1, 3]), None)
    for rows, parts in [(12, 1), (12, 3), (14, 4), (13, 5)]:
        values = random.randn(rows, 2, 3).astype(np.float32)
        table = tf.get_variable(
            f"table{parts}",
            initializer=tf.constant(values),
            partitioner=tf.fixed_size_partitioner(parts),
            use_resource=resource,
        )
        unsized = [tf.placeholder_with_default(part, [None, 2, 3]) for part in table]
        cases = {
            "all": (table, np.arange(rows, dtype=np.int32)[::-1].copy(), None),
            "scalar": (table, 7, None),
            "matrix": (list(table), np.array([[3, 3], [11, 0]]), None),
            "empty": (table, np.zeros([0], np.int64), None),
            "unknown rank": (table, hidden_ids, None),
            "tensors": (unsized, np.arange(rows), None),
            "clipped": (table, np.array([[1, 9, 1]]), 2.0),
        }
        for label, (params, ids, max_norm) in cases.items():
            found = tf.nn.embedding_lookup(params, ids, strategy, max_norm=max_norm)
            gradients = tf.gradients(tf.nn.l2_loss(found), list(table))
            dense = [tf.convert_to_tensor(gradient) for gradient in gradients]
            known = tf.constant(-1 if found.shape.ndims is None else found.shape.ndims)
            results[f"{parts} {label}"] = found, dense, known
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(results)


@pytest.mark.parametrize(("strategy", "resource"), [("mod", False), ("div", True)])
def test_lookups_and_their_gradients_match_stock(stock, strategy, resource):
    stock.check(lookups, strategy, resource, rtol=1e-5, atol=1e-6)


def bags(tf):
    values = np.random.RandomState(1).randn(9, 4).astype(np.float32)
    table = tf.get_variable(
        "table", initializer=tf.constant(values), partitioner=tf.fixed_size_partitioner(2)
    )
    places = [[0, 0], [0, 1], [0, 2], [2, 0], [3, 0], [3, 1]]
    ids = tf.SparseTensor(places, np.array([8, 1, 8, 4, 0, 5]), [4, 3])
    weights = tf.SparseTensor(places, [0.5, 2.0, 1.0, 3.0, -1.0, 4.0], [4, 3])
    results = {}
    for combiner in ("sum", "mean", "sqrtn", None):
        for given in (None, weights):
            for strategy, max_norm in (("mod", None), ("div", 1.5)):
                found = tf.nn.embedding_lookup_sparse(
                    table, ids, given, strategy, combiner=combiner, max_norm=max_norm
                )
                assert found.shape.as_list() == [None, 4]
                gradients = tf.gradients(tf.nn.l2_loss(found), list(table))
                dense = [tf.convert_to_tensor(gradient) for gradient in gradients]
                results[f"{combiner} {given is None} {strategy}"] = found, dense
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(results)


def test_bags_and_their_gradients_match_stock(stock):
    stock.check(bags, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("strategy", ["mod", "div"])
@pytest.mark.parametrize("bad_id", [-1, 10, 11, 1000])
def test_an_id_outside_the_table_is_an_error(strategy, bad_id):
    table = tf.get_variable("table", [10, 2], partitioner=tf.fixed_size_partitioner(3))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(tf.nn.embedding_lookup(table, [0, bad_id], strategy))


def test_bad_tables_are_refused():
    with pytest.raises(ValueError, match="at least one"):
        tf.nn.embedding_lookup([], [0])
    with pytest.raises(ValueError, match=r"rows of shape \[2\]"):
        tf.nn.embedding_lookup([tf.zeros([3, 2]), tf.zeros([3, 4])], [0])
    with pytest.raises(ValueError, match="partition_strategy"):
        tf.nn.embedding_lookup(tf.zeros([3, 2]), [0], "hash")
    with pytest.raises(TypeError, match="int32 or int64"):
        tf.nn.embedding_lookup(tf.zeros([3, 2]), [0.5])


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize("kind", ["GradientDescent", "Adagrad", "RMSProp", "Ftrl", "Adam"])
def test_only_ids_and_rows_reach_the_worker(kind, resource):
    rows = 5000
    with tf.device(tf.train.replica_device_setter(2)):
        table = tf.get_variable(
            "table", [rows, 4], partitioner=tf.fixed_size_partitioner(2), use_resource=resource
        )
        found = tf.nn.embedding_lookup(table, tf.placeholder(tf.int64, [None]))
        train = getattr(tf.train, kind + "Optimizer")(0.1).minimize(tf.nn.l2_loss(found))

    seen, waiting = set(), [train]
    while waiting:
        op = waiting.pop()
        if op not in seen:
            seen.add(op)
            waiting += [x.op for x in op.inputs] + list(op.control_inputs)
    table_sized = [
        (x, op) for op in seen for x in op.inputs if x.shape.ndims and x.shape[0] == rows // 2
    ]
    assert table_sized or resource
    for tensor, consumer in table_sized:
        assert tensor.device == consumer.device and "/job:ps" in tensor.device
        assert kind == "Adam" or tensor.op.type in ("VariableV2", "Identity")


@pytest.mark.parametrize("strategy", ["mod", "div"])
@pytest.mark.parametrize("bad_id", [2**40 + 3, 2**33, -(2**40), 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("rows", [4, 5])
def test_a_huge_id_does_not_wrap_into_the_table(strategy, bad_id, rows):
    shards = [tf.zeros([rows - 2, 1]), tf.zeros([2, 1])]
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError):
        session.run(tf.nn.embedding_lookup(shards, np.int64([bad_id]), strategy))


def test_a_huge_bag_number_does_not_wrap():
    ids = tf.SparseTensor([[2**32 + 1, 0]], [0], [2**33, 1])
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError):
        session.run(tf.nn.embedding_lookup_sparse(tf.zeros([2, 1]), ids, None))


@pytest.mark.parametrize("weighted", [False, True])
def test_bags_of_halves_are_summed_and_given_as_float32(weighted):
    ids = tf.SparseTensor([[0, 0], [0, 1]], [0, 1], [1, 2])
    weights = tf.SparseTensor(ids.indices, [1.0, 1.0], [1, 2]) if weighted else None
    table = tf.constant([[60000], [60000]], tf.float16)
    total = tf.nn.embedding_lookup_sparse(table, ids, weights, combiner="sum")
    with tf.Session() as session:
        assert (total.dtype, session.run(total).tolist()) == (tf.float32, [[120000]])


def test_one_weight_does_not_stand_for_all():
    ids = tf.SparseTensor([[0, 0], [0, 1]], [0, 1], [1, 2])
    weights = tf.sparse_placeholder(tf.float32)
    total = tf.nn.embedding_lookup_sparse(tf.ones([2, 1]), ids, weights, combiner="sum")
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError):
        session.run(total, {weights: ([[0, 0]], [2.0], [1, 2])})
