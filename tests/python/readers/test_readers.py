"""The readers that take their files from a queue."""

import gzip
import threading

import pytest

import shoal.v1 as tf
from support.oracle import assert_same

SOON = tf.RunOptions(timeout_in_ms=50)


@pytest.fixture
def write(tmp_path):
    def write(*contents):
        paths = [tmp_path / str(n) for n in range(len(contents))]
        for path, each in zip(paths, contents, strict=True):
            path.write_bytes(each)
        return [str(path) for path in paths]

    return write


def read_all(tf, reader, paths, limit):
    """What each read gives, with the reader's counts after it."""
    reader, names = eval(reader, {"tf": tf}), tf.FIFOQueue(9, tf.string, [()])
    read = reader.read_up_to(names, limit) if limit else reader.read(names)
    counts, seen = [reader.num_records_produced(), reader.num_work_units_completed()], []
    with tf.Session() as session:
        session.run(names.enqueue_many([paths]))
        session.run(names.close())
        for _ in range(100):
            try:
                seen.append([session.run(read), session.run(counts)])
            except tf.errors.OutOfRangeError:
                break
        return seen, session.run(counts), read[1].shape.rank


LINES = [b"head\na\n\nb\r\n", b"", b"head", b"head\n" + b"c" * 40 + b"\nd\ne"]
BLOCKS = [b"habcdefghf", b"hf", b"hijkf"]


@pytest.mark.parametrize("limit", [None, 1, 2, 5])
@pytest.mark.parametrize(
    ("op", "reader", "contents"),
    [
        ("TextLineReaderV2", "tf.TextLineReader()", LINES),
        ("TextLineReaderV2", "tf.TextLineReader(skip_header_lines=1)", LINES),
        ("WholeFileReaderV2", "tf.WholeFileReader()", LINES),
        ("IdentityReaderV2", "tf.IdentityReader()", LINES),
        ("FixedLengthRecordReaderV2", "tf.FixedLengthRecordReader(2, 1, 1)", BLOCKS),
        ("FixedLengthRecordReaderV2", "tf.FixedLengthRecordReader(3, hop_bytes=2)", BLOCKS),
        ("FixedLengthRecordReaderV2", "tf.FixedLengthRecordReader(1, hop_bytes=3)", BLOCKS),
    ],
)
def test_keys_records_and_counts(stock, write, op, reader, contents, limit):
    assert eval(reader).reader_ref.op.type == op
    stock.check(read_all, reader, write(*contents), limit)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_tfrecords(stock, tmp_path, compression):
    path = str(tmp_path / "records")
    with tf.io.TFRecordWriter(path, compression) as writer:
        for record in (b"a", b"", b"b" * 100):
            writer.write(record)
    assert tf.TFRecordReader().reader_ref.op.type == "TFRecordReaderV2"
    reader = f"tf.TFRecordReader(options=tf.io.TFRecordOptions({compression!r}))"
    for limit in (None, 2):
        stock.check(read_all, reader, [path, path], limit)


def test_compressed_blocks(stock, write):
    reader = "tf.FixedLengthRecordReader(2, 1, encoding='GZIP')"
    stock.check(read_all, reader, write(gzip.compress(b"habcd")), None)


def test_a_batch_may_span_the_blocks_of_a_file(write):
    lines = [b"line %d of a file that is read in several blocks" % n for n in range(60_000)]
    paths = write(b"\xef\xbb\xbf" + b"\r\n".join(lines))
    seen, counts, _ = read_all(tf, "tf.TextLineReader()", paths, 25_000)
    assert [line for (_, values), _ in seen for line in values] == lines
    assert seen[-1][0].keys[-1] == f"{paths[0]}:60000".encode()
    assert counts == [60_000, 1]


def test_a_file_that_fails_is_reported_and_left(write, tmp_path):
    whole = str(tmp_path / "whole")
    with tf.io.TFRecordWriter(whole) as writer:
        writer.write(b"first")
        writer.write(b"second")
    (cut,) = write((tmp_path / "whole").read_bytes()[:-2])
    names = tf.FIFOQueue(9, tf.string)
    value = tf.TFRecordReader().read(names).value
    with tf.Session() as session:
        session.run(names.enqueue_many([[str(tmp_path / "none"), cut, whole]]))
        with pytest.raises(tf.errors.NotFoundError, match="none"):
            session.run(value)
        assert session.run(value) == b"first"
        with pytest.raises(tf.errors.DataLossError, match=cut):
            session.run(value)
        assert [session.run(value) for _ in range(2)] == [b"first", b"second"]


def test_a_timeout_loses_nothing_and_takes_no_later_name(write):
    names = tf.FIFOQueue(9, tf.string)
    value = tf.TextLineReader().read(names).value
    assert value.op.type == "ReaderReadV2"
    with tf.Session() as session:
        for path in write(b"a\nb", b"a\nb"):
            with pytest.raises(tf.errors.DeadlineExceededError):
                session.run(value, options=SOON)
            session.run(names.enqueue(path))
            assert session.run(names.size()) == 1
            assert [session.run(value) for _ in range(2)] == [b"a", b"b"]


def test_threads_that_time_out_get_each_record_once(write):
    paths = write(*(b"\n".join(b"%d" % n for n in range(k, k + 7)) for k in range(0, 280, 7)))
    names, reader, name = tf.FIFOQueue(2, tf.string), tf.TextLineReader(), tf.placeholder(tf.string)
    reads = [tf.reshape(reader.read(names).value, [1]), reader.read_up_to(names, 3).values]
    assert reads[1].op.type == "ReaderReadUpToV2"
    enqueue, close, seen = names.enqueue(name), names.close(), []

    def read(values):
        for _ in range(100_000):
            try:
                seen.extend(session.run(values, options=tf.RunOptions(timeout_in_ms=1)))
            except tf.errors.DeadlineExceededError:
                continue
            except tf.errors.OutOfRangeError:
                return

    with tf.Session() as session:
        threads = [threading.Thread(target=read, args=[values]) for values in reads * 2]
        for thread in threads:
            thread.start()
        for path in paths:
            threading.Event().wait(0.002)
            session.run(enqueue, {name: path})
        session.run(close)
        for thread in threads:
            thread.join()
    assert sorted(map(int, seen)) == list(range(280))


def test_many_reads_wait_at_once_for_one_file(write):
    (path,) = write(b"\n".join(b"%d" % n for n in range(300)))
    names, reader = tf.FIFOQueue(1, tf.string), tf.TextLineReader()
    values = [reader.read(names).value for _ in range(300)]
    with tf.Session() as session:
        later = threading.Timer(0.1, session.run, [names.enqueue(path)])
        later.start()
        assert sorted(map(int, session.run(values))) == list(range(300))
        later.join()


def states(tf, paths, others_state):
    """Runs ReaderSerializeStateV2, ReaderResetV2, ReaderRestoreStateV2 and the two that count:
    ReaderNumRecordsProducedV2 and ReaderNumWorkUnitsCompletedV2."""
    reader, names = tf.WholeFileReader(), tf.FIFOQueue(9, tf.string)
    counts = [reader.num_records_produced(), reader.num_work_units_completed()]
    with tf.Session() as session:
        session.run(names.enqueue_many([paths]))
        seen = [session.run(reader.read(names)) for _ in paths]
        state = session.run(reader.serialize_state())
        for change in (reader.reset(), reader.restore_state(others_state or state)):
            session.run(change)
            seen.append(session.run(counts))
    return seen, state


def test_state(stock, write):
    paths = write(b"a", b"b")
    ours, our_state = states(tf, paths, None)
    theirs, their_state = stock.run(states, paths, our_state)
    assert_same(ours, theirs)
    assert_same(states(tf, paths, their_state)[0], theirs)
    for state in (b"\xff", b"\x0a\x01a", b"\x08"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="no reader's state"):
            tf.Session().run(tf.IdentityReader().restore_state(state))
    with pytest.raises(tf.errors.UnimplementedError):
        tf.Session().run(tf.TextLineReader().serialize_state())


def test_a_reset_leaves_the_file(write):
    names, reader = tf.FIFOQueue(9, tf.string), tf.TextLineReader()
    value = reader.read(names).value
    with tf.Session() as session:
        session.run(names.enqueue_many([write(b"a\nb", b"c")]))
        assert session.run(value) == b"a"
        session.run(reader.reset())
        assert session.run(value) == b"c"


@pytest.mark.parametrize("element", [1, ["a", "b"]])
def test_a_queue_of_other_things_is_refused(element):
    element = tf.constant(element)
    queue = tf.FIFOQueue(1, element.dtype)
    with tf.Session() as session:
        session.run(queue.enqueue(element))
        with pytest.raises(tf.errors.InvalidArgumentError, match="a reader's queue must hold"):
            session.run(tf.IdentityReader().read(queue))
