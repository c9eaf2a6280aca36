"""SaveV2 reads variables in pieces, on its own task or another, and nobody can tell."""

import concurrent.futures
import time

import numpy as np
import pytest

import shoal.v1 as tf


@pytest.fixture
def session():
    """A session of a worker, with two ps."""
    servers = [tf.train.Server({"ps": ["localhost:0"] * 2}, task_index=i) for i in range(2)]
    cluster = {"ps": [s.target.removeprefix("grpc://") for s in servers], "worker": ["localhost:0"]}
    servers.append(tf.train.Server(cluster, job_name="worker"))
    with tf.Session(servers[-1].target) as made:
        yield made
    for server in servers:
        server.stop()


@pytest.fixture(params=["/job:worker", "/job:ps/task:0"], ids=["own task", "other task"])
def device(request):
    return request.param


both_kinds = pytest.mark.parametrize("resource", [False, True], ids=["ref", "resource"])


def save(prefix, **tensors):
    return tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=list(tensors.values()),
    )


def load(prefix, name):
    return tf.train.load_variable(str(prefix), name)


@both_kinds
def test_variables_of_several_tasks_make_one_file(session, tmp_path, resource):
    values = {
        "large": np.arange(900_001, dtype=np.float64),
        "empty": np.zeros([0, 3], np.int16),
        "flags": np.array([True, False, True]),
        "half": np.float16(1.5),
        "step": np.int64(7),
        "words": np.array([b"one", b"", b"three"], object),
    }
    devices = ["/job:ps/task:0", "/job:ps/task:1", "/job:worker"]
    for number, device in enumerate(devices):
        with tf.device(device):
            for name, value in values.items():
                tf.Variable(value, name=f"{name}{number}", use_resource=resource)
    saver = tf.train.Saver()
    session.run(tf.global_variables_initializer())
    prefixes = [saver.save(session, f"{tmp_path}/m", n, write_meta_graph=False) for n in range(2)]
    for number in range(len(devices)):
        for name, value in values.items():
            np.testing.assert_array_equal(load(prefixes[1], f"{name}{number}"), value)
    first, second = (path.read_bytes() for path in sorted(tmp_path.glob("*.data-*")))
    assert first == second


def test_a_value_that_was_read_before_an_update_is_saved_as_it_was(session, tmp_path, device):
    with tf.device(device):
        variable = tf.Variable(1, use_resource=True)
        before = variable.read_value()
        with tf.control_dependencies([before]):
            update = variable.assign_add(1).op
    with tf.control_dependencies([update]):
        saved = save(tmp_path / "m", before=before, after=variable.read_value())
    session.run(variable.initializer)
    session.run(saved)
    assert (load(tmp_path / "m", "before"), load(tmp_path / "m", "after")) == (1, 2)


def test_a_ref_is_saved_after_the_updates_that_the_save_waits_for(session, tmp_path, device):
    with tf.device(device):
        variable = tf.Variable(1, use_resource=False)
    with tf.device("/job:ps/task:1"):
        amount = tf.reduce_sum(tf.ones([100_000], tf.int32))
    with tf.control_dependencies([tf.assign_add(variable, amount)]):
        saved = save(tmp_path / "m", v=variable.op.outputs[0])
    session.run(variable.initializer)
    session.run(saved)
    assert load(tmp_path / "m", "v") == 100_001


@both_kinds
def test_a_save_in_a_branch_or_a_loop_runs_only_if_that_does(session, tmp_path, device, resource):
    with tf.device(device):
        variable = tf.Variable([4, 5], use_resource=resource)

    def saving(name, result):
        with tf.control_dependencies([save(tmp_path / name, v=variable.read_value())]):
            return tf.identity(result)

    wanted = tf.placeholder(tf.int32, [])
    branch = tf.cond(wanted > 0, lambda: saving("branch", 1), lambda: 0)
    loop = tf.while_loop(lambda i: i < wanted, lambda i: saving("loop", i + 1), [0])
    session.run(variable.initializer)
    assert session.run([branch, loop], {wanted: 0}) == [0, 0]
    assert list(tmp_path.iterdir()) == []
    assert session.run([branch, loop], {wanted: 2}) == [1, 2]
    assert (
        load(tmp_path / "branch", "v").tolist() == load(tmp_path / "loop", "v").tolist() == [4, 5]
    )


def planned_ops(session, fetches):
    options, plan = tf.RunOptions(output_partition_graphs=True), tf.RunMetadata()
    session.run(fetches, options=options, run_metadata=plan)
    return {node.op for graph in plan.partition_graphs for node in graph.node}


def test_each_iteration_of_a_loop_saves_in_pieces(session, tmp_path):
    with tf.device("/job:ps/task:0"):
        variable = tf.Variable(np.zeros(500_000, np.int64), use_resource=True)

    def body(i):
        with tf.control_dependencies([variable.assign_add(tf.fill([500_000], i)).op]):
            saved = tf.raw_ops.SaveV2(
                prefix=tf.strings.join([f"{tmp_path}/m", tf.as_string(i)]),
                tensor_names=["v"],
                shape_and_slices=[""],
                tensors=[variable.read_value()],
            )
        with tf.control_dependencies([saved]):
            return i + 1

    session.run(variable.initializer)
    loop = tf.while_loop(lambda i: i < 4, body, [np.int64(0)])
    assert "_ReadPieces" in planned_ops(session, loop)
    assert [set(load(tmp_path / f"m{i}", "v")) for i in range(4)] == [{0}, {1}, {3}, {6}]


@pytest.mark.parametrize("count", [0, 60_000])
@pytest.mark.parametrize("kind", ["numbers", "strings", "dense", "dense with vector keys"])
def test_a_look_up_table_is_saved_in_pieces_as_it_is_exported(
    session, tmp_path, device, kind, count
):
    keys = tf.range(count, dtype=tf.int64) * 7 + 1
    values = tf.cast(tf.stack([keys, -keys, keys], 1), tf.float32)
    tables = tf.lookup.experimental
    with tf.device(device):
        if kind == "numbers":
            table = tables.MutableHashTable(tf.int64, tf.float32, [0.0] * 3, name="t")
        elif kind == "strings":
            keys, values = tf.as_string(keys, width=20), tf.as_string(keys)
            table = tables.MutableHashTable(tf.string, tf.string, "", name="t")
        elif kind == "dense":
            table = tables.DenseHashTable(tf.int64, tf.float32, [0.0] * 3, -1, -2, 8, name="t")
        else:
            keys = tf.stack([keys, keys + 1], 1)
            marks = [-1, -1], [-2, -2]
            table = tables.DenseHashTable(tf.int64, tf.float32, [0.0] * 3, *marks, 8, name="t")
    session.run(table.insert(keys, values))
    session.run(table.remove(keys[::5]))
    saved_keys, saved_values = table.export()
    saved = save(tmp_path / "m", keys=saved_keys, values=saved_values)
    assert "_DeferredExport" in planned_ops(session, saved)
    for name, exported in zip(["keys", "values"], session.run(table.export()), strict=True):
        np.testing.assert_array_equal(load(tmp_path / "m", name), exported, strict=True)


@pytest.mark.parametrize("change", ["remove", "remove all", "import"])
def test_keys_that_leave_a_table_during_its_save_keep_their_values(
    session, tmp_path, device, change
):
    keys = tf.range(1000, dtype=tf.int64)
    with tf.device(device):
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1)
    session.run(table.insert(keys, keys + 5))
    saved_keys, saved_values = table.export()
    # The save waits for a queue, and meanwhile another step changes the table.
    with tf.device(device):
        gate = tf.FIFOQueue(1, tf.int32)
    with tf.control_dependencies([gate.dequeue()]):
        saved = save(tmp_path / "m", keys=saved_keys, values=saved_values)
    changed = {
        "remove": lambda: table.remove(tf.concat([keys[::2], keys[::4] + 5000], 0)),
        "remove all": lambda: table.remove(keys),
        "import": lambda: tf.raw_ops.LookupTableImportV2(
            table_handle=table.resource_handle, keys=keys[:3] + 2000, values=keys[:3] + 2005
        ),
    }[change]()
    opened = gate.enqueue(0)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        saving = pool.submit(session.run, saved)
        time.sleep(0.2)
        for step in (changed, changed, opened):
            session.run(step)
        saving.result()
    np.testing.assert_array_equal(load(tmp_path / "m", "values"), load(tmp_path / "m", "keys") + 5)


@both_kinds
def test_failures_name_their_cause_and_leave_nothing(session, tmp_path, device, resource):
    with tf.device(device):
        variable = tf.Variable([1, 2, 3], name="weights", use_resource=resource)
    misfit = tf.raw_ops.SaveV2(
        prefix=f"{tmp_path}/m",
        tensor_names=["v"],
        shape_and_slices=["4 0,2"],
        tensors=[variable.read_value()],
        name="misfit",
    )
    with pytest.raises(tf.errors.FailedPreconditionError, match="weights"):
        session.run(misfit)
    session.run(variable.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"'misfit'.*slice") as raised:
        session.run(misfit)
    assert raised.value.op is misfit
    assert list(tmp_path.iterdir()) == []


def test_a_trace_lists_the_read_and_the_save(session, tmp_path, device):
    with tf.device(device):
        variable = tf.Variable(1, use_resource=True)
        value = variable.read_value()
    saved, metadata = save(tmp_path / "m", v=value), tf.RunMetadata()
    session.run(variable.initializer)
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    session.run(saved, options=options, run_metadata=metadata)
    names = [node.node_name for task in metadata.step_stats.dev_stats for node in task.node_stats]
    for op in (saved, value.op, value.op.inputs[0].op):
        assert names.count(op.name) == 1


def test_a_resource_that_cannot_be_saved_is_named(session, tmp_path):
    queue = tf.FIFOQueue(1, tf.int32, name="line")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"queue '.*line' cannot be saved"):
        session.run(save(tmp_path / "m", q=queue.queue_ref))


def test_many_strings_are_saved_in_pieces_as_one_tensor(stock, session, tmp_path, device):
    def read(tf, prefix):
        return tf.train.load_variable(prefix, "words")

    words = np.array([b"%d" % i * (i % 13) for i in range(200_000)], object).reshape(-1, 2)
    first = tf.placeholder(tf.string, words.shape)
    with tf.device(device):
        variable = tf.Variable(first)
    session.run(variable.initializer, {first: words})
    ops = planned_ops(session, save(tmp_path / "model", words=variable))
    assert any("ReadPieces" in op for op in ops) == ("ps" in device)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".data-00000-of-00001", ".index"]
    np.testing.assert_array_equal(load(tmp_path / "model", "words"), words)
    np.testing.assert_array_equal(stock.run(read, str(tmp_path / "model")), words)
