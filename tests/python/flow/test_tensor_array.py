import numpy as np
import pytest

import shoal.v1 as tf


def used(tf, use):
    x = np.arange(12, dtype=np.float32).reshape(4, 3)

    def array(size, **options):
        return tf.TensorArray(tf.float32, size, **options)

    def grad_of_flow():
        forward = array(2).unstack(x[:2])
        added = forward.grad("a").write(1, x[2]).write(1, x[3])
        return [forward.grad(source, added.flow).stack() for source in "ab"]

    def from_handle():
        first = array(2).write(1, x[0])
        return tf.TensorArray(tf.float32, handle=first.handle, flow=first.flow).read(1)

    uses = {
        "read": lambda: array(2).write(0, x[0]).write(1, x[1]).identity().read(1),
        "unwritten": lambda: array(3, element_shape=[2]).write(1, [1, 2]).stack(),
        "empty": lambda: [
            array(0, element_shape=[2, 3]).stack(),
            array(0, element_shape=[2, 3]).concat(),
        ],
        "grown": lambda: array(1, dynamic_size=True).write(4, 1.0).size(),
        "gather": lambda: array(4).scatter([3, 1, 0, 2], x).gather([1, 3]),
        "even split": lambda: array(2).split(x, [2, 2]).read(1),
        "uneven split": lambda: array(3, infer_shape=False).split(x, [1, 0, 3]).concat(),
        "strings": lambda: tf.TensorArray(tf.string, 2).unstack(["a", "b"]).stack(),
        "grad": grad_of_flow,
        "handle": from_handle,
    }
    results = uses[use]()
    with tf.Session() as session:
        values = session.run(results)
    for tensor, value in zip(tf.nest.flatten(results), tf.nest.flatten(values), strict=True):
        assert tensor.shape.is_compatible_with(np.shape(value))
    return values


@pytest.mark.parametrize(
    "use",
    [
        "read",
        "unwritten",
        "empty",
        "grown",
        "gather",
        "even split",
        "uneven split",
        "strings",
        "grad",
        "handle",
    ],
)
def test_values_are_stock_s(stock, use):
    stock.check(used, use)


def test_reads_learn_their_shape_from_writes():
    def written(**options):
        return tf.TensorArray(tf.float32, 4, **options).write(0, tf.zeros([2, 3]))

    assert written().read(1).shape.as_list() == [2, 3]
    assert written().gather([1]).shape.as_list() == [1, 2, 3]
    assert written().stack().shape.as_list() == [4, 2, 3]
    assert written().concat().shape.as_list() == [8, 3]
    assert written(dynamic_size=True).stack().shape.as_list() == [None, 2, 3]
    assert written(infer_shape=False).read(1).shape.ndims is None
    with pytest.raises(ValueError, match="cannot hold"):
        written().write(1, tf.zeros([2, 3], tf.int32))


def misused(tf, mistake):
    array = tf.TensorArray(tf.float32, 2)

    def read_after_close():
        written = array.write(0, 1.0)
        with tf.control_dependencies([written.flow]), tf.control_dependencies([written.close()]):
            return written.read(0)

    mistakes = {
        "no size": lambda: tf.TensorArray(tf.float32),
        "handle without flow": lambda: tf.TensorArray(tf.float32, handle=array.handle),
        "handle and size": lambda: tf.TensorArray(
            tf.float32, 2, handle=array.handle, flow=array.flow
        ),
        "other shape": lambda: array.write(0, [1.0]).write(1, [1.0, 2.0]).flow,
        "closed": read_after_close,
    }
    with tf.Session() as session:
        session.run(mistakes[mistake]())


@pytest.mark.parametrize(
    "mistake", ["no size", "handle without flow", "handle and size", "other shape", "closed"]
)
def test_mistakes_raise_what_stock_raises(stock, mistake):
    stock.check_fails(misused, mistake)


def on_task(task):
    return tf.device(f"/job:worker/task:{task}/cpu:0")


def declared_on_task_0(size):
    with on_task(0):
        return tf.TensorArray(tf.float32, size)


def tasks_with_array_nodes(fetches):
    """The tasks that ran a node of a TensorArray op, or a node whose name places it under one."""
    workers, _ = tf.test.create_local_cluster(3, 0)
    trace = tf.RunMetadata()
    with tf.Session(workers[0].target) as session:
        session.run(
            fetches, options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), run_metadata=trace
        )
    nodes = tf.get_default_graph().get_operations()
    by_type = {op.name for op in nodes if op.type.startswith("TensorArray")}
    by_name = {op.name for op in nodes if "/TensorArray" in op.name}
    ran = {
        tf.DeviceSpec.from_string(device.device).task: {
            node.node_name for node in device.node_stats
        }
        for device in trace.step_stats.dev_stats
    }
    return [[task for task in ran if ran[task] & names] for names in (by_type, by_name)]


def test_the_first_write_unstack_or_split_decides_the_task():
    arrays = [declared_on_task_0(size) for size in (2, 3, 2)]
    with on_task(1):
        written = arrays[0].write(0, 4.0)
        unstacked = arrays[1].unstack([4.0, 5.0])
        split = arrays[2].split([4.0, 5.0], [1, 1])
    with on_task(2):
        written, unstacked = written.write(1, 6.0), unstacked.write(2, 6.0)
    flows = [array.flow for array in (written, written.grad("source"), unstacked, split)]
    assert tasks_with_array_nodes(flows) == [[1], [1]]


def test_a_first_write_inside_a_loop_decides_the_task():
    def fill(i, array):
        with on_task(1):
            return i + 1, array.write(i, 4.0)

    filled = tf.while_loop(lambda i, _: i < 2, fill, [0, declared_on_task_0(2)])[1]
    assert tasks_with_array_nodes(filled.flow) == [[1], [1]]


def test_a_use_that_is_built_before_the_first_write_does_not_decide_the_task():
    array = tf.TensorArray(tf.float32, 1, dynamic_size=True)
    with on_task(2):
        size = array.size()
    with on_task(1):
        written = array.write(0, np.float32(4))
    assert tasks_with_array_nodes([size, written.flow]) == [[1], [1]]
