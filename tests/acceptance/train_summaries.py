"""Summaries computed across tasks reach an event file in the format TensorBoard reads."""

import glob
import os
import struct
import tempfile

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

(worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=1)
START = np.array([-2, -0.5, 0.25, 1, 4], np.float32)


def masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def events(directory):
    """Checks the framing by hand, then against summary_iterator."""
    (path,) = glob.glob(os.path.join(directory, "events.out.tfevents.*"))
    found = []
    with open(path, "rb") as f:
        for header in iter(lambda: f.read(8), b""):
            assert f.read(4) == masked_crc32c(header)
            body = f.read(struct.unpack("<Q", header)[0])
            assert f.read(4) == masked_crc32c(body)
            found.append(tf.Event.FromString(body))
    assert (
        found == list(tf.train.summary_iterator(path)) and found[0].file_version == "brain.Event:2"
    )
    return found


def tagged(found, tag):
    return [(e.step, v) for e in found for v in e.summary.value if v.tag == tag]


with tf.device(tf.train.replica_device_setter(ps_tasks=1)):
    step = tf.train.get_or_create_global_step()
    w = tf.Variable(START, name="w")
    with tf.name_scope("train"):
        loss = tf.nn.l2_loss(w)
        tf.summary.scalar("loss", loss)
    with tf.device("/job:ps/task:0"):
        tf.summary.histogram("weights", w)
    merged = tf.summary.merge_all()
    with tf.control_dependencies([merged]):
        update = tf.train.GradientDescentOptimizer(0.5).minimize(
            loss, global_step=step
        )  # Halves w.

with tempfile.TemporaryDirectory() as by_hand, tempfile.TemporaryDirectory() as by_hook:
    with tf.Session(worker.target) as sess:
        writer = tf.summary.FileWriter(by_hand, sess.graph)
        sess.run(tf.global_variables_initializer())
        for t in range(5):
            writer.add_summary(sess.run([merged, update])[0], t)
        writer.add_summary(tf.Summary(value=[tf.Summary.Value(tag="mine", simple_value=0.75)]), 99)
        writer.close()
    found = events(by_hand)
    (graph,) = [tf.GraphDef.FromString(e.graph_def) for e in found if e.graph_def]
    assert [n.device for n in graph.node if n.name == "w"] == ["/job:ps/task:0"]
    assert [(t, v.simple_value) for t, v in tagged(found, "mine")] == [(99, 0.75)]
    assert [(t, v.simple_value) for t, v in tagged(found, "train/loss")] == [
        (t, 10.65625 / 4**t) for t in range(5)
    ]
    assert len(tagged(found, "weights")) == 5
    for t, v in tagged(found, "weights"):
        h, now = v.histo, START / 2**t
        assert [h.min, h.max, h.num, h.sum, h.sum_squares] == [
            now.min(),
            now.max(),
            5,
            now.sum(),
            (now**2).sum(),
        ]
        assert np.cumsum(h.bucket).tolist() == [(now < limit).sum() for limit in h.bucket_limit]

    with tf.train.MonitoredTrainingSession(
        worker.target, checkpoint_dir=by_hook, save_summaries_steps=2, log_step_count_steps=2
    ) as sess:
        for _ in range(9):
            sess.run(update)
    tf.summary.FileWriterCache.clear()
    found = events(by_hook)
    losses = [v.simple_value for _, v in tagged(found, "train/loss")]
    assert (
        4 <= len(losses) <= 5
        and losses[0] == 10.65625
        and losses == sorted(set(losses), reverse=True)
    )
    assert set(losses) <= {10.65625 / 4**t for t in range(9)}
    assert tagged(found, "global_step/sec") and os.path.exists(os.path.join(by_hook, "graph.pbtxt"))

harness.passed("scalars, histograms and the graph read back, checksums right")
