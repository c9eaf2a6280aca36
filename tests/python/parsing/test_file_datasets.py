"""Datasets that read files: against stock, as people save them, damaged, and through pipes."""

import bz2
import gzip
import lzma
import os
import random
import select
import zlib

import numpy as np
import pytest

import shoal.v1 as tf
from support.csv_text import random_format, random_line

PACKERS = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
TABLE = b"id,price,note\n1,2.5,plain\n2,,caf\xc3\xa9\n"
ROWS = [[1, 2.5, b"plain"], [2, -1.0, "café".encode()]]
DEFAULTS = [[0], [-1.0], ["none"]]


@pytest.fixture
def save(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return write


def drain(dataset):
    """Each element as plain values, or the error in its place."""
    element, found = tf.data.make_one_shot_iterator(dataset).get_next(), []
    with tf.Session() as session:
        while len(found) < 10_000:
            try:
                value = session.run(element)
            except tf.errors.OutOfRangeError:
                break
            except tf.errors.OpError as error:
                found.append(error)
            else:
                plain = [np.asarray(x, object).tolist() for x in tf.nest.flatten(value)]
                found.append(plain if isinstance(value, tuple) else plain[0])
    return found


def elements(tf, kind, paths, options):
    """As drain, for both engines. An error is given by its class."""
    if kind == "CsvDataset":
        defaults = [tf.constant(x, t) for t, x in options["record_defaults"]]
        dataset = tf.data.experimental.CsvDataset(paths, **options | {"record_defaults": defaults})
    else:
        dataset = getattr(tf.data, kind)(paths, **options)
    element, found = tf.data.make_one_shot_iterator(dataset).get_next(), []
    with tf.Session() as session:
        while len(found) < 10_000:
            try:
                values = tf.nest.flatten(session.run(element))
                found.append(repr([x if isinstance(x, bytes) else x.item() for x in values]))
            except tf.errors.OutOfRangeError:
                break
            except tf.errors.OpError as error:
                found.append(type(error).__name__)
    return found


def by_lines(path, kind=""):
    lines = tf.data.TextLineDataset(path, kind)
    return lines.skip(1).map(lambda line: tuple(tf.io.decode_csv(line, DEFAULTS)))


def as_table(path, kind=""):
    return tf.data.experimental.CsvDataset(path, DEFAULTS, kind, header=True)


def framed(save, records):
    path = save(b"", "framed")
    with tf.io.TFRecordWriter(path) as writer:
        for record in records:
            writer.write(record)
    with open(path, "rb") as file:
        return file.read()


@pytest.mark.parametrize("kind", PACKERS)
def test_lines_and_records_are_stocks(stock, save, kind):
    rng, pack, options = random.Random(0), PACKERS[kind], {"compression_type": kind}
    texts = [b"a\r\n\n\r\nb\rc\n\0\xff\nend", b"", b"\n", b"x" * 700_000 + b"\ny\n\r"]
    paths = [save(pack(text), f"text{i}") for i, text in enumerate(texts)]
    assert len(stock.check(elements, "TextLineDataset", paths, options)) == 9
    records = [[rng.randbytes(rng.choice([0, 15, 16, 9000])) for _ in range(n)] for n in (80, 0, 3)]
    paths = [save(pack(framed(save, each)), f"records{i}") for i, each in enumerate(records)]
    assert len(stock.check(elements, "TFRecordDataset", paths, options)) == 83
    options |= {"record_bytes": 3, "header_bytes": 2, "footer_bytes": 1}
    paths = [save(pack(b"HH" + b"abcdef" * n + b"F"), f"fixed{n}") for n in (2, 0, 1)]
    assert len(stock.check(elements, "FixedLengthRecordDataset", paths, options)) == 6


@pytest.mark.parametrize("seed", range(12))
def test_random_csv_files(stock_2_15, save, seed):
    rng = random.Random(seed)
    types, defaults, options = random_format(rng)
    lines = [random_line(rng, types, options, noise=0) for _ in range(40)]
    lines[7], lines[20] = "", options["field_delim"].join("x" * len(types))
    text = "".join(line + rng.choice(["\n", "\r\n", "\r"]) for line in lines)
    path = save((text.rstrip("\r\n") if seed % 2 else text).encode())
    options |= {"record_defaults": defaults, "header": seed % 3 == 0}
    assert len(stock_2_15.check(elements, "CsvDataset", [path, path], options)) > 60


def test_excluded_columns(save):
    path = save(b"a,b,c\nd,e\nf,g,h,i\nj,k,l,m,n\n")
    found = drain(tf.data.experimental.CsvDataset(path, [""] * 2, exclude_cols=[1, 3]))
    assert found[::2] == [[b"a", b"c"], [b"f", b"h"]]
    assert ["found 2" in found[1].message, "found 5" in found[3].message] == [True, True]


def from_op(op, spec, **arguments):
    """The dataset of an op that the Python classes do not build."""
    iterator = tf.data.Iterator.from_structure(*spec)
    handle = getattr(tf.raw_ops, op)(**arguments)
    with tf.Session() as session:
        session.run(tf.raw_ops.MakeIterator(dataset=handle, iterator=iterator._iterator_resource))
        return session.run(iterator.get_next())


def test_every_version_of_the_ops(save):
    common, text = {"compression_type": "", "buffer_size": 0}, (tf.string, [])
    records = {"filenames": save(framed(save, [b"one", b"two"]), "records"), **common}
    assert from_op("TFRecordDataset", text, **records) == b"one"
    assert from_op("TFRecordDatasetV2", text, byte_offsets=[19], **records) == b"two"
    layout = {"filenames": save(b"Hab"), "header_bytes": 1, "record_bytes": 2, "footer_bytes": 0}
    assert from_op("FixedLengthRecordDataset", text, buffer_size=0, **layout) == b"ab"
    assert from_op("FixedLengthRecordDatasetV2", text, **layout, **common) == b"ab"
    table = {"filenames": save(TABLE), "header": True, "field_delim": ",", "use_quote_delim": True}
    table |= {"na_value": "", "select_cols": [2], "record_defaults": [""], "output_shapes": [[]]}
    assert from_op("CSVDataset", text, **table, **common) == b"plain"
    assert from_op("ExperimentalCSVDataset", text, **table, **common) == b"plain"
    assert from_op("CSVDatasetV2", text, exclude_cols=[], **table, **common) == b"plain"


SAVED_FORMS = {
    "clean": lambda text: text,
    "mark": lambda text: b"\xef\xbb\xbf" + text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "unended": lambda text: text[:-1],
    "all three": lambda text: b"\xef\xbb\xbf" + text[:-1].replace(b"\n", b"\r\n"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
@pytest.mark.parametrize("kind", PACKERS)
def test_a_file_reads_the_same_however_it_was_saved(save, form, kind):
    path = save(PACKERS[kind](SAVED_FORMS[form](TABLE)))
    assert drain(by_lines(path, kind)) == drain(as_table(path, kind)) == ROWS
    assert drain(tf.data.TextLineDataset([path, path], kind)) == TABLE.splitlines() * 2


def test_joined_gzip_files_are_one(save):
    path = save(gzip.compress(TABLE[:20]) + gzip.compress(b"") + gzip.compress(TABLE[20:]))
    assert drain(by_lines(path, "GZIP")) == ROWS


@pytest.mark.parametrize("read", [tf.data.TextLineDataset, as_table])
@pytest.mark.parametrize(
    ("content", "kind", "error", "words"),
    [
        (TABLE.decode().encode("utf-16"), "", tf.errors.InvalidArgumentError, "UTF-16"),
        (gzip.compress(TABLE), "", tf.errors.InvalidArgumentError, "compression_type='GZIP'"),
        (zlib.compress(TABLE), "", tf.errors.InvalidArgumentError, "compression_type='ZLIB'"),
        (bz2.compress(TABLE), "", tf.errors.InvalidArgumentError, "bzip2"),
        (lzma.compress(TABLE), "", tf.errors.InvalidArgumentError, "xz"),
        (TABLE, "GZIP", tf.errors.DataLossError, "If it is not compressed"),
        (gzip.compress(TABLE)[:14], "GZIP", tf.errors.DataLossError, "cut off"),
    ],
    ids=["utf-16", "gzip", "zlib", "bzip2", "xz", "plain", "cut"],
)
def test_a_file_in_another_form_is_refused_by_name(save, read, content, kind, error, words):
    path = save(content)
    (failure,) = drain(read(path, kind))
    assert type(failure) is error and words in failure.message and path in failure.message


def test_lines_that_end_with_cr_alone_are_not_joined(save):
    path = save(TABLE.replace(b"\n", b"\r"))
    (failure,) = drain(tf.data.TextLineDataset(path))
    assert "CR alone" in failure.message
    assert drain(as_table(path)) == ROWS


def by_batches(path):
    lines = tf.data.TextLineDataset(path).skip(1).batch(8)
    return lines.map(lambda batch: tuple(tf.io.decode_csv(batch, DEFAULTS)))


@pytest.mark.parametrize("read", [by_lines, by_batches, as_table])
@pytest.mark.parametrize(
    ("row", "words"),
    [
        (b"3,cheap,x", "field 1 is not a valid float32: 'cheap'"),
        (b"id,price,note", "header"),
        (b"3;1.5;x", "separator is ';'"),
        (b"", "the line is empty"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(save, read, row, words):
    path = save(TABLE + row + b"\n4,4,after\n")
    found = drain(read(path))
    (failure,) = [x for x in found if isinstance(x, tf.errors.InvalidArgumentError)]
    assert words in failure.message and f"line 4 of '{path}'" in failure.message
    assert read is by_batches or found == [*ROWS, failure, [4, 4.0, b"after"]]


def test_lines_inside_quotes_are_counted(save):
    path = save(TABLE + b'3,1,"a\nb\nc"\nx,1,y\n' * 3000)
    failures = [x.message for x in drain(as_table(path)) if not isinstance(x, list)]
    assert len(failures) == 3000 and "line 7 of" in failures[0] and "line 12003 of" in failures[-1]


def test_a_bad_example_is_named_by_file_and_record(save):
    path = save(framed(save, [b"", b"", b"\n\x7f"]))
    spec = {"a": tf.FixedLenFeature([], tf.int64, 0)}
    (failure,) = drain(
        tf.data.TFRecordDataset(path).batch(3).map(lambda x: tf.parse_example(x, spec))
    )
    assert f"record 3 of '{path}'" in failure.message


def test_reading_goes_on_with_the_file_after_a_damaged_one(save, tmp_path):
    whole = framed(save, [b"one", b"two"])
    damaged = [whole[:22], whole[:-2], whole.replace(b"two", b"twx"), gzip.compress(whole)]
    paths = [save(content, f"part{i}") for i, content in enumerate(damaged)]
    paths += [str(tmp_path / "absent"), str(tmp_path), save(whole)]
    found = [x if type(x) is bytes else type(x) for x in drain(tf.data.TFRecordDataset(paths))]
    assert found == [
        *[b"one", tf.errors.DataLossError] * 3,
        tf.errors.DataLossError,
        tf.errors.NotFoundError,
        tf.errors.FailedPreconditionError,
        b"one",
        b"two",
    ]


def test_bytes_left_over_from_fixed_length_records_are_an_error(save):
    *records, failure = drain(tf.data.FixedLengthRecordDataset(save(b"aabbc"), 2))
    assert records == [b"aa", b"bb"]
    assert type(failure) is tf.errors.InvalidArgumentError and "1 bytes left" in failure.message


@pytest.mark.parametrize("read", [tf.data.TextLineDataset, as_table])
def test_a_line_beyond_the_limit_is_refused(save, read):
    path = save(TABLE)
    os.truncate(path, 1 << 36)
    failure = drain(read(path))[-1]
    assert f"line 4 of '{path}' is longer than the limit of 64 MiB" in failure.message


def test_a_pipe_gives_its_lines_as_they_come(tmp_path):
    path = str(tmp_path / "pipe")
    os.mkfifo(path)
    line = tf.data.make_one_shot_iterator(tf.data.TextLineDataset(path)).get_next()
    with tf.Session() as session:
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(line, options=tf.RunOptions(timeout_in_ms=50))
        with open(path, "wb", buffering=0) as pipe:
            pipe.write(b"one\ntw")
            assert session.run(line) == b"one"
            pipe.write(b"o")
        assert session.run(line) == b"two"
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(line)


def test_a_closed_session_lets_go_of_a_pipe(tmp_path):
    path = str(tmp_path / "pipe")
    os.mkfifo(path)
    pipe = os.open(path, os.O_RDWR)
    os.write(pipe, b"one\n")
    with tf.Session() as session:
        session.run(tf.data.make_one_shot_iterator(tf.data.TextLineDataset(path)).get_next())
    writer = os.open(path, os.O_WRONLY)
    os.close(pipe)
    watch = select.poll()
    watch.register(writer, select.POLLERR)
    assert watch.poll(20_000), "the pipe still has a reader"
    os.close(writer)
