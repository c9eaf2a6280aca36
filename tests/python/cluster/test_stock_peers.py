"""Stock TensorFlow speaks gRPC, which is not served. Both directions say so."""

import json

import pytest

import shoal.v1 as tf

STOCK_WORKER = """
import json, sys
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
server = tf.train.Server(json.loads(sys.argv[1]), "worker", 0)
print("stock is serving")
tf.Session(server.target).run(tf.constant(1))
"""


def test_a_stock_task_is_recognised_as_caller_and_as_listener(tasks, oracle_python):
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps = tasks.serve(cluster, "ps")
    stock = tasks.command(oracle_python, "-c", STOCK_WORKER, json.dumps(cluster), PYTHONPATH="")
    stock.line_with("stock is serving")
    assert "speaks gRPC" in ps.line_with("closed a connection")

    session = tasks.session(f"grpc://{ps.address}")
    with tf.device("/job:worker"), pytest.raises(tf.errors.UnimplementedError, match="speaks gRPC"):
        session.run(tf.constant(1))
    with tf.device("/job:ps"):
        assert session.run(tf.constant(2)) == 2
