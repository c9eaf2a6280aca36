"""An id keeps its row, its slots and its average when a table changes its number of shards.

row_order_fixture/ is what `write_fixture` gave when the record was new. Never write it again.
"""

import pathlib
import subprocess
import sys

import numpy as np
import pytest

import shoal.v1 as tf
from shoal import _core

HERE = pathlib.Path(__file__).parent
ROWS = 11
IDS = list(range(ROWS))
BY_ID = np.arange(ROWS * 2, dtype=np.float32).reshape(ROWS, 2)
REFUSAL = r"'table' is looked up under `mod`.*shoal checkpoint .* --mod table"


def make_table(tf, shards, dtype="float32", axis=0, **options):
    """With `shards` None it has no partitioner."""
    partitioner = shards and tf.fixed_size_partitioner(shards, axis)
    return tf.get_variable("table", BY_ID.shape, dtype, partitioner=partitioner, **options)


def parts_of(table):
    return [table] if isinstance(table, tf.Variable) else list(table)


def save_by_id(tf, prefix, shards, strategy="mod", also=None):
    """Saves BY_ID as a look-up by `strategy` would hold it; with None, as `mod` would."""
    table = make_table(tf, shards)
    saver = tf.train.Saver()
    if strategy:
        tf.nn.embedding_lookup(table, IDS, strategy)
    if also:
        also(table)
    parts = parts_of(table)
    count = len(parts)
    dealt = [BY_ID[k::count] for k in range(count)]
    if strategy == "div":
        dealt = np.array_split(BY_ID, count)
    with tf.Session() as sess:
        for part, rows in zip(parts, dealt, strict=True):
            part.load(rows, sess)
        return saver.save(sess, str(prefix))


def restore_by_id(tf, prefix, shards, strategy="mod"):
    table = make_table(tf, shards)
    saver = tf.train.Saver()
    rows = tf.nn.embedding_lookup(table, IDS, strategy)
    tf.get_default_graph().finalize()
    with tf.Session() as sess:
        saver.restore(sess, str(prefix))
        return sess.run(rows)


def orders(prefix):
    return {
        t.name: t.mod_shards for t in _core.CheckpointReader(str(prefix)).list() if t.mod_shards
    }


def command(*args):
    line = [sys.executable, "-m", "shoal", "checkpoint", *map(str, args)]
    result = subprocess.run(line, capture_output=True, text=True, timeout=120, check=False)
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize("saved_by", ["mod", "div"])
@pytest.mark.parametrize("restored_by", ["mod", "div"])
def test_an_id_keeps_its_row(shoal, tmp_path, saved_by, restored_by):
    counts = (None, 1, 2, 3, 4, ROWS)
    for before in counts:
        prefix = shoal(save_by_id, tmp_path / "m", before, saved_by)
        for after in counts:
            rows = shoal(restore_by_id, prefix, after, restored_by)
            np.testing.assert_array_equal(rows, BY_ID, f"{before} to {after} shards")


OPTIMIZERS = {
    "adam": lambda: tf.train.AdamOptimizer(0.1),
    "adagrad": lambda: tf.train.AdagradOptimizer(0.1),
    "momentum": lambda: tf.train.MomentumOptimizer(0.1, 0.9),
}


def train(tf, shards, optimizer, resource, scope, batches, restore=None, save=None, target=""):
    """The rows and their averages after those batches."""
    with tf.variable_scope(scope, use_resource=resource):
        table = make_table(tf, shards, initializer=tf.zeros_initializer())
        ids = tf.placeholder(tf.int64, [None])
        wanted = tf.cast(ids + 1, tf.float32)[:, None]
        loss = tf.reduce_sum(tf.square(tf.nn.embedding_lookup(table, ids) - wanted))
        averages = tf.train.ExponentialMovingAverage(0.5)
        parts = parts_of(table)
        step = OPTIMIZERS[optimizer]().minimize(loss + tf.add_n([tf.nn.l2_loss(p) for p in parts]))
        average = averages.apply(parts)
    rows = tf.nn.embedding_lookup(table, IDS)
    saver = tf.train.Saver(sharded=True)
    with tf.Session(target) as sess:
        saver.restore(sess, restore) if restore else sess.run(tf.global_variables_initializer())
        for batch in batches:
            sess.run(step, {ids: batch})
            sess.run(average)
        if save:
            saver.save(sess, save)
        return sess.run([rows, tf.nn.embedding_lookup(list(map(averages.average, parts)), IDS)])


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize(("scope", "counts"), [("", (2, 3, 1, 4)), ("net", (3, 2, 4))])
def test_training_goes_on_as_if_nothing_had_changed(
    shoal, tmp_path, optimizer, resource, scope, counts
):
    batches = [[0, 1, 5, 5], [2, 5, 10], [1, 7, 10, 3], [5, 4, 0]][: len(counts)]
    prefix, model = str(tmp_path / "m"), (optimizer, resource, scope)
    for i, shards in enumerate(counts):
        got = shoal(train, shards, *model, [batches[i]], prefix if i else None, prefix)
    np.testing.assert_allclose(got, shoal(train, None, *model, batches), rtol=1e-5)


def count_by_row(tf, shards, prefix, saves):
    """The table has a slot with one number for each row, as row-wise Adagrad gives it."""
    table, optimizer = make_table(tf, shards), tf.train.Optimizer(False, "ByRow")
    tf.nn.embedding_lookup(table, IDS)
    slots = [
        optimizer._get_or_make_slot(part, tf.zeros(part.shape[:1]), "count", "ByRow")
        for part in table
    ]
    saver = tf.train.Saver()
    with tf.Session() as sess:
        if saves:
            sess.run(tf.global_variables_initializer())
            for k, slot in enumerate(slots):
                slot.load(IDS[k::shards], sess)
            return saver.save(sess, prefix)
        saver.restore(sess, prefix)
        return [values.tolist() for values in sess.run(slots)]


def test_a_slot_with_one_number_for_each_row_moves_too(shoal, tmp_path):
    prefix = shoal(count_by_row, 4, str(tmp_path / "m"), True)
    assert shoal(count_by_row, 3, prefix, False) == [IDS[k::3] for k in range(3)]


def test_each_task_moves_its_own_rows(shoal, tmp_path):
    prefix = shoal(save_by_id, tmp_path / "m", 2)
    (worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=2)
    with tf.device(tf.train.replica_device_setter(ps_tasks=2)):
        rows = tf.nn.embedding_lookup(make_table(tf, 5), IDS)
    saver = tf.train.Saver(sharded=True)
    with tf.Session(worker.target) as sess:
        saver.restore(sess, prefix)
        np.testing.assert_array_equal(sess.run(rows), BY_ID)
        assert orders(saver.save(sess, prefix)) == {"table": 5}


def test_a_large_table_moves_in_blocks(shoal, tmp_path):
    ids, width = np.arange(4999), 1024

    def run(tf, shards):
        table = tf.get_variable(
            "table", [len(ids), width], tf.int32, partitioner=tf.fixed_size_partitioner(shards)
        )
        rows, saver, sess = tf.nn.embedding_lookup(table, ids), tf.train.Saver(), tf.Session()
        if shards == 3:
            for k, part in enumerate(table):
                part.load(ids[k::3, None] * width + np.arange(width), sess)
            return saver.save(sess, tmp_path / "m")
        saver.restore(sess, tmp_path / "m")
        return sess.run(rows)

    shoal(run, 3)
    assert np.array_equal(shoal(run, 2).ravel(), np.arange(len(ids) * width))


def test_strings_and_columns_move_too(shoal, tmp_path):
    words = np.array([[b"%d" % i * i, b"x"] for i in IDS], object)

    def run(tf, shards):
        table = make_table(tf, shards, tf.string, initializer=tf.constant_initializer(""))
        rows, saver, sess = tf.nn.embedding_lookup(table, IDS), tf.train.Saver(), tf.Session()
        if shards == 2:
            for k, part in enumerate(table):
                part.load(words[k::2], sess)
            return saver.save(sess, tmp_path / "words")
        saver.restore(sess, tmp_path / "words")
        return sess.run(rows)

    shoal(run, 2)
    assert shoal(run, 4).tolist() == words.tolist()

    prefix = shoal(save_by_id, tmp_path / "m", 3)
    columns, sess = make_table(tf, 2, axis=1), tf.Session()
    tf.train.Saver().restore(sess, prefix)
    np.testing.assert_array_equal(sess.run(tf.convert_to_tensor(columns)), BY_ID)


def in_loop(table):
    def body(i, total):
        return i + 1, total + tf.reduce_sum(tf.nn.embedding_lookup(table, [i]))

    tf.while_loop(lambda i, _: i < 3, body, [0, 0.0])


def regularized(table):
    penalty = tf.reduce_sum(tf.abs(table)) + sum(tf.reduce_mean(tf.square(p)) for p in table)
    loss = tf.reduce_sum(tf.nn.embedding_lookup(table, [1], max_norm=1.0)) + penalty
    gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, list(table)), 1.0)
    tf.train.GradientDescentOptimizer(0.1).apply_gradients(zip(gradients, table, strict=True))


@pytest.mark.parametrize(
    "also",
    [
        in_loop,
        regularized,
        lambda table: tf.summary.histogram("values", table),
        lambda table: tf.report_uninitialized_variables(),
        lambda table: tf.nn.embedding_lookup([tf.cast(p, tf.float64) for p in table], [0]),
        lambda table: tf.nn.embedding_lookup_sparse(
            table, tf.SparseTensor([[0, 0]], [3], [1, 1]), None
        ),
    ],
)
def test_reads_that_ignore_the_order_leave_the_record(shoal, tmp_path, also):
    assert orders(shoal(save_by_id, tmp_path / "m", 2, "mod", also)) == {"table": 2}


@pytest.mark.parametrize(
    ("strategy", "also"),
    [
        (None, None),
        ("mod", tf.convert_to_tensor),
        ("mod", lambda table: tf.reduce_sum(tf.matmul(table, tf.ones([2, 1])))),
        ("mod", lambda table: tf.nn.embedding_lookup(table, [0], "div")),
        ("mod", lambda table: tf.gather(list(table)[1], [0])),
        (None, lambda table: tf.nn.embedding_lookup(list(table)[::-1], [0])),
    ],
)
def test_a_table_that_is_read_otherwise_is_never_guessed_at(shoal, tmp_path, strategy, also):
    prefix = shoal(save_by_id, tmp_path / "m", 2, strategy, also)
    assert orders(prefix) == {}
    with pytest.raises(tf.errors.InvalidArgumentError, match=REFUSAL):
        shoal(restore_by_id, prefix, 3)
    np.testing.assert_array_equal(shoal(restore_by_id, prefix, 2), BY_ID)
    as_saved = np.concatenate([BY_ID[0::2], BY_ID[1::2]])
    for shards, restored_by in ((1, "mod"), (3, "div")):
        np.testing.assert_array_equal(shoal(restore_by_id, prefix, shards, restored_by), as_saved)


def save_again(tf, source, destination, shards):
    make_table(tf, shards)
    saver, sess = tf.train.Saver(), tf.Session()
    saver.restore(sess, source)
    return saver.save(sess, str(destination))


@pytest.mark.parametrize("first", [None, 2])
@pytest.mark.parametrize("second", [None, 2, 3])
def test_a_graph_that_only_restores_and_saves_passes_the_order_on(shoal, tmp_path, first, second):
    prefix = shoal(save_again, shoal(save_by_id, tmp_path / "a", first), tmp_path / "b", second)
    for shards in (1, 3, 4):
        np.testing.assert_array_equal(shoal(restore_by_id, prefix, shards), BY_ID)


def test_a_look_up_after_the_restore_finds_its_rows_or_is_refused(shoal, tmp_path):
    def run(tf, prefix, strategy):
        table, sess = make_table(tf, 3), tf.Session()
        tf.train.Saver().restore(sess, prefix)
        return sess.run(tf.nn.embedding_lookup(table, IDS, strategy))

    for strategy, other in (("mod", "div"), ("div", "mod")):
        prefix = shoal(save_by_id, tmp_path / "m", 2, strategy)
        np.testing.assert_array_equal(shoal(run, prefix, strategy), BY_ID)
        with pytest.raises(ValueError, match="Build the look-up before restoring"):
            shoal(run, prefix, other)
    with pytest.raises(ValueError, match=REFUSAL):
        shoal(run, shoal(save_by_id, tmp_path / "m", 2, None), "mod")


def warm_start(tf, prefix, shards, strategy, is_early):
    table = make_table(tf, shards)
    averages = tf.train.ExponentialMovingAverage(0.5)
    averages.apply(parts_of(table))
    if is_early:
        tf.train.init_from_checkpoint(prefix, {"table": table})
    rows = tf.nn.embedding_lookup(table, IDS, strategy)
    if not is_early:
        tf.train.init_from_checkpoint(prefix, {"table": table})
    shadows = tf.nn.embedding_lookup(list(map(averages.average, parts_of(table))), IDS, strategy)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        return sess.run([rows, shadows])


@pytest.mark.parametrize("is_early", [False, True])
@pytest.mark.parametrize("strategy", ["mod", "div"])
def test_a_warm_start_moves_rows(shoal, tmp_path, strategy, is_early):
    for before, after in ((2, 3), (None, 3), (3, None), (3, 3)):
        prefix = shoal(save_by_id, tmp_path / "m", before)
        got = shoal(warm_start, prefix, after, strategy, is_early)
        np.testing.assert_array_equal(got, [BY_ID, BY_ID])
    with pytest.raises(ValueError, match=REFUSAL):
        shoal(warm_start, shoal(save_by_id, tmp_path / "m", 2, None), 3, "mod", is_early)


def export_model(tf, path, shards, resource):
    partitioner = tf.fixed_size_partitioner(shards)
    table = tf.get_variable("table", [11, 2], partitioner=partitioner, use_resource=resource)
    rows = tf.identity(tf.nn.embedding_lookup(table, list(range(11))), name="rows")
    tf.train.Saver(sharded=True).export_meta_graph(path)
    tf.train.AdamOptimizer().minimize(tf.reduce_sum(rows))
    tf.train.Saver().export_meta_graph(path + ".training")


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize("builder", ["shoal", "stock"])
def test_an_imported_graph_moves_rows_and_records_them(shoal, request, tmp_path, builder, resource):
    build = shoal if builder == "shoal" else request.getfixturevalue("stock").run
    build(export_model, f"{tmp_path}/graph", 3, resource)
    prefix = shoal(save_by_id, tmp_path / "m", 2)
    saver, sess = tf.train.import_meta_graph(tmp_path / "graph"), tf.Session()
    saver.restore(sess, prefix)
    np.testing.assert_array_equal(sess.run("rows:0"), BY_ID)
    with tf.Graph().as_default():
        saver, sess = tf.train.import_meta_graph(tmp_path / "graph.training"), tf.Session()
        sess.run(tf.global_variables_initializer())
        recorded = orders(saver.save(sess, tmp_path / "again"))
    assert recorded == {"table": 3, "table/Adam": 3, "table/Adam_1": 3}


def read_on_stock(tf, prefix, warm_graph):
    import numpy as np

    tf.train.import_meta_graph(warm_graph)
    return tf.train.list_variables(prefix), np.array(tf.train.load_variable(prefix, "table"))


def test_stock_ignores_the_record(shoal, stock, tmp_path):
    prefix = shoal(save_by_id, tmp_path / "m", 2)
    table = make_table(tf, 3)
    tf.train.init_from_checkpoint(prefix, {"table": table})
    tf.train.export_meta_graph(tmp_path / "warm")
    listed, values = stock.run(read_on_stock, prefix, f"{tmp_path}/warm")
    assert [(name, list(shape)) for name, shape in listed] == [("table", [ROWS, 2])]
    np.testing.assert_array_equal(values, np.concatenate([BY_ID[0::2], BY_ID[1::2]]))


def train_in_scope(tf, prefix, shards, restores):
    with tf.variable_scope("net"):
        table = tf.get_variable("table", [11, 2], partitioner=tf.fixed_size_partitioner(shards))
        rows = tf.nn.embedding_lookup(table, list(range(11)))
        optimizer = tf.train.MomentumOptimizer(0.1, 0.9)
        step = optimizer.minimize(tf.reduce_sum(tf.square(rows)))
    slots = [optimizer.get_slot(part, "momentum") for part in table]
    saver = tf.train.Saver()
    with tf.Session() as sess:
        if restores:
            saver.restore(sess, prefix)
        else:
            sess.run(tf.global_variables_initializer())
            sess.run(step)
            saver.save(sess, prefix)
        return sess.run([rows, tf.nn.embedding_lookup(slots, list(range(11)))])


def test_stocks_checkpoint_restores_as_it_is_and_can_be_converted(shoal, stock, tmp_path):
    prefix = f"{tmp_path}/m"
    saved = stock.run(train_in_scope, prefix, 3, False)
    np.testing.assert_array_equal(shoal(train_in_scope, prefix, 3, True), saved)
    with pytest.raises(tf.errors.InvalidArgumentError, match="--mod net/table "):
        shoal(train_in_scope, prefix, 2, True)
    assert command(prefix, "--mod", "net/table")[0] == 0
    np.testing.assert_array_equal(shoal(train_in_scope, prefix, 2, True), saved)


def test_the_command_converts_a_checkpoint_without_a_record(shoal, tmp_path):
    def save_with_slot(tf, prefix):
        for name in ("table/Adam", "net/table/Adam", "other/table", "other/table/Adam"):
            tf.get_variable(name, BY_ID.shape)
        make_table(tf, 2)
        sess = tf.Session()
        sess.run(tf.global_variables_initializer())
        return tf.train.Saver().save(sess, prefix)

    slots = shoal(save_with_slot, tmp_path / "slots")
    assert command(slots, "--mod", "table=4", "--div", "other/table")[0] == 0
    assert orders(slots) == {
        **dict.fromkeys(["table", "table/Adam", "net/table/Adam"], 4),
        **dict.fromkeys(["other/table", "other/table/Adam"], 1),
    }
    status, _, complaint = command(slots, "--mod", "table=12")
    assert (status, "cannot have been in 12 shards" in complaint) == (1, True)

    prefix = shoal(save_by_id, tmp_path / "m", 2, None)
    status, listing, _ = command(prefix, "--mod", "table", "--verify")
    assert (status, "mod 2" in listing) == (0, True)
    np.testing.assert_array_equal(shoal(restore_by_id, prefix, 3), BY_ID)


def test_a_checkpoint_of_the_first_release_is_refused_only_where_ids_would_change_rows(shoal):
    def run(tf, shards, strategy):
        table = tf.get_variable("table", [5, 3], partitioner=tf.fixed_size_partitioner(shards))
        rows, sess = tf.nn.embedding_lookup(table, 1, strategy), tf.Session()
        tf.train.Saver().restore(sess, HERE / "fixtures/0.1.0/model-12")
        return sess.run(rows)[0] * 4

    assert (shoal(run, 2, "mod"), shoal(run, 3, "div")) == (9, 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match=REFUSAL):
        shoal(run, 3, "mod")


def write_fixture(directory):
    save_by_id(tf, directory / "model", 3)
    for name in ("checkpoint", "model.meta"):
        (directory / name).unlink()


def test_the_record_keeps_its_format(shoal):
    run = HERE / "row_order_fixture"
    # Field 1001 as a varint, and then its value.
    assert b"\xc8\x3e\x03" in (run / "model.index").read_bytes()
    np.testing.assert_array_equal(shoal(restore_by_id, run / "model", 2), BY_ID)
