"""The ops that only route tokens, wired by hand, and graphs that wire them wrongly."""

import numpy as np
import pytest

import shoal.v1 as tf


def stop_gradient(tf):
    x = tf.constant([[1.0, 2.0]])
    y = tf.raw_ops.StopGradient(input=x)
    with tf.Session() as session:
        return session.run([y, tf.gradients(y * x, x)])


def control_trigger(tf):
    untaken, _ = tf.raw_ops.Switch(data=1.0, pred=tf.placeholder_with_default(True, []))
    with tf.control_dependencies([tf.identity(untaken)]):
        trigger = tf.raw_ops.ControlTrigger()
    with tf.control_dependencies([trigger]):
        alive = tf.constant(7)
    with tf.Session() as session:
        return session.run(alive)


def loop_over_a_ref(tf):
    raw = tf.raw_ops
    count = tf.Variable(0, use_resource=False)
    entered = raw.RefEnter(data=count.op.outputs[0], frame_name="loop")
    limit, one = (raw.Enter(data=x, frame_name="loop", is_constant=True) for x in (5, 1))
    merged, _ = raw.RefMerge(inputs=[entered, entered], name="merge")
    done, going = raw.RefSwitch(data=merged, pred=raw.LoopCond(input=merged < limit))
    raw.RefNextIteration(data=raw.AssignAdd(ref=going, value=one), name="next")
    raw.AssignAdd(ref=raw.RefExit(data=done), value=100, name="result")
    graph_def = tf.get_default_graph().as_graph_def()
    next(node for node in graph_def.node if node.name == "merge").input[1] = "next"
    with tf.Graph().as_default():
        tf.import_graph_def(graph_def, name="")
        with tf.Session() as session:
            session.run(count.initializer.name)
            return [session.run("result:0"), session.run(count.name)]


@pytest.mark.parametrize(
    ("program", "expected"),
    [(stop_gradient, [[[1, 2]], [[[1, 2]]]]), (control_trigger, 7), (loop_over_a_ref, [105, 105])],
)
def test_results_are_stock_s(stock, program, expected):
    np.testing.assert_equal(stock.check(program), expected)


def rewired(build, node_name, inputs):
    """A session on the graph that `build` makes, with other inputs for one node."""
    with tf.Graph().as_default() as original:
        tf.constant(3.0, name="sound")
        build()
    graph_def = original.as_graph_def()
    next(node for node in graph_def.node if node.name == node_name).input[:] = inputs
    tf.import_graph_def(graph_def, name="")
    return tf.Session()


def test_a_cycle_is_refused_by_name():
    def build():
        tf.identity(tf.identity(1.0, name="first"), name="second")

    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=r"first|second"):
        rewired(build, "first", ["second"]).run("second:0")


def test_inputs_from_two_frames_are_refused_and_the_session_goes_on():
    with tf.Session() as session:
        inside = tf.raw_ops.Enter(data=1.0, frame_name="loop")
        mixed = tf.raw_ops.Exit(data=tf.add(inside, 2.0, name="mixed"))
        with pytest.raises(tf.errors.InvalidArgumentError, match="mixed"):
            session.run(mixed)
        assert session.run(tf.constant(3.0)) == 3.0


def test_an_exit_outside_any_loop_is_refused():
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="stray"):
        session.run(tf.raw_ops.Exit(data=1.0, name="stray"))


def test_a_loop_whose_condition_is_not_marked_cannot_hang_two_tasks():
    def build():
        with tf.device("/job:worker"):
            tf.while_loop(lambda i: i < 3, remote_increment, [0], name="loop")

    def remote_increment(i):
        with tf.device("/job:ps"):
            return i + 1

    workers, _ = tf.test.create_local_cluster(1, 1)
    rewired(build, "loop/Switch", ["loop/Merge", "loop/Less"]).close()
    with (
        tf.Session(workers[0].target) as session,
        pytest.raises(tf.errors.InvalidArgumentError, match="loop"),
    ):
        session.run("loop/Exit:0", options=tf.RunOptions(timeout_in_ms=60_000))
