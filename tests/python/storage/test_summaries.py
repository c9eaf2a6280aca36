"""The summary ops against stock TensorFlow's, and event files against TensorBoard's reader."""

import numpy as np
import pytest

import shoal.v1 as tf

REAL_TYPES = [
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
]
TAG = np.array(b"tag", object)
RANDOM = np.random.default_rng(0)


def summary(*tags):
    values = [tf.Summary.Value(tag=tag, simple_value=1) for tag in tags]
    return tf.Summary(value=values).SerializeToString()


@pytest.mark.parametrize("dtype", REAL_TYPES)
def test_scalars_and_histograms_of_every_type(stock, dtype):
    stock.check_op("ScalarSummary", tags=TAG, values=np.array(100.5).astype(dtype))
    stock.check_op("HistogramSummary", tag=TAG, values=np.arange(120).reshape(4, 30).astype(dtype))


def test_scalars_take_many_tags(stock):
    tags = np.array([b"a", "é".encode(), b""], object)
    stock.check_op("ScalarSummary", tags=tags, values=np.array([np.nan, np.inf, -0.0]))
    stock.check_op("ScalarSummary", tags=tags[:0], values=np.zeros(0))
    stock.check_op_fails("ScalarSummary", tags=tags, values=np.zeros(2))
    stock.check_op_fails("ScalarSummary", tags=TAG, values=np.zeros(2))


def bucket_limits():
    limits = 1e-12 * np.cumprod([1] + [1.1] * 800)
    near = np.concatenate([np.nextafter(limits, 0), limits, np.nextafter(limits, np.inf)])
    return np.concatenate([near, -near])


@pytest.mark.parametrize(
    "values",
    [
        np.zeros(0),
        np.array([0.0, -0.0, 1e-12, -1e-12, 1e-300, -1e-300, 1e100, -1e100]),
        RANDOM.normal(size=10000) * 10.0 ** RANDOM.integers(-14, 22, 10000),
        bucket_limits(),
    ],
)
def test_histogram_buckets(stock, values):
    stock.check_op("HistogramSummary", tag=TAG, values=values)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_histogram_needs_finite_values(stock, bad):
    stock.check_op_fails("HistogramSummary", tag=TAG, values=np.array([1, bad]))


def test_merging(stock):
    several = np.array([summary("b", ""), b"", summary("")], object)
    stock.check_op("MergeSummary", inputs=[np.array(summary("a"), object), several])
    stock.check_op_fails("MergeSummary", inputs=[np.array([summary("a"), summary("a")], object)])
    stock.check_op_fails("MergeSummary", inputs=[np.array(b"\xff", object)])


def image_summary(tf, images, max_images):
    with tf.Session() as sess:
        return sess.run(tf.raw_ops.ImageSummary(tag="t", tensor=images, max_images=max_images))


def decode_images(tf, serialized):
    with tf.Session() as sess:
        return [
            (
                (v.tag, v.image.height, v.image.width, v.image.colorspace),
                sess.run(tf.io.decode_png(v.image.encoded_image_string)),
            )
            for v in tf.Summary.FromString(serialized).value
        ]


def with_holes(images):
    images[0, 1, 2, 0] = np.nan
    images[1, 0, 0, -1] = np.inf
    images[1, 0, 0, 0] = -np.inf if images.shape[-1] == 1 else 1e6
    return images


@pytest.mark.parametrize(
    ("images", "max_images"),
    [
        (RANDOM.integers(0, 256, (4, 5, 6, 3), np.uint8), 3),
        (RANDOM.integers(0, 256, (2, 5, 6, 4), np.uint8), 1),
        (RANDOM.uniform(size=(2, 9, 8, 1)).astype(np.float32), 3),
        (RANDOM.normal(size=(2, 9, 8, 3)), 3),
        (RANDOM.normal(size=(2, 9, 8, 4)).astype(np.float16), 3),
        (with_holes(RANDOM.normal(size=(2, 4, 4, 3)).astype(np.float32)), 3),
        (with_holes(RANDOM.uniform(size=(2, 4, 4, 1)).astype(np.float32)), 3),
        (np.full((1, 2, 2, 1), 1e-9, np.float32), 3),
        (np.zeros((0, 2, 2, 1), np.float32), 3),
    ],
)
def test_images_have_stocks_pixels(stock, shoal, images, max_images):
    ours, theirs = (
        stock.run(decode_images, engine(image_summary, images, max_images))
        for engine in (shoal, stock.run)
    )
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("shape", [(2, 2, 1), (1, 2, 2, 2), (1, 2, 2, 5), (1, 0, 2, 1)])
def test_what_is_no_batch_of_images(stock, shape):
    stock.check_op_fails("ImageSummary", tag=TAG, tensor=np.zeros(shape, np.float32))


def names_and_tags(tf):
    with tf.name_scope("outer"):
        made = [
            tf.summary.scalar("a b:0", 1.0),
            tf.summary.scalar("/a b:0", 2.0, family="kin"),
            tf.summary.scalar("a b:0", 3.0),
            tf.summary.histogram("h", [1.0], collections=["other"]),
            tf.summary.image("i", tf.zeros([2, 1, 1, 1]), max_outputs=1),
        ]
    made += [tf.summary.merge_all(), tf.summary.merge_all("other", name="rest")]
    made.append(tf.summary.merge_all(scope="outer/kin"))
    with tf.Session() as sess:
        tags = [[v.tag for v in tf.Summary.FromString(s).value] for s in sess.run(made)]
    return [summary.name for summary in made], tags, tf.summary.merge_all("none")


def test_names_and_tags_are_stocks(stock, shoal):
    assert shoal(names_and_tags) == tuple(stock.run(names_and_tags))


def test_the_oldest_spellings():
    with tf.name_scope("ignored"):
        tf.scalar_summary("a b", 1.0)
        tf.histogram_summary("h", [1.0])
        tf.image_summary("i", tf.zeros([1, 1, 1, 1]))
    merged = tf.Summary.FromString(tf.Session().run(tf.merge_all_summaries()))
    assert [value.tag for value in merged.value] == ["a b", "h", "i/image/0"]
    assert tf.train.SummaryWriter is tf.summary.FileWriter


def write_events(tf, directory):
    x = tf.placeholder(tf.float32, [], name="x")
    tf.summary.scalar("loss", x)
    tf.summary.histogram("spread", x * [1.0, 2.0, 3.0])
    tf.summary.image("picture", tf.ones([1, 4, 5, 3]) * x, max_outputs=1)
    merged = tf.summary.merge_all()
    with tf.Session() as sess, tf.summary.FileWriter(directory, sess.graph) as writer:
        writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), 0)
        for step in range(3):
            writer.add_summary(sess.run(merged, {x: step + 0.5}), np.int64(step))
        trace = tf.RunMetadata()
        options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
        sess.run(merged, {x: 1}, options, trace)
        writer.add_run_metadata(trace, "traced")
        writer.add_meta_graph(tf.train.export_meta_graph())


def load_in_tensorboard(tf, directory):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(directory, {"histograms": 0}).Reload()
    return {
        "scalars": [(e.step, e.value) for e in events.Scalars("loss")],
        "sums": [e.histogram_value.sum for e in events.Histograms("spread")],
        "images": [(e.height, e.width) for e in events.Images("picture/image")],
        "has x": "x" in [node.name for node in events.Graph().node],
        "collections": list(events.MetaGraph().collection_def),
        "traced": len(events.RunMetadata("traced").step_stats.dev_stats),
    }


def test_tensorboard_reads_our_event_files(stock, shoal, tmp_path):
    shoal(write_events, tmp_path / "new" / "run")
    assert stock.run(load_in_tensorboard, f"{tmp_path}/new/run") == {
        "scalars": [[0, 0.5], [1, 1.5], [2, 2.5]],
        "sums": [3, 9, 15],
        "images": [[4, 5]] * 3,
        "has x": True,
        "collections": ["summaries"],
        "traced": 1,
    }


def test_we_read_stocks_event_files(stock, tmp_path):
    stock.run(write_events, str(tmp_path))
    [path] = tmp_path.iterdir()
    values = [(e.step, v) for e in tf.train.summary_iterator(path) for v in e.summary.value]
    assert [(s, v.simple_value) for s, v in values if v.tag == "loss"] == list(
        enumerate([0.5, 1.5, 2.5])
    )


def test_events_are_visible_at_once_and_a_writer_reopens(tmp_path):
    writer = tf.summary.FileWriter(tmp_path, filename_suffix=".x")
    [path] = tmp_path.glob("events.out.tfevents.*.x")
    events = tf.train.summary_iterator(path)
    assert [event.file_version for event in events] == ["brain.Event:2"]
    writer.add_summary(summary("a"), 1)
    assert [event.step for event in events] == [1]
    writer.close()
    with pytest.warns(UserWarning, match="closed"):
        writer.add_summary(summary("a"), 2)
    writer.reopen()
    writer.add_summary(summary("a"), 3)
    steps = [[e.step for e in tf.train.summary_iterator(p)] for p in sorted(tmp_path.iterdir())]
    assert steps == [[0, 1], [0, 3]]


def test_the_cache_has_one_writer_for_a_directory(tmp_path):
    cache = tf.summary.FileWriterCache
    writer = cache.get(tmp_path)
    assert cache.get(str(tmp_path)) is writer
    cache.clear()
    assert cache.get(tmp_path) is not writer
    cache.clear()


def test_every_damaged_or_missing_byte_of_an_event_is_noticed(tmp_path):
    writer = tf.summary.FileWriter(tmp_path)
    [path] = tmp_path.iterdir()
    start = path.stat().st_size
    writer.add_summary(summary("a"), 1)
    whole = path.read_bytes()
    for i in range(start + 1, len(whole)):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 0x40]) + whole[i + 1 :]):
            path.unlink()
            path.write_bytes(damaged)
            events = tf.train.summary_iterator(path)
            assert next(events).file_version
            with pytest.raises(tf.errors.DataLossError, match=path.name):
                next(events)
