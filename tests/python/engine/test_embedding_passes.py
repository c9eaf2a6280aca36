"""The rewrites of embedding look-ups change no result and no error, and save what they should."""

import collections
import functools
import random
import types

import numpy as np
import pytest

import shoal.v1 as tf

BATCH = 160
OPTIMIZERS = [
    tf.train.AdagradOptimizer,
    tf.train.AdamOptimizer,
    tf.train.FtrlOptimizer,
    tf.train.GradientDescentOptimizer,
    functools.partial(tf.train.MomentumOptimizer, momentum=0.5),
]


@pytest.fixture
def both_ways(monkeypatch):
    """Calls function(session) on a cluster without the rewrites and on one with them."""

    def run(function):
        results = []
        for setting in "01":
            monkeypatch.setenv("SHOAL_OPTIMIZE", setting)
            workers, ps = tf.test.create_local_cluster(num_workers=1, num_ps=2)
            with tf.Session(workers[0].target) as session:
                session.run(tf.global_variables_initializer())
                results.append(function(session))
            for server in workers + ps:
                server.stop()
        return results

    return run


class Model:
    """Tables on two ps, each looked up in a way of its own, side by side under one layer."""

    def __init__(self, seed, tables=None, optimizer=None):
        self.draw, self.inputs = random.Random(seed), []
        with tf.device(tf.train.replica_device_setter(2, worker_device="/job:worker/task:0")):
            pieces = [self.look_up(i) for i in range(tables or self.draw.randint(1, 4))]
            if self.draw.random() < 0.5:
                pieces.insert(0, tf.ones([BATCH, 3]))
            self.joined = tf.concat([*pieces, pieces[-1] * 0] if len(pieces) < 2 else pieces, -1)
            weights = np.random.RandomState(seed).randn(self.joined.shape[1], 2).astype(np.float32)
            self.loss = tf.reduce_mean(tf.tanh(tf.matmul(self.joined, weights)))
            self.train = (optimizer or self.draw.choice(OPTIMIZERS))(0.1).minimize(self.loss)

    def look_up(self, number):
        draw = self.draw
        rows, width = draw.choice([7, 50, 3000]), draw.choice([1, 5, 16, 29])
        table = tf.get_variable(
            f"table{number}",
            [rows, width],
            initializer=tf.random_normal_initializer(seed=number + 1),
            partitioner=draw.choice([None, tf.fixed_size_partitioner(3)]),
            use_resource=draw.random() < 0.5,
        )
        strategy, kind = draw.choice(["mod", "div"]), draw.choice(["dense", "bags", "safe"])
        if kind == "dense":
            ids = tf.placeholder(
                draw.choice([tf.int32, tf.int64]), draw.choice([[None], [None, 2]])
            )
            self.inputs.append((ids, rows))
            found = tf.nn.embedding_lookup(table, ids, strategy)
            return tf.reshape(found, [BATCH, width * ids.shape.ndims])
        ids = tf.sparse_placeholder(tf.int64, [None, None])
        self.inputs.append((ids, rows))
        weights = None
        if draw.random() < 0.2:
            weights = tf.SparseTensor(ids.indices, tf.to_float(ids.values % 3 + 1), ids.dense_shape)
        function = tf.nn.embedding_lookup_sparse
        if kind == "safe":
            function = tf.nn.safe_embedding_lookup_sparse
        combiner = draw.choice(["sum", "mean", "sqrtn"])
        return function(table, ids, weights, combiner=combiner, partition_strategy=strategy)

    def feeds(self, seed):
        state, feeds = np.random.RandomState(seed), {}
        for ids, rows in self.inputs:
            if isinstance(ids, tf.Tensor):
                feeds[ids] = state.randint(rows, size=[BATCH, 2][: ids.shape.ndims])
                continue
            present = state.rand(BATCH, 3) < 0.6
            present[-1] = True
            where = np.argwhere(present)
            feeds[ids] = tf.SparseTensorValue(
                where, state.randint(rows, size=len(where)), [BATCH, 3]
            )
        return feeds


@pytest.mark.parametrize("seed", range(60))
def test_random_models_train_alike(both_ways, seed):
    model = Model(seed)

    def train(session):
        losses = [session.run([model.loss, model.train], model.feeds(i))[0] for i in range(3)]
        return [losses, *session.run(tf.global_variables())]

    for plain, rewritten in zip(*both_ways(train), strict=True):
        np.testing.assert_array_equal(rewritten, plain)


def spoiled(value, fault, rows):
    is_sparse = isinstance(value, tf.SparseTensorValue)
    ids, where = (value.values.copy(), value.indices.copy()) if is_sparse else (value.copy(), None)
    if fault in ("large id", "negative id"):
        ids.flat[77] = 3 * rows if fault == "large id" else -5
    elif not is_sparse:
        ids = ids[: 0 if fault == "no ids" else -1]
    elif fault == "unsorted":
        where = where[::-1]
    elif fault == "no ids":
        ids, where = ids[:0], where[:0]
    else:
        where[-1, 0] = BATCH
    return tf.SparseTensorValue(where, ids, value.dense_shape) if is_sparse else ids


@pytest.mark.parametrize("seed", range(100, 120))
def test_random_models_fail_alike(both_ways, seed):
    model = Model(seed)
    ids, rows = model.inputs[-1]

    def outcomes(session):
        found = []
        for fault in ["large id", "negative id", "unsorted", "no ids", "another row"]:
            feeds = model.feeds(0)
            feeds[ids] = spoiled(feeds[ids], fault, rows)
            try:
                found.append(session.run(model.joined, feeds).tolist())
            except tf.errors.InvalidArgumentError as error:
                # The sums of rows and of weights both meet unsorted bags, and either may be first.
                found.append(error.op.name.replace("SegmentSum_1", "SegmentSum"))
        return found

    plain, rewritten = both_ways(outcomes)
    assert rewritten == plain and isinstance(plain[0], str)


def profile(model):
    """The plan and the trace of a training step, as it really runs."""
    workers, ps = tf.test.create_local_cluster(num_workers=1, num_ps=2)
    metadata = tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.HARDWARE_TRACE, output_partition_graphs=True)
    with tf.Session(workers[0].target) as session:
        session.run(tf.global_variables_initializer())
        session.run(model.train, model.feeds(0), options, metadata)
    for server in workers + ps:
        server.stop()
    return metadata


def exchanges(partitions):
    """The most times that a chain of nodes goes from a ps to the worker, with the last report."""
    nodes = {(i, node.name): node for i, graph in enumerate(partitions) for node in graph.node}
    sends = {
        (node.attr["recv_device"].s, node.attr["peer_port"].i): key
        for key, node in nodes.items()
        if node.op.startswith("_Send")
    }

    @functools.cache
    def answers_before(task, name):
        node = nodes[task, name]
        earlier = [answers_before(task, each.lstrip("^").split(":")[0]) for each in node.input]
        if node.op.startswith("_Recv"):
            sender = sends[node.attr["recv_device"].s, node.attr["port"].i]
            earlier.append(answers_before(*sender) + (task == 0))
        return max(earlier, default=0)

    return max(answers_before(task, name) + (task != 0) for task, name in nodes)


@pytest.mark.parametrize("optimizer", OPTIMIZERS[:3])
@pytest.mark.parametrize("tables", [2, 40])
def test_a_step_has_two_exchanges_with_each_ps_however_many_tables(tables, optimizer):
    assert exchanges(profile(Model(1, tables, optimizer)).partition_graphs) == 2


@pytest.mark.parametrize("optimizer", OPTIMIZERS[:3])
def test_repeats_are_found_once_on_the_worker_and_no_gradient_is_dense(optimizer):
    model = Model(2, 12, optimizer)
    metadata = profile(model)
    worker, *ps = (
        collections.Counter(node.op for node in graph.node) for graph in metadata.partition_graphs
    )
    for ops in ps:
        assert ops["Unique"] == ops["UnsortedSegmentSum"] == 0
    assert worker["_PoolAndConcat"] == 1 and worker["_RepeatRows"] > 0 and worker["_Column"] > 0

    traced = {node.node_name for task in metadata.step_stats.dev_stats for node in task.node_stats}
    pooling = {
        op.name for op in tf.get_default_graph().get_operations() if "SegmentMeanWith" in op.type
    }
    assert pooling and pooling <= traced


class ColumnModel:
    """Random feature columns, wide and deep, on two ps."""

    def __init__(self, seed):
        draw, fc = random.Random(seed), tf.feature_column
        self.features = {name: tf.placeholder(tf.string, [None, 2]) for name in "abc"}
        self.features |= {name: tf.placeholder(tf.int64, [None]) for name in "ij"}
        self.features["x"] = tf.placeholder(tf.float32, [None])
        columns = [fc.categorical_column_with_hash_bucket(name, 50) for name in "ab"]
        columns += [
            fc.categorical_column_with_vocabulary_list("c", ["1", "2"], num_oov_buckets=2),
            fc.categorical_column_with_hash_bucket("i", 7, tf.int64),
            fc.bucketized_column(fc.numeric_column("x"), [-1, 0, 1]),
            fc.crossed_column(["a", "b"], 100),
        ]
        columns = [*draw.sample(columns, 3), fc.categorical_column_with_identity("j", 9)]
        start = tf.random_normal_initializer(seed=1)
        deep = [
            fc.embedding_column(column, 4, draw.choice(["sum", "mean"]), start)
            for column in columns
        ]
        partitioner = draw.choice([None, tf.fixed_size_partitioner(2)])
        with (
            tf.device(tf.train.replica_device_setter(2, worker_device="/job:worker/task:0")),
            tf.variable_scope("model", partitioner=partitioner),
        ):
            logits = fc.linear_model(self.features, columns) + fc.input_layer(self.features, deep)
            self.loss = tf.reduce_mean(tf.sin(logits))
            self.train = draw.choice(OPTIMIZERS)(0.1).minimize(self.loss)

    def feeds(self, seed, **given):
        state = np.random.RandomState(seed)
        values = {name: state.choice(["", "1", "2", "word"], [BATCH, 2]) for name in "abc"}
        values |= {name: state.randint(-1, 9, BATCH) for name in "ij"}
        values |= {"x": state.randn(BATCH), **given}
        return {self.features[name]: value for name, value in values.items()}


@pytest.mark.parametrize("seed", range(20))
def test_random_feature_columns_train_and_fail_alike(both_ways, seed):
    model = ColumnModel(seed)

    def train(session):
        session.run(tf.tables_initializer())
        losses = [session.run([model.loss, model.train], model.feeds(i))[0] for i in range(3)]
        with pytest.raises(tf.errors.InvalidArgumentError, match="j"):
            session.run(model.loss, model.feeds(0, j=np.full(BATCH, 9)))
        return [losses, *session.run(tf.global_variables())]

    for plain, rewritten in zip(*both_ways(train), strict=True):
        np.testing.assert_allclose(rewritten, plain, atol=1e-5)


def columns_by_tensorflow(tf, seed):
    """The meta graph of a wide and deep model, with the safe look-ups as TensorFlow spells them."""
    import random

    draw, fc = random.Random(seed), tf.feature_column
    features = {name: tf.placeholder(tf.string, [None, 2], name) for name in "abc"}
    features["x"] = tf.placeholder(tf.float32, [None], "x")
    number = fc.numeric_column("x", normalizer_fn=lambda x: tf.log1p(tf.abs(x)))
    ids = [fc.categorical_column_with_hash_bucket(name, 50) for name in "abc"]
    wide = [*ids, fc.bucketized_column(fc.numeric_column("x"), [-1, 0, 1])]
    deep = [number] + [
        fc.embedding_column(
            column,
            draw.choice([1, 8, 300]),
            draw.choice(["sum", "mean", "sqrtn"]),
            tf.random_normal_initializer(seed=1),
        )
        for column in ids
    ]
    with tf.device(tf.train.replica_device_setter(2, worker_device="/job:worker")):
        logits = fc.linear_model(features, wide)
        logits += tf.reduce_mean(tf.tanh(fc.input_layer(features, deep)), 1, keepdims=True)
        loss = tf.reduce_mean(tf.square(logits - 1), name="loss")
        tf.train.AdagradOptimizer(0.1).minimize(loss, name="train")
    return tf.train.export_meta_graph().SerializeToString()


@pytest.mark.parametrize("seed", range(4))
def test_tensorflows_columns_are_grouped_and_train_alike(stock_2_15, both_ways, seed):
    tf.train.import_meta_graph(
        tf.MetaGraphDef.FromString(stock_2_15.run(columns_by_tensorflow, seed))
    )

    def feeds(step):
        state = np.random.RandomState(step)
        words = {f"{x}:0": state.choice(["", "", "p", "q", "r"], [BATCH, 2]) for x in "abc"}
        return {**words, "x:0": state.randn(BATCH)}

    def train(session):
        losses = [session.run(["loss:0", "train"], feeds(i))[0] for i in range(3)]
        return [losses, *session.run(tf.global_variables())]

    for plain, rewritten in zip(*both_ways(train), strict=True):
        np.testing.assert_array_equal(rewritten, plain)
    partitions = profile(types.SimpleNamespace(train="train", feeds=feeds)).partition_graphs
    assert exchanges(partitions) == 2
    assert not [node.op for node in partitions[0].node if node.op.startswith("SparseSegment")]


def test_a_poolings_gradient_may_wait_for_a_handle(both_ways):
    totals = tf.placeholder(tf.float32, [4])
    with tf.control_dependencies([tf.identity(tf.Variable(1, use_resource=True).handle)]):
        rows = tf.reshape(tf.where(totals > 1, totals, tf.zeros_like(totals)), [2, 2])
    spread = tf.raw_ops.SparseSegmentMeanGrad(
        grad=rows, indices=[0, 2], segment_ids=[1, 1], output_dim0=3
    )
    for result in both_ways(lambda session: session.run(spread, {totals: [1, 2, 4, 6]})):
        assert result.tolist() == [[2, 3], [0, 0], [2, 3]]


def test_a_fault_inside_a_column_names_its_node(both_ways):
    words, chosen = tf.placeholder(tf.string, [None]), tf.placeholder(tf.int32, [None])
    ids = tf.strings.to_hash_bucket_fast(tf.gather(tf.reshape(words, [-1]), chosen, name="pick"), 9)
    distinct = tf.unique(ids).y

    def blamed(session):
        with pytest.raises(tf.errors.InvalidArgumentError) as error:
            session.run(distinct, {words: ["a"], chosen: [1]})
        return error.value.op.name

    assert both_ways(blamed) == ["pick", "pick"]


def test_gated_gradients_are_read_in_place_and_tables_that_share_ids_find_no_repeats():
    ids = tf.sparse_placeholder(tf.int64, [2, 2])
    with tf.device("/job:ps/task:0"):
        tables = [tf.Variable(tf.ones([10, 4])) for _ in range(2)]
    rows = [tf.nn.embedding_lookup_sparse(table, ids, None, combiner="mean") for table in tables]
    model = collections.namedtuple("Model", "train feeds")(
        tf.train.AdagradOptimizer(0.1).minimize(tf.nn.l2_loss(tf.concat(rows, 1))),
        lambda _: {ids: ([[0, 0], [1, 0]], [3, 3], [2, 2])},
    )
    worker, ps = (
        collections.Counter(node.op for node in graph.node)
        for graph in profile(model).partition_graphs
    )
    assert (worker["_Spread"], worker["SplitV"], ps["Unique"]) == (2, 0, 0)


def test_only_distinct_rows_travel():
    with tf.device("/job:ps/task:0"):
        table = tf.Variable(tf.ones([10, 8]))
    ids = tf.placeholder(tf.int64, [None, 4])
    model = collections.namedtuple("Model", "train feeds")(
        tf.train.AdagradOptimizer(0.1).minimize(tf.nn.l2_loss(tf.nn.embedding_lookup(table, ids))),
        lambda _: {ids: np.arange(4000).reshape(-1, 4) % 10},
    )
    sizes = [
        output.tensor_description.allocation_description.requested_bytes
        for task in profile(model).step_stats.dev_stats
        for node in task.node_stats
        if node.node_name == "RecvTensor"
        for output in node.output
    ]
    assert max(sizes) == 10 * 8 * 4
