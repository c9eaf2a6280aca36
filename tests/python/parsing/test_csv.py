"""decode_csv and the other decoders of strings, against stock."""

import gzip
import random
import zlib

import numpy as np
import pytest

import shoal.v1 as tf
from support.csv_text import random_format, random_line


def outcomes(tf, defaults, options, lines):
    """Which lines are refused, and the columns of the others as one batch."""
    records = tf.placeholder(tf.string)
    columns = tf.io.decode_csv(records, [tf.constant(x, t) for t, x in defaults], **options)
    good = []
    with tf.Session() as session:
        for line in lines:
            try:
                session.run(columns, {records: line})
            except tf.errors.InvalidArgumentError:
                continue
            good.append(line)
        return good, session.run(columns, {records: np.array(good, object).reshape(-1, 1)})


@pytest.mark.parametrize("seed", range(40))
def test_random_text(stock_2_15, seed):
    rng = random.Random(seed)
    types, defaults, options = random_format(rng)
    lines = [random_line(rng, types, options, noise=0.4) for _ in range(80)]
    good, _ = stock_2_15.check(outcomes, defaults, options, lines)
    assert 10 < len(good) < len(lines)


def decoded(lines, defaults, **options):
    with tf.Session() as session:
        return session.run(tf.io.decode_csv(lines, defaults, **options))


def test_a_large_batch_is_decoded_in_ranges_and_names_its_first_bad_record():
    lines = [f"{i},word number {i:020},{i / 4}" for i in range(40_000)]
    ids, words, quarters = decoded(lines, [[0], [""], [0.0]])
    assert ids.tolist() == list(range(40_000)) and (quarters == ids / 4).all()
    assert words.tolist() == [line.split(",")[1].encode() for line in lines]
    lines[39_000], lines[20_003], lines[20_001] = "1", "x,b,1", "1,b,y"
    with pytest.raises(tf.errors.InvalidArgumentError, match="record 20001: field 2"):
        decoded(lines, [[0], [""], [0.0]])


def test_very_wide_lines():
    line = ",".join(map(str, range(5000)))
    assert decoded([line] * 3, [[0]] * 2, select_cols=[1, 4999])[1].tolist() == [4999] * 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="found 5000"):
        decoded(line, [[0]], select_cols=[2**40])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("id,price,note", "field 0 is not a valid int32: 'id'. If this line is a header"),
        ("1;2.5;a", "expected 3 fields, but found 1 in '1;2.5;a'. If its separator is ';'"),
        ('"1"\t"2"\t"a"', r"If its separator is '\t'"),
        ("1,2,a,b", "expected 3 fields, but found 4"),
        ("", "the line is empty"),
        (",2,a", "field 0 is required"),
        ("1,2,a\r", "field 2 is unquoted, so it cannot have a line break"),
        ('1,2,"a', "field 2 has no closing quote"),
        ('1,"2"3,a', "a quote inside field 1 must be doubled"),
        ("\ufeff1,2,a", "byte order mark"),
        ("1,\x1b[2J,a", r"'\x1b[2J'"),
    ],
)
def test_a_bad_line_is_explained(line, words):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        decoded(["1,2,a", line], [tf.constant([], tf.int32), [0.0], [""]])
    assert "record 1: " in caught.value.message and words in caught.value.message


def decode_with(tf, defaults, options):
    with tf.Session() as session:
        return session.run(tf.decode_csv(["1,2"], defaults, **options))


@pytest.mark.parametrize(
    ("defaults", "options"),
    [
        ([[1, 2], [1]], {}),
        ([[1], [1]], {"field_delim": "::"}),
        ([[1], [1]], {"select_cols": [1, 0]}),
        ([[1]], {"select_cols": [-1]}),
        ([[1]], {"select_cols": [0, 1]}),
        ([[True], [1]], {}),
    ],
)
def test_bad_arguments(stock, defaults, options):
    stock.check_fails(decode_with, defaults, options)


def test_defaults_may_be_scalars_or_empty(stock):
    stock.check(decode_with, ["a", []], {})
    stock.check_op("DecodeCSV", records=np.zeros([0, 2], object), record_defaults=[np.int64(1)])


def strings(*values):
    return np.array(values, object)


@pytest.mark.parametrize("little_endian", [True, False])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int64", "float32"])
def test_raw_bytes(stock, dtype, little_endian):
    options = {"out_type": dtype, "little_endian": little_endian}
    stock.check_op("DecodeRaw", bytes=strings([bytes(range(24))], [b"abc" * 8]), **options)
    uneven = strings(b"", b"12345678", b"0123456789" * 2)
    stock.check_op("DecodePaddedRaw", input_bytes=uneven, fixed_length=np.int32(16), **options)


def test_raw_bytes_at_the_edges(stock):
    big = np.array([1 + 2j], ">c8").tobytes()
    stock.check_op("DecodeRaw", bytes=strings(big), out_type="complex64", little_endian=False)
    stock.check_op("DecodeRaw", bytes=strings(b"", b""), out_type="int16")
    stock.check_op("DecodeRaw", bytes=strings(), out_type="int16")
    stock.check_op_fails("DecodeRaw", bytes=strings(b"abc"), out_type="int16")
    stock.check_op_fails("DecodeRaw", bytes=strings(b"ab", b"abcd"), out_type="int16")
    for length in map(np.int32, (0, 3)):
        stock.check_op_fails(
            "DecodePaddedRaw", input_bytes=strings(b"ab"), fixed_length=length, out_type="int16"
        )
    with tf.Session() as session:
        flags = session.run(tf.decode_raw(bytes=b"\0\1\2", out_type=tf.bool))
    assert flags.view(np.uint8).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("kind", "pack"), [("", bytes), ("GZIP", gzip.compress), ("ZLIB", zlib.compress)]
)
def test_compressed_strings(stock, kind, pack):
    packed = strings(*map(pack, [b"", b"short", b"long" * 100_000]))
    stock.check_op("DecodeCompressed", bytes=packed, compression_type=kind)
    if kind:
        stock.check_op_fails("DecodeCompressed", bytes=strings(b"plain"), compression_type=kind)
