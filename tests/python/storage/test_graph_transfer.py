"""GraphDefs and meta graphs, within Shoal and between it and stock TensorFlow."""

import numpy as np
import pytest

import shoal.v1 as tf

X = np.array([[1, -2], [0.5, 3], [2, 1]], np.float32)


def export_model(tf, prefix, resource):
    """Trains a model with a branch in a loop for a step, saves it, and gives what follows."""
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    step = tf.train.get_or_create_global_step()
    start = tf.constant([[0.5, -0.25], [0.125, 1]])
    parts = tf.get_variable(
        "w", initializer=start, partitioner=tf.fixed_size_partitioner(2), use_resource=resource
    )
    w = tf.convert_to_tensor(parts)
    bias = tf.get_variable("bias", initializer=[0.1, 0.2], use_resource=resource)

    def layer(i, h):
        return i + 1, tf.cond(i > 0, lambda: tf.tanh(tf.matmul(h, w)), lambda: h + bias)

    _, h = tf.while_loop(lambda i, _: i < 3, layer, [0, x])
    rows = tf.map_fn(tf.reduce_sum, h)
    loss = tf.reduce_sum(tf.square(rows), name="loss")
    train = tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss, step)
    tf.summary.scalar("cost", loss)
    for key, value in [("loss", loss), ("count", 3), ("rate", 0.5), ("note", "text")]:
        tf.add_to_collection(key, value)
    saver = tf.train.Saver(sharded=True, max_to_keep=3)
    feeds = {x: np.array([[1, -2], [0.5, 3], [2, 1]])}
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(train, feeds)
        saver.save(sess, prefix)
        sess.run(train, feeds)
        return sess.run([loss, step], feeds)


def continue_model(tf, prefix, scope, x):
    saver = tf.train.import_meta_graph(prefix + ".meta", import_scope=scope)
    feeds = {f"{scope}/x:0" if scope else "x:0": x}
    with tf.Session() as sess:
        saver.restore(sess, prefix)
        sess.run(tf.get_collection("train_op"), feeds)
        results = sess.run([*tf.get_collection("loss"), tf.train.get_global_step()], feeds)
        summary = tf.Summary.FromString(sess.run(tf.summary.merge_all(), feeds))
        tf.train.Saver().save(sess, prefix + "-again")
        sess.run(tf.global_variables_initializer())
    return results, {
        "trainable": {v.name: v.shape.as_list() for v in tf.trainable_variables()},
        "plain": [tf.get_collection(key) for key in ("count", "rate")],
        # Stock puts the import's scope in front of plain strings too.
        "note": tf.compat.as_str(tf.get_collection("note")[0]).removeprefix(f"{scope}/"),
        "tags": [value.tag for value in summary.value],
        "max_to_keep": saver.saver_def.max_to_keep,
        "saved": [name for name, _ in tf.train.list_variables(prefix + "-again")],
    }


def check_round_trip(writer, reader, directory, resource, scope):
    want = writer(export_model, f"{directory}/m", resource)
    got, facts = reader(continue_model, f"{directory}/m", scope, X)
    np.testing.assert_allclose(got, want, rtol=1e-5)
    lead = f"{scope}/" if scope else ""
    shapes = {"w/part_0:0": [1, 2], "w/part_1:0": [1, 2], "bias:0": [2]}
    names = ["bias", "bias/Momentum", "global_step", "w", "w/Momentum"]
    assert facts == {
        "trainable": {lead + name: shape for name, shape in shapes.items()},
        "plain": [[3], [0.5]],
        "note": "text",
        "tags": ["cost"],
        "max_to_keep": 3,
        "saved": [lead + name for name in names],
    }


@pytest.mark.parametrize(("resource", "scope"), [(False, None), (True, None), (False, "copy")])
def test_training_goes_on_in_the_other_engine(engines, tmp_path, resource, scope):
    check_round_trip(*engines, tmp_path, resource, scope)


@pytest.mark.parametrize(("resource", "scope"), [(False, None), (True, "copy")])
def test_training_goes_on_in_shoal(shoal, tmp_path, resource, scope):
    check_round_trip(shoal, shoal, tmp_path, resource, scope)


def collatz_graph(tf):
    n = tf.placeholder(tf.int32, [], name="n")

    def step(n, count):
        return tf.cond(tf.equal(n % 2, 0), lambda: n // 2, lambda: 3 * n + 1), count + 1

    tf.identity(tf.while_loop(lambda n, _: n > 1, step, [n, 0])[1], name="steps")
    return tf.get_default_graph().as_graph_def().SerializeToString()


def import_with_input(tf, serialized):
    graph_def = tf.GraphDef.FromString(serialized)
    steps, op = tf.import_graph_def(graph_def, {"n:0": tf.constant(27)}, ["steps:0", "steps"])
    with tf.Session() as sess:
        return [sess.run(steps), steps.name, op.name]


def test_import_graph_def_maps_inputs_and_names_nodes(engines):
    writer, reader = engines
    assert reader(import_with_input, writer(collatz_graph)) == [
        111,
        "import/steps:0",
        "import/steps",
    ]


def test_each_import_has_loops_of_its_own(stock):
    graph_def = tf.GraphDef.FromString(stock.run(collatz_graph))
    [first] = tf.import_graph_def(graph_def, None, ["steps:0"], name="")
    [second] = tf.import_graph_def(graph_def, {"n": first}, ["steps:0"])
    [third] = tf.import_graph_def(graph_def, {"n": second}, ["steps:0"])
    results = [first, second, third]
    assert [t.name for t in results] == ["steps:0", "import/steps:0", "import_1/steps:0"]
    assert tf.Session().run(results, {"n:0": 27}) == [111, 69, 14]


def export_queue_runner(tf, path, as_text):
    queue = tf.FIFOQueue(2, tf.int32, name="queue")
    counter = tf.Variable(0, collections=["local_variables"])
    tf.train.add_queue_runner(tf.train.QueueRunner(queue, [queue.enqueue(counter.count_up_to(3))]))
    tf.add_to_collection("next", queue.dequeue())
    tf.train.export_meta_graph(path, as_text=as_text, strip_default_attrs=True)


def drain_queue(tf, path):
    tf.train.import_meta_graph(path)
    with tf.Session() as sess:
        sess.run(tf.local_variables_initializer())
        threads = tf.train.start_queue_runners(sess)
        values = [sess.run(tf.get_collection("next")[0]) for _ in range(3)]
        for thread in threads:
            thread.join()
        return values


@pytest.mark.parametrize("as_text", [False, True])
def test_queue_runners_go_both_ways(engines, tmp_path, as_text):
    writer, reader = engines
    writer(export_queue_runner, f"{tmp_path}/graph", as_text)
    assert reader(drain_queue, f"{tmp_path}/graph") == [0, 1, 2]


def test_a_bad_import_adds_nothing(shoal):
    good = tf.GraphDef.FromString(shoal(collatz_graph))
    strange = tf.GraphDef(node=[*good.node, tf.NodeDef(name="odd", op="NoSuchOp")])
    dangling = tf.GraphDef(node=good.node[1:])
    number = tf.constant(1.5)
    for error, text, arguments in [
        (tf.errors.NotFoundError, "NoSuchOp.*'odd'", [strange]),
        (ValueError, "'n", [dangling]),
        (ValueError, "absent", [good, {"absent:0": number}]),
        (ValueError, "float32", [good, {"n:0": number}]),
        (ValueError, "absent", [good, None, ["absent"]]),
        (TypeError, "list", [good, None, "steps"]),
        (TypeError, "GraphDef", [good.SerializeToString()]),
    ]:
        with pytest.raises(error, match=text):
            tf.import_graph_def(*arguments)
    assert tf.get_default_graph().get_operations() == [number.op]


def test_an_export_can_leave_things_out():
    with tf.name_scope("part"), tf.device("/job:ps"):
        v = tf.Variable(2.0, name="v")
    with tf.name_scope("user"):
        tf.square(v)
    tf.add_to_collection(tf.GraphKeys.SAVERS, tf.train.Saver(name="first"))
    tf.add_to_collection("odd", object())
    whole = tf.train.Saver(name="second").export_meta_graph(clear_extraneous_savers=True)
    assert {n.name.split("/")[0] for n in whole.graph_def.node} == {"part", "user", "second"}
    assert not whole.collection_def["savers"].bytes_list.value
    assert "odd" not in whole.collection_def

    with pytest.raises(ValueError, match="needs 'part/v/read'"):
        tf.train.export_meta_graph(export_scope="user")
    part = tf.train.export_meta_graph(
        export_scope="part", clear_devices=True, collection_list=["variables"]
    )
    with tf.Graph().as_default(), tf.Session() as sess:
        assert isinstance(tf.train.import_meta_graph(part), tf.train.Saver)
        sess.run(tf.global_variables_initializer())
        assert sess.run("v:0") == 2
        assert tf.trainable_variables() == []


def test_graph_files_are_read_however_they_were_saved(tmp_path):
    tf.constant("é", name="c")
    path = tmp_path / "new" / "graph.meta"
    tf.train.export_meta_graph(path, as_text=True)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    tf.train.import_meta_graph(path, import_scope="again")
    assert tf.Session().run("again/c:0") == "é".encode()

    graph = tf.get_default_graph()
    written = tf.train.write_graph(graph, tmp_path, "graph.pb", as_text=False)
    assert tf.GraphDef.FromString(tf.gfile.GFile(written, "rb").read()) == graph.as_graph_def()

    whole = tf.train.export_meta_graph().SerializeToString()
    for damaged in (b"", whole[:-3], b"\xff" * 9):
        path.write_bytes(damaged)
        with pytest.raises(tf.errors.DataLossError, match=str(path)):
            tf.train.import_meta_graph(path)
    with pytest.raises(OSError, match="absent"):
        tf.train.import_meta_graph(tmp_path / "absent")


def branching_graph(tf):
    x, y = (tf.placeholder(tf.float32, [], name=name) for name in "xy")
    inner = lambda: tf.cond(y > 0, lambda: x * y, lambda: y * y)  # noqa: E731
    tf.identity(tf.cond(x > 0, inner, lambda: 3 * x) + x + y, name="z")
    return tf.get_default_graph().as_graph_def().SerializeToString()


def test_gradients_pass_imported_branches(stock):
    graph_def = tf.GraphDef.FromString(stock.run(branching_graph))
    x, y, z = tf.import_graph_def(graph_def, None, ["x:0", "y:0", "z:0"])
    sess, gradients = tf.Session(), tf.gradients(z, [x, y])
    for point, slopes in [((2, 5), [6, 3]), ((2, -5), [1, -9]), ((-2, 5), [4, 1])]:
        assert sess.run(gradients, {(x, y): point}) == slopes
