"""A Python function runs only in the process that built its node."""

import os

import pytest

import shoal.v1 as tf

FRONTEND = """
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
number = tf.py_func(lambda x: x + x, [2.0], tf.float32)
eager = tf.py_function(lambda x: tf.square(x).numpy(), [number], tf.float32)
rows = tf.data.Dataset.from_generator(lambda: ["a", "b"], tf.string).batch(5)
words = tf.data.make_one_shot_iterator(rows).get_next()
guessed = tf.raw_ops.PyFunc(input=[2.0], token="pyfunc_0", Tout=[tf.float32])
with tf.Session(tf.train.Server.create_local_server().target) as session:
    print("results:", *session.run([number, eager, words]))
    try:
        session.run(guessed)
    except tf.errors.InvalidArgumentError as error:
        print("refused:", error.message)
"""


def test_a_task_in_another_process_explains_itself(tasks):
    cluster = tasks.free_cluster(ps=1, worker=1)
    tasks.serve(cluster, "ps")
    session = tasks.session(tasks.here(cluster, "worker").target)
    assert session.run(tf.py_func(lambda: 1, [], tf.int64)) == 1
    with tf.device("/job:ps"):
        far = tf.py_func(lambda: 1, [], tf.int64)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)/job:ps.*not in this task's"):
        session.run(far)


def test_a_server_calls_the_functions_of_tensorflow_in_its_process(tasks):
    python = os.environ["SHOAL_ORACLE_2_15_PYTHON"]
    process = tasks.command(python, "-m", "shoal", "run", "--frontend=tensorflow", "-c", FRONTEND)
    assert process.status() == 0, process.output
    assert "results: 4.0 16.0 [b'a' b'b']" in process.output
    assert "not in this task's process" in process.output.partition("refused:")[2]
