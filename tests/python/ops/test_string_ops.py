"""The ops that make and match strings, and those that report tensors."""

import numpy as np
import pytest

import shoal.v1 as tf
from support.arrays import numbered


def strings(value):
    return np.array(value, object)


def test_string_join(stock):
    words = strings([[b"a", b""], [b"\xff\0", b"d"]])
    stock.check_op("StringJoin", inputs=[words, strings(b"+"), words], separator=", ")
    stock.check_op("StringJoin", inputs=[strings(b"alone")])
    stock.check_op("StringJoin", inputs=[words[:0], strings(b"x")])
    stock.check_op_fails("StringJoin", inputs=[words, words[0]])


def test_sharded_filename(stock):
    shards = {"shard": np.int32(3), "num_shards": np.int32(123456)}
    stock.check_op("ShardedFilename", basename=strings(b"dir/100%s"), **shards)
    stock.check_op_fails("ShardedFilename", basename=strings([b"a", b"b"]), **shards)


def test_regex_match(stock):
    paths = strings([b"s3://bucket", b"/tmp/s3://", b"", "s3://é".encode()])
    for pattern in ["^s3://.*", "s3", "", "s3://."]:
        stock.check_op("StaticRegexFullMatch", input=paths, pattern=pattern)
    stock.check_op_fails("StaticRegexFullMatch", input=paths, pattern="(")


FRACTIONS = [np.float32([1.5, -1e10, np.inf]), np.float64([1 / 3]), np.complex64([1 - 2j])]
WHOLES = [np.int8([-3]), np.uint64([2**64 - 1]), np.array([[True, False]])]


@pytest.mark.parametrize(
    "options",
    [{}, {"width": 12, "fill": "0"}, {"width": 5, "fill": "-"}, {"width": 63}, {"width": 64}],
)
def test_as_string(stock, options):
    for x in FRACTIONS + WHOLES:
        stock.check_op("AsString", input=x, **options)


@pytest.mark.parametrize("options", [{"precision": 2}, {"scientific": True}, {"shortest": True}])
def test_as_string_options_for_fractions(stock, options):
    for x in FRACTIONS:
        stock.check_op("AsString", input=x, **options)
    for x in WHOLES:
        stock.check_op_fails("AsString", input=x, **options)


@pytest.mark.parametrize("options", [{"scientific": True, "shortest": True}, {"fill": "s"}])
def test_bad_as_string_options(stock, options):
    stock.check_op_fails("AsString", input=FRACTIONS[0], **options)


@pytest.mark.parametrize("summarize", [-1, 1, 3])
def test_string_format(stock, summarize):
    inputs = [numbered((3, 2, 8)), np.int32(4), strings([b'say "a"']), numbered((0, 2))]
    stock.check_op("StringFormat", inputs=inputs, template="%s, %s%s %s!", summarize=summarize)
    stock.check_op_fails("StringFormat", inputs=inputs, template="%s", summarize=summarize)


def test_assert():
    holds = tf.placeholder(tf.bool)
    check = tf.raw_ops.Assert(condition=holds, data=["too big", numbered((2, 4), np.int32)])
    with tf.Session() as session:
        session.run(check, {holds: True})
        with pytest.raises(tf.errors.InvalidArgumentError) as failure:
            session.run(check, {holds: False})
        assert "assertion failed: [too big] [[1 2 3...]...]" in failure.value.message
        with pytest.raises(tf.errors.InvalidArgumentError, match="scalar"):
            session.run(check, {holds: [True, True]})


def test_print_stops_after_first_n(capfd):
    x = tf.placeholder(tf.int32)
    printed = tf.raw_ops.Print(input=x, data=[x, [1.5, 2, 3, 4]], message="x is ", first_n=2)
    with tf.Session() as session:
        assert [session.run(printed, {x: i}) for i in range(3)] == [0, 1, 2]
    assert capfd.readouterr().err == "x is [0][1.5 2 3...]\nx is [1][1.5 2 3...]\n"


def test_print_v2(capfd, tmp_path):
    log = tmp_path / "log"
    with tf.Session() as session:

        def write(text, stream):
            session.run(tf.raw_ops.PrintV2(input=text, output_stream=stream, end=";"))

        for stream in ["stdout", "stderr", f"file://{log}", f"file://{log}"]:
            write(stream[:6], stream)
        assert tuple(capfd.readouterr()) == ("stdout;", "stderr;")
        assert log.read_text() == "file:/;file:/;"
        write("take care", "log(warning)")
        assert "take care" in capfd.readouterr().err
        with pytest.raises(tf.errors.InvalidArgumentError, match="output_stream"):
            write("lost", "printer")
        with pytest.raises(tf.errors.FailedPreconditionError, match="No such file"):
            write("lost", f"file://{tmp_path}/absent/log")
