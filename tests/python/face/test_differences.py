"""Where shoal.v1 follows TensorFlow 1.14, or goes further, and so the oracle cannot judge."""

import numpy as np
import pytest

import shoal.v1 as tf


def run(fetches):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches)


def test_constants_from_ranges_dimensions_and_lists_of_arrays():
    grid = tf.constant(range(6), shape=[2, 3])
    assert grid.dtype == tf.int32 and run(grid).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert run(tf.reshape(grid, [grid.shape[1], -1])).shape == (3, 2)
    assert run(tf.constant([np.ones(2), np.zeros(2)])).tolist() == [[1, 1], [0, 0]]
    assert tf.constant(1j).dtype == tf.complex64


@pytest.mark.parametrize(("value", "dtype"), [(128, tf.int8), ([-1], tf.uint32), (2**64, None)])
def test_an_int_that_does_not_fit_is_refused(value, dtype):
    with pytest.raises(TypeError):
        tf.constant(value, dtype)


def test_a_plain_number_takes_the_type_of_the_tensor_on_either_side():
    assert run(tf.multiply(2, tf.constant(1.5, tf.float64))).dtype == np.float64


def test_a_tensor_has_no_truth_value_and_no_members():
    x = tf.constant([1, 2])
    for use in (bool, list, np.asarray):
        with pytest.raises(TypeError):
            use(x)


def test_the_names_before_version_1():
    x = tf.constant([[1.0, 2.0]])
    rows = tf.unpack(tf.pack([tf.mul(x, 2), tf.sub(x, 1), tf.neg(x), tf.inv(x)]))
    assert run(tf.concat(0, rows)).tolist() == [[2, 4], [0, 1], [-1, -2], [1, 0.5]]
    assert run(tf.select([False, True], *tf.unpack(tf.concat(0, rows[:2])))).tolist() == [0, 4]
    assert [part.tolist() for part in run(tf.split(1, 2, x))] == [[[1]], [[2]]]


def test_saturate_cast_stays_within_a_type_whose_maximum_floats_cannot_hold():
    got = run(tf.saturate_cast(tf.constant([1e30, -1e30]), tf.int32))
    assert got.tolist() == [2**31 - 128, -(2**31)]


def test_each_part_gets_its_own_elements_of_a_constant_initializer():
    whole = np.arange(12, dtype=np.float32).reshape(3, 4)
    cut = tf.fixed_size_partitioner(2, axis=1)
    variable = tf.get_variable(
        "v", [3, 4], initializer=tf.constant_initializer(whole), partitioner=cut
    )
    np.testing.assert_array_equal(run(tf.convert_to_tensor(variable)), whole)
    np.testing.assert_array_equal(np.hstack(run(variable.assign_add(whole))), 2 * whole)


def test_a_caching_device_may_be_a_function():
    variable = tf.Variable(1.0, caching_device=lambda op: "/job:localhost")
    assert (variable + 1).op.inputs[0].device == "/job:localhost" and run(variable + 1) == 2


def test_a_registered_class_converts():
    class Metres(float):
        pass

    tf.register_tensor_conversion_function(Metres, lambda value, **_: tf.constant(100 * value))
    assert run(tf.constant(1.0) + Metres(2)) == 201


def test_print_writes_structures_and_tensors(capfd):
    run(tf.print("got", {"k": tf.constant([1, 2])}, tf.constant(3), sep="|"))
    assert capfd.readouterr().err.endswith("got|{'k': [1 2]}|3\n")


def test_the_graph_def_can_carry_static_shapes():
    tf.placeholder(tf.float32, [None, 2])
    (node,) = tf.get_default_graph().as_graph_def(add_shapes=True).node
    assert tf.TensorShape(node.attr["_output_shapes"].list.shape[0]).as_list() == [None, 2]


def test_a_server_takes_port_0_and_can_stop():
    server = tf.train.Server({"ps": {3: "127.0.0.1:0"}}, start=False)
    server.start()
    address = server.server_def.cluster.job[0].tasks[3]
    assert server.target == f"grpc://{address}" and not address.endswith(":0")
    variable = tf.Variable(5)
    with tf.Session(server.target) as session:
        session.run(variable.initializer)
        assert [d.name for d in session.list_devices()] == ["/job:ps/replica:0/task:3/device:CPU:0"]
    server.stop()
    server.join()
    again = tf.train.Server(server.server_def)
    with tf.Session(again.target) as session:
        assert not session.run(tf.is_variable_initialized(variable))
    again.stop()


def test_a_server_that_cannot_start_says_why():
    first = tf.train.Server.create_local_server()
    address = first.target.removeprefix("grpc://")
    with pytest.raises(tf.errors.OpError, match=address.rpartition(":")[2]):
        tf.train.Server({"ps": [address]})
    first.stop()
    with pytest.raises(tf.errors.InvalidArgumentError, match="worker"):
        tf.train.Server({"ps": ["localhost:0"]}, job_name="worker", task_index=0)
    with pytest.raises(tf.errors.NotFoundError, match="pigeon"):
        tf.train.Server({"ps": ["localhost:0"]}, protocol="pigeon")


def test_a_servers_config_applies_to_its_sessions():
    server = tf.train.Server.create_local_server(tf.ConfigProto(operation_timeout_in_ms=50))
    with tf.Session(server.target) as session, pytest.raises(tf.errors.DeadlineExceededError):
        session.run(tf.FIFOQueue(1, tf.int32).dequeue())
    server.stop()
