"""The names that a task's device answers to, and nodes that ask for one that is not there."""

import pytest

import shoal.v1 as tf


def five_on(device):
    with tf.device(device):
        return tf.constant(2) + 3


def test_device_count_gives_a_session_more_cpu_devices():
    total = five_on("/cpu:1")
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        assert session.run(total) == 5
        assert [device.name[-5:] for device in session.list_devices()] == ["CPU:0", "CPU:1"]
        with pytest.raises(tf.errors.InvalidArgumentError, match="only CPU:0 to CPU:1"):
            session.run(five_on("/cpu:2"))
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="CPU:1"):
        session.run(total)


def test_a_servers_device_count_holds_for_its_sessions():
    server = tf.train.Server.create_local_server(tf.ConfigProto(device_count={"CPU": 3}))
    with tf.device("/cpu:2"):
        count = tf.Variable(0)
    with tf.Session(server.target) as session:
        session.run(count.initializer)
        assert session.run(count.assign_add(five_on("/cpu:1"))) == 5
    server.stop()


@pytest.mark.parametrize("job", ["local", "localhost"])
def test_a_local_server_has_the_job_name_of_any_release(job):
    server = tf.train.Server.create_local_server()
    assert server.server_def.job_name == "local"
    with tf.Session(server.target) as session:
        assert session.run(five_on(f"/job:{job}/task:0")) == 5
    server.stop()


@pytest.mark.parametrize(
    "open_session",
    [
        tf.InteractiveSession,
        lambda: tf.Session(config=tf.ConfigProto(graph_options={"place_pruned_graph": True})),
    ],
)
def test_a_session_may_place_only_what_a_step_needs(open_session):
    session = open_session()
    unplaced = five_on("/gpu:0")
    assert session.run(tf.constant(6)) == 6
    with pytest.raises(tf.errors.InvalidArgumentError, match="GPU:0"):
        session.run(unplaced)
    session.close()
