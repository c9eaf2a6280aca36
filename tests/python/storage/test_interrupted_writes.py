"""Saves and event files under signal handlers, forks, exits and a disk that is full for a while."""

import os
import signal
import socket
import subprocess
import sys
import threading

import pytest

import shoal.v1 as tf
from support.saving import file_size_limit


def run_python(source, *args):
    command = [sys.executable, "-c", "import os, resource, sys, shoal.v1 as tf\n" + source, *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)


def steps_in(directory):
    [path] = directory.glob("events*")
    first, *events = tf.train.summary_iterator(path)
    assert first.file_version == "brain.Event:2"
    return [event.step for event in events]


SAVES_IN_A_HANDLER = """
import signal, threading
folder = sys.argv[1]
weights = tf.Variable(tf.range(1 << 16), name="weights")
saver, sess = tf.train.Saver(sharded=True), tf.Session()
sess.run(weights.initializer)
handled, is_ready = [], threading.Event()

def handler(*_):
    saver.save(sess, folder + ("/handler", "/main")[len(handled) % 2])
    tf.summary.FileWriterCache.get(folder).add_event(tf.Event(step=-1))
    tf.logging.warning("saved %s", saver.last_checkpoints)
    handled.append(None)
    if len(handled) < 20:
        signal.setitimer(signal.ITIMER_REAL, 0.0007 * len(handled))

signal.signal(signal.SIGALRM, handler)
signal.setitimer(signal.ITIMER_REAL, 0.001)
while len(handled) < 20:
    saver.save(sess, folder + "/main")
    tf.summary.FileWriterCache.get(folder).add_event(tf.Event(step=1))
    tf.logging.warning("saved")
"""


def test_a_signal_handler_saves_writes_and_logs_while_the_program_does(tmp_path):
    assert "Traceback" not in run_python(SAVES_IN_A_HANDLER, tmp_path).stderr
    for name in ("handler", "main"):
        assert tf.train.load_variable(tmp_path / name, "weights")[-1] == (1 << 16) - 1
    events = [e for path in tmp_path.glob("events*") for e in tf.train.summary_iterator(path)]
    assert sum(event.step == -1 for event in events) == 20
    assert not [name for name in os.listdir(tmp_path) if "temp" in name or "tmp" in name]


def test_a_handler_saves_while_the_first_save_waits_for_the_master(tmp_path):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    variable, servers = tf.Variable(3, name="v"), []
    saver = tf.train.Saver()
    sess = tf.Session(f"grpc://{address}", config=tf.ConfigProto(operation_timeout_in_ms=60000))

    def handler(*_):
        servers.append(tf.train.Server({"local": [address]}))
        sess.run(variable.initializer)
        saver.save(sess, tmp_path / "handler")

    previous = signal.signal(signal.SIGUSR1, handler)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGUSR1))
    try:
        timer.start()
        saver.save(sess, tmp_path / "main")
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, previous)
    assert [tf.train.load_variable(tmp_path / name, "v") for name in ("handler", "main")] == [3, 3]
    sess.close()
    servers[0].stop()


def test_a_log_line_inside_another_is_no_error():
    source = """
import io
class Interrupted(io.RawIOBase):
    def writable(self):
        return True
    def fileno(self):
        return 2
    def write(self, data):
        if b"outer" in bytes(data):
            tf.logging.error("inner")
        return os.write(2, data)
sys.stderr = io.TextIOWrapper(io.BufferedWriter(Interrupted()))
tf.logging.error("outer")
"""
    lines = run_python(source).stderr.splitlines()
    assert sorted(lines) == ["ERROR:tensorflow:inner", "ERROR:tensorflow:outer"]


def test_a_meta_graph_that_does_not_fit_leaves_the_checkpoint_as_it_was(tmp_path):
    variable = tf.Variable(1, name="v")
    tf.constant(bytes(1 << 16))
    sess, saver = tf.Session(), tf.train.Saver(max_to_keep=1)
    sess.run(variable.initializer)
    prefix = saver.save(sess, tmp_path / "m")
    before = sorted(os.listdir(tmp_path))
    variable.load(2, sess)
    with pytest.raises(tf.errors.ResourceExhaustedError), file_size_limit(1 << 15):
        saver.save(sess, tmp_path / "m")
    assert (tf.train.load_variable(prefix, "v"), sorted(os.listdir(tmp_path))) == (1, before)


def test_training_outlasts_a_full_disk_and_loses_no_event(tmp_path):
    step = tf.train.get_or_create_global_step()
    train = step.assign_add(1)
    hook = tf.train.SummarySaverHook(
        1, summary_writer=tf.summary.FileWriter(tmp_path), summary_op=tf.summary.scalar("s", step)
    )
    with tf.train.MonitoredSession(hooks=[hook]) as session:
        session.run(train)
        [path] = tmp_path.glob("events*")
        before = path.read_bytes()
        with file_size_limit(len(before) + 5):
            for _ in range(5):
                session.run(train)
        assert path.read_bytes() == before
    events = tf.train.summary_iterator(path)
    assert sum(event.HasField("summary") for event in events) == 6


def test_a_writer_starts_on_a_full_disk(tmp_path):
    with file_size_limit(1):
        writer = tf.summary.FileWriter(tmp_path)
        writer.add_event(tf.Event(step=1))
        writer.flush()
    writer.close()
    assert steps_in(tmp_path) == [1]


WAITS = """
writer = tf.summary.FileWriter(sys.argv[1])
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
writer.add_event(tf.Event(step=1))
"""


def test_waiting_events_are_written_at_exit_and_only_by_the_parent(tmp_path):
    ending = """
import threading
threading.Thread(target=lambda held: threading.Event().wait(), args=[writer], daemon=True).start()
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
if os.fork() == 0:
    writer.add_event(tf.Event(step=2))
    sys.exit()
os.wait()
"""
    run_python(WAITS + ending, tmp_path)
    assert steps_in(tmp_path) == [2, 1]


def test_events_that_never_fit_are_reported(tmp_path):
    assert "1 events are lost" in run_python(WAITS, tmp_path).stderr
    assert steps_in(tmp_path) == []


def test_a_gfile_holds_nothing_back(tmp_path):
    source = """
file = tf.gfile.GFile(sys.argv[1], "w")
file.write("once")
if os.fork() == 0:
    sys.exit()
os.wait()
os._exit(0)
"""
    run_python(source, tmp_path / "file")
    assert (tmp_path / "file").read_text() == "once"
    with pytest.raises(tf.errors.ResourceExhaustedError, match="file"), file_size_limit(6):
        tf.gfile.GFile(tmp_path / "file", "a").write("too much")
