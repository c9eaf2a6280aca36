"""Traces in Chrome's format."""

import itertools
import json

import numpy as np
import pytest

import shoal.v1 as tf
from shoal._v1.client.timeline import Timeline

PS = "/job:ps/task:0"
WORKER = "/job:worker/task:0"
NOON_MICROS = 12 * 3600 * 10**6


class Picture:
    """A trace as a viewer would read it."""

    def __init__(self, step_stats, **options):
        text = Timeline(step_stats).generate_chrome_trace_format(**options)
        self.events = json.loads(text)["traceEvents"]
        named = [event for event in self.of("M") if event["name"] == "process_name"]
        self.lanes = {event["pid"]: "/" + event["args"]["name"] for event in named}

    def of(self, phase):
        return [event for event in self.events if event["ph"] == phase]

    def under(self, end):
        """The lane and the name of the one slice that holds this end of an arrow."""
        (found,) = [
            event
            for event in self.of("X")
            if (event["pid"], event["tid"]) == (end["pid"], end["tid"])
            and event["ts"] <= end["ts"] <= event["ts"] + event["dur"]
        ]
        return self.lanes[found["pid"]], found["args"]["name"]

    def arrows(self):
        heads = {event["id"]: event for event in self.of("f")}
        assert all(tail["ts"] <= heads[tail["id"]]["ts"] for tail in self.of("s"))
        return [(self.under(tail), self.under(heads[tail["id"]])) for tail in self.of("s")]

    def assert_no_overlaps(self):
        slices = sorted((e["pid"], e["tid"], e["ts"], e["dur"]) for e in self.of("X"))
        for first, second in itertools.pairwise(slices):
            assert first[:2] != second[:2] or first[2] + first[3] <= second[2]


def traced(session, fetch, feeds=None):
    metadata = tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    session.run(fetch, feeds, options, metadata)
    return metadata.step_stats


def made_up(*nodes):
    """Step stats from (label, start, duration, bytes), in microseconds from some noon."""
    stats = tf.RunMetadata().step_stats
    device = stats.dev_stats.add(device=PS)
    for label, start, duration, size in nodes:
        node = device.node_stats.add(
            node_name=label.partition(" ")[0],
            timeline_label=label,
            all_start_micros=20_000 * 2 * NOON_MICROS + NOON_MICROS + start,
            all_end_rel_micros=duration,
        )
        tensor = node.output.add().tensor_description
        tensor.dtype = tf.uint8.as_datatype_enum
        tensor.shape.dim.add(size=size)
        tensor.allocation_description.requested_bytes = size
    return stats


@pytest.fixture
def session(tasks, link):
    cluster = tasks.free_cluster(ps=1, worker=1)
    tasks.serve(cluster, "ps")
    return tasks.session(tasks.here(cluster, "worker").target)


def test_each_task_has_a_lane_and_each_transfer_an_arrow(session):
    with tf.device(WORKER):
        fed = tf.placeholder(tf.float32, [8, 8])
        square = tf.matmul(fed, fed, name="square")
    with tf.device(PS):
        total = tf.reduce_sum(square, name="total")
    with tf.device(WORKER):
        result = tf.negative(total, name="result")
    stats = traced(session, result, {fed: np.ones([8, 8])})

    picture = Picture(stats)
    assert sorted(picture.lanes.values()) == [PS, WORKER]
    drawn = {(picture.lanes[e["pid"]], e["args"]["name"], e["name"]) for e in picture.of("X")}
    assert {(WORKER, "square", "MatMul"), (PS, "total", "Sum"), (WORKER, "result", "Neg")} <= drawn
    assert len(picture.of("X")) == sum(len(device.node_stats) for device in stats.dev_stats)
    assert sorted(picture.arrows()) == [
        ((PS, "total"), (WORKER, "RecvTensor")),
        ((WORKER, "square"), (PS, "RecvTensor")),
    ]
    assert not Picture(stats, show_dataflow=False).of("s")


def test_each_iteration_of_a_loop_has_its_own_arrow(session):
    def body(i):
        with tf.device(PS):
            return tf.add(i, 1, name="step")

    with tf.device(WORKER):
        loop = tf.while_loop(lambda i: i < 5, body, [0])
    picture = Picture(traced(session, loop))
    picture.assert_no_overlaps()
    tails = [tail for tail in picture.of("s") if picture.under(tail) == (PS, "while/step")]
    assert len({tail["ts"] for tail in tails}) == 5


def test_nodes_that_overlap_get_rows_of_their_own():
    picture = Picture(made_up(("a = A()", 0, 10, 0), ("b = B()", 5, 10, 0), ("c = C()", 11, 1, 0)))
    assert [(e["name"], e["tid"], e["ts"] - NOON_MICROS, e["dur"]) for e in picture.of("X")] == [
        ("A", 2, 0, 10),
        ("B", 3, 5, 10),
        ("C", 2, 11, 1),
    ]


def test_memory_counts_a_tensor_until_its_last_use():
    stats = made_up(("a = A()", 0, 1, 100), ("b = B(a)", 2, 2, 20), ("c = C(b:0)", 6, 1, 3))
    assert not Picture(stats).of("C")
    plot = Picture(stats, show_memory=True).of("C")
    points = [(event["ts"] - NOON_MICROS, event["args"]["bytes"]) for event in plot]
    assert points == [(0, 100), (2, 120), (4, 20), (6, 23), (7, 0)]


def test_any_name_makes_valid_json():
    name = '"\\\x01\N{SNOWMAN}'
    (event,) = Picture(made_up((f"{name} = A(:, ^)", 0, -5, 0)), show_memory=True).of("X")
    assert (event["args"]["name"], event["dur"]) == (name, 0)


def test_a_step_that_was_not_traced_gets_a_warning():
    with pytest.warns(UserWarning, match="FULL_TRACE"):
        assert Picture(tf.RunMetadata().step_stats).events == []


def test_programs_import_it_by_its_usual_path(tasks):
    program = tasks.program("""
from tensorflow.python.client import timeline
metadata = tf.RunMetadata()
options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
tf.Session().run(tf.random_uniform([2]), options=options, run_metadata=metadata)
print(timeline.Timeline(metadata.step_stats).generate_chrome_trace_format())
""")
    assert program.status() == 0, program.output
    assert "RandomUniform" in {event["name"] for event in json.loads(program.output)["traceEvents"]}
