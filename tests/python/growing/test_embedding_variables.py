"""Growing tables in a graph: look-ups, optimizers, admission, eviction and refusals."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.growing import ODD_KEYS, Counting, new_table, rows_of
from support.saving import started
from support.waiting import eventually

some_shards = pytest.mark.parametrize("shards", [0, 3])


def bags_of(ids, width):
    places = [divmod(i, width) for i in range(len(ids))]
    return tf.SparseTensor(places, np.int64(ids), [len(ids) // width, width])


def test_a_row_starts_from_the_seed_and_its_key_in_any_number_of_shards():
    found = []
    for shards in (0, 1, 7):
        tf.reset_default_graph()
        model = Counting(shards=shards, initializer=tf.random_normal_initializer(seed=5))
        with started() as session:
            found.append(model.read(session, ODD_KEYS))
            assert session.run(model.table.get_dynamic_shape()).tolist() == [0, 2]
            model.update(session, ODD_KEYS)
            np.testing.assert_array_equal(model.read(session, ODD_KEYS), found[0] - 1)
            assert rows_of(session, model.table).keys() == set(ODD_KEYS.tolist())
    np.testing.assert_array_equal(found[1], found[0])
    np.testing.assert_array_equal(found[2], found[0])
    assert len(np.unique(found[0], axis=0)) == len(np.unique(ODD_KEYS % 4096))


OPTIMIZERS = {
    "sgd": lambda: tf.train.GradientDescentOptimizer(0.1),
    "proximal": lambda: tf.train.ProximalGradientDescentOptimizer(0.1, 0.01, 0.01),
    "momentum": lambda: tf.train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
    "adagrad": lambda: tf.train.AdagradOptimizer(0.1),
    "proximal adagrad": lambda: tf.train.ProximalAdagradOptimizer(0.1, 0.1, 0.01),
    "adadelta": lambda: tf.train.AdadeltaOptimizer(0.5),
    "rmsprop": lambda: tf.train.RMSPropOptimizer(0.1, momentum=0.5, centered=True),
    "ftrl": lambda: tf.train.FtrlOptimizer(0.1, l1_regularization_strength=0.01),
    "adam": lambda: tf.train.AdamOptimizer(0.1),
    "adam async": lambda: tf.train.AdamAsyncOptimizer(0.1),
}


@some_shards
@pytest.mark.parametrize("rule", OPTIMIZERS)
def test_every_optimizer_trains_it_as_it_does_a_fixed_table(rule, shards):
    start = tf.constant_initializer(0.5)
    growing = new_table(dim=3, shards=shards, initializer=start)
    fixed = tf.get_variable("fixed", [len(ODD_KEYS), 3], initializer=start)
    places = tf.placeholder(tf.int64, [4, 2])
    twin = tf.contrib.opt.LazyAdamOptimizer(0.1) if "adam" in rule else OPTIMIZERS[rule]()

    def step(optimizer, table, ids):
        rows = tf.nn.embedding_lookup(table, ids)
        return optimizer.minimize(tf.reduce_sum(tf.square(rows - [1, 2, 3])), var_list=[table])

    train = (
        step(OPTIMIZERS[rule](), growing, tf.gather(ODD_KEYS, places)),
        step(twin, fixed, places),
    )
    with started() as session:
        for batch in np.random.default_rng(0).integers(len(ODD_KEYS), size=[6, 4, 2]):
            session.run(train, {places: batch})
        found = session.run(tf.nn.embedding_lookup(growing, ODD_KEYS))
        np.testing.assert_allclose(found, session.run(fixed), rtol=1e-5)


@some_shards
@pytest.mark.parametrize("spelling", ["dense", "bags", "safe", "twice", "branch", "loop"])
def test_every_appearance_of_a_key_counts(shards, spelling, both_ways):
    table = new_table(shards=shards, filter_option=tf.CounterFilter(3))
    ids = [7, 8, 7, 7, 9, 8]

    def pooled(some=ids):
        return tf.nn.embedding_lookup_sparse(table, bags_of(some, 3), None, combiner="sum")

    def in_loop():
        def body(i, total):
            return i + 1, total + tf.reduce_sum(pooled())

        return tf.while_loop(lambda i, _: i < 1, body, [0, 0.0])[1]

    rows = {
        "dense": lambda: tf.nn.embedding_lookup(table, np.reshape(ids, [2, 3])),
        "bags": pooled,
        "safe": lambda: tf.nn.safe_embedding_lookup_sparse(table, bags_of(ids, 3), combiner="sum"),
        "twice": lambda: pooled(ids[:3]) + tf.reduce_sum(table.sparse_read(ids[3:]), 0),
        "branch": lambda: tf.cond(tf.constant(True), pooled, lambda: tf.zeros([2, 2])),
        "loop": in_loop,
    }[spelling]()
    train = tf.train.GradientDescentOptimizer(1.0).minimize(tf.reduce_sum(rows))
    counts = table.get_frequency([7, 8, 9, 10])

    def run(session):
        session.run(train)
        return session.run(counts).tolist(), rows_of(session, table)

    assert both_ways(run) == [([3, 2, 1, 0], {7: (-3, -3)})] * 2


def test_a_branch_that_does_not_read_the_table_adds_no_key():
    table, taken = new_table(), tf.placeholder(tf.bool, [])
    loss = tf.cond(taken, lambda: tf.reduce_sum(table.sparse_read([5, 6])), lambda: 0.0)
    train = tf.train.AdagradOptimizer(1.0).minimize(loss)
    with started() as session:
        for choice in (True, False):
            session.run(train, {taken: choice})
        assert rows_of(session, table).keys() == {5, 6}


@pytest.mark.parametrize("admission", [tf.CounterFilter(2), tf.CBFFilter(2, 1000, 0.001)])
def test_a_key_reads_as_unadmitted_until_the_update_that_admits_it(admission):
    start = tf.InitializerOption(tf.ones_initializer(), default_value_no_permission=-7.5)
    model = Counting(filter_option=admission, init_option=start)
    with started() as session:
        model.update(session, [1, 2])
        assert model.read(session, [1, 3]).tolist() == [[-7.5, -7.5]] * 2
        model.update(session, [1])
        assert rows_of(session, model.table) == {1: (0, 0)}
        assert session.run(model.table.get_frequency([1, 2, 3])).tolist() == [2, 1, 0]


def test_a_counting_filter_admits_few_keys_early():
    model = Counting(filter_option=tf.CBFFilter(2, 20_000, 0.01))
    with started() as session:
        model.update(session, np.arange(20_000) * 7919)
        assert len(rows_of(session, model.table)) < 200


@some_shards
def test_a_save_evicts_by_age_and_nothing_else_does(shards, tmp_path):
    model = Counting(shards=shards, evict_option=tf.GlobalStepEvict(steps_to_live=2))
    with started() as session:
        for key in range(5):
            model.update(session, [key, 100])
        assert session.run(model.table.get_version([0, 4, 9])).tolist() == [0, 4, -1]
        assert len(rows_of(session, model.table)) == 6
        tf.train.Saver().save(session, tmp_path / "model")
        assert rows_of(session, model.table).keys() == {3, 4, 100}
        model.update(session, [0])
        assert rows_of(session, model.slot)[0] == (1, 1)


def test_eviction_by_norm_takes_half_the_sum_of_squares():
    table = new_table(evict_option=tf.L2WeightEvict(1.0))
    with started() as session:
        session.run(tf.scatter_update(table, [1, 2, 3], [[1, 1], [1, 0.9], [0, -2]]))
        assert session.run(table.evict()) == 1
        assert rows_of(session, table).keys() == {1, 3}


@pytest.mark.parametrize("strategy", ["LFU", "LRU"])
def test_a_cap_is_kept_in_the_background_and_spares_the_keys_in_use(strategy):
    cap, hot = 1 << 20, np.arange(100)
    model = Counting(dim=8, max_bytes=cap, storage_option=tf.StorageOption(cache_strategy=strategy))
    count = model.table.get_dynamic_shape()[0]
    with started() as session:
        for first in range(1000, 100_000, 1000):
            model.update(session, [*hot, *range(first, first + 1000)])
        eventually(lambda: session.run(count) * 64 < cap)
        assert session.run(count) > 5000
        assert session.run(model.table.get_frequency(hot)).tolist() == [99] * 100


@some_shards
def test_scatters_and_gradients_take_the_whole_table(shards):
    table = new_table(shards=shards)
    [gradient] = tf.gradients(tf.reduce_sum(tf.nn.embedding_lookup(table, ODD_KEYS)), [table])
    clipped = tf.clip_by_global_norm([gradient], 1e6)[0][0]
    train = tf.train.GradientDescentOptimizer(1.0).apply_gradients([(clipped, table)])
    with started() as session:
        session.run(tf.scatter_add(table, ODD_KEYS, np.full([len(ODD_KEYS), 2], 5, np.float32)))
        session.run(train)
        assert rows_of(session, table) == dict.fromkeys(ODD_KEYS.tolist(), (4, 4))


def test_it_is_shared_and_listed_like_any_variable():
    with tf.variable_scope("s", partitioner=tf.fixed_size_partitioner(2)):
        table = tf.get_embedding_variable("t", 4, key_dtype=tf.int32, value_dtype=tf.float64)
    with tf.variable_scope("s", reuse=True):
        assert tf.get_embedding_variable("t", 4, value_dtype=tf.float64) is table
        with pytest.raises(ValueError, match="Cannot share"):
            tf.get_embedding_variable("t", 5)
    assert table.shape == [4] and [part.op.name for part in table] == ["s/t/part_0", "s/t/part_1"]
    assert tf.get_collection(tf.GraphKeys.EMBEDDING_VARIABLES) == tf.trainable_variables()
    rows = tf.nn.embedding_lookup(table, tf.constant([[-3, 4]], tf.int32))
    tf.train.AdamOptimizer().minimize(tf.reduce_sum(rows))
    assert rows.shape == [1, 2, 4] and rows.dtype == tf.float64
    with tf.Session() as session:
        assert b"s/t/part_1/Adam_1" in session.run(tf.report_uninitialized_variables())
        with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized value s/t/"):
            session.run(rows)


def test_what_cannot_be_done_is_refused():
    whole, parts = new_table("whole"), new_table("parts", shards=2)
    dense = [(tf.ones([2]), whole)]
    for words, attempt in [
        ("no value as a whole", lambda: whole + 1),
        ("no value as a whole", lambda: tf.reduce_sum(parts)),
        ("no value as a whole", lambda: tf.Session().run(whole)),
        ("only rows of it", lambda: whole.assign([1.0, 2.0])),
        ("by their keys", lambda: parts.assign([1.0, 2.0])),
        ("all its shards", lambda: tf.nn.embedding_lookup(list(parts)[::-1], [1])),
        ("all its shards", lambda: tf.nn.embedding_lookup(next(iter(parts)), [1])),
        ("not a dense", lambda: tf.train.AdagradOptimizer(1.0).apply_gradients(dense)),
        ("or neither", lambda: tf.CBFFilter(2, 1000)),
        ("false positive rate", lambda: new_table("a", filter_option=tf.CBFFilter(2, 10, 1.5))),
        ("1000 shards", lambda: new_table("b", shards=1001)),
        ("at least 262144 bytes", lambda: new_table("c", max_bytes=1000)),
        ("rows must have from 1", lambda: new_table("d", dim=0)),
        ("key_dtype", lambda: tf.get_embedding_variable("e", 2, tf.string)),
    ]:
        with pytest.raises(ValueError, match=words):
            attempt()
    for words, attempt in [
        ("storage_type 'SSDHASH'", lambda: tf.StorageOption("SSDHASH")),
        ("always_load", lambda: tf.CheckpointOption("path", "t", True)),
        ("init_data_source", lambda: tf.get_embedding_variable("f", 2, init_data_source="x")),
        ("regularizer", lambda: tf.get_embedding_variable("g", 2, regularizer=tf.nn.l2_loss)),
        ("rmsprop", lambda: tf.train.AdamAsyncOptimizer(apply_sparse_rmsprop=True)),
    ]:
        with pytest.raises(NotImplementedError, match=words):
            attempt()


@some_shards
def test_synchronous_replicas_take_the_mean_and_count_every_appearance(shards):
    step, table = tf.train.get_or_create_global_step(), new_table(shards=shards)
    keys = tf.placeholder(tf.int64, [None])
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(1.0), 2, 1)
    train = optimizer.minimize(tf.reduce_sum(tf.nn.embedding_lookup(table, keys)), step)
    exported = table.export()
    with tf.train.MonitoredTrainingSession(
        hooks=[optimizer.make_session_run_hook(True, 1)]
    ) as sess:
        sess.run(train, {keys: [-5, -5, -5, ODD_KEYS.min()]})
        sess.run(train, {keys: [-5, ODD_KEYS.max()]})
        found, rows, _, counts = sess.run(exported)
    assert dict(zip(found, zip(rows[:, 0], counts, strict=True), strict=True)) == {
        -5: (-2, 4),
        ODD_KEYS.min(): (-1, 1),
        ODD_KEYS.max(): (-1, 1),
    }


@pytest.mark.parametrize("layer", ["input_layer", "DenseFeatures", "linear_model", "shared"])
def test_columns_keep_every_key_but_the_missing_one(layer):
    columns = tf.feature_column
    numbers = columns.categorical_column_with_embedding("n", tf.int64, partition_num=2)
    words = columns.categorical_column_with_embedding("w")
    features = {"n": bags_of([-9, -1, 2**62, -9], 2), "w": tf.constant([["a", ""], ["b", "a"]])}
    with columns.group_embedding_column_scope():
        embedded = [columns.embedding_column(x, 2, "sum") for x in (numbers, words)]
    if layer == "shared":
        embedded = columns.shared_embedding_columns([numbers, words], 2)
    if layer == "linear_model":
        out = columns.linear_model(features, [numbers, words])
    elif layer == "DenseFeatures":
        out = tf.keras.layers.DenseFeatures(embedded)(features)
    else:
        out = columns.input_layer(features, embedded)
    train = tf.train.FtrlOptimizer(0.1).minimize(tf.reduce_sum(out))
    hashed = tf.strings.to_hash_bucket_fast(["a", "b"], 2**63 - 1)
    with started() as session:
        session.run(train)
        tables = tf.get_collection(tf.GraphKeys.EMBEDDING_VARIABLES)
        assert len(tables) == (2 if layer == "shared" else 3)
        keys = [key for table in tables for key in rows_of(session, table)]
        assert sorted(keys) == sorted([-9, 2**62, *session.run(hashed)])
    with pytest.raises(ValueError, match="embed it instead"):
        columns.indicator_column(words)
