"""TFRecordWriter and tf_record_iterator."""

import gzip
import os
import random
import subprocess
import sys
import zlib

import pytest

import shoal.v1 as tf

RECORDS = [random.Random(size).randbytes(size) for size in (5, 0, 300, 70_000, 1_500_000, 1)]
KINDS = ["", "GZIP", "ZLIB"]


def write(tf, path, options, records):
    with tf.io.TFRecordWriter(path, options) as writer:
        for record in records:
            writer.write(record)


def read(tf, path, kind=""):
    return list(tf.io.tf_record_iterator(path, tf.io.TFRecordOptions(kind)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "part.tfrecord"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("records", [RECORDS, []], ids=["some", "none"])
def test_files_travel_both_ways(stock, path, kind, records):
    write(tf, path, kind, records)
    assert stock.run(read, str(path), kind) == records
    stock.run(write, str(path), kind, records)
    assert read(tf, path, kind) == records


def test_options_reach_the_compressor(path):
    sizes = []
    for settings in ({"compression_level": 0}, {"window_bits": 31, "mem_level": 9}):
        options = tf.python_io.TFRecordOptions(tf.io.TFRecordCompressionType.GZIP, **settings)
        write(tf, path, options, [b"a" * 10_000, "é", bytearray(b"b")])
        assert read(tf, path, "GZIP") == [b"a" * 10_000, "é".encode(), b"b"]
        sizes.append(path.stat().st_size)
    assert sizes[0] > 10_000 > 200 > sizes[1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="level 12"):
        tf.io.TFRecordWriter(path, tf.io.TFRecordOptions("GZIP", compression_level=12))
    assert path.stat().st_size == sizes[1]
    with pytest.raises(ValueError, match="gzip"):
        tf.io.TFRecordOptions("gzip")


def test_a_reader_follows_a_file_that_is_flushed(path):
    with tf.io.TFRecordWriter(path) as writer:
        records = tf.io.tf_record_iterator(path)
        for record in RECORDS:
            assert next(records, None) is None
            writer.write(record)
            writer.flush()
            assert next(records) == record
    writer.close()
    with pytest.raises(tf.errors.FailedPreconditionError):
        writer.write(b"late")


UNCLOSED = """
import os, sys
import shoal.v1 as tf
tf.io.TFRecordWriter(sys.argv[1] + ".dropped", "GZIP").write(b"dropped")
writer = tf.io.TFRecordWriter(sys.argv[1], "GZIP")
writer.write(b"once")
if os.fork():
    os.wait()
"""


def test_a_writer_that_is_never_closed_loses_nothing_and_a_fork_repeats_nothing(path):
    subprocess.run([sys.executable, "-c", UNCLOSED, path], check=True, timeout=60)
    assert read(tf, path, "GZIP") == [b"once"]
    assert read(tf, f"{path}.dropped", "GZIP") == [b"dropped"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_full_disk_is_reported(kind):
    with pytest.raises(tf.errors.ResourceExhaustedError, match="/dev/full"):
        write(tf, "/dev/full", kind, [b"small"])


def test_a_missing_file_or_folder_is_not_found(path):
    for use in (tf.io.TFRecordWriter, tf.io.tf_record_iterator):
        with pytest.raises(tf.errors.NotFoundError, match="absent"):
            use(path / "absent")


def read_until_error(path, kind):
    found = []
    with pytest.raises(tf.errors.DataLossError, match=path.name) as caught:
        found.extend(tf.io.tf_record_iterator(path, kind))
    return found, caught.value.message


def test_every_cut_and_every_changed_byte_is_data_loss(path):
    write(tf, path, "", [b"one", b"two"])
    whole = path.read_bytes()
    for at in range(len(whole) // 2 + 1, len(whole)):
        changed = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for content, cause in [(whole[:at], "cut off"), (changed, "checksum")]:
            path.write_bytes(content)
            found, message = read_until_error(path, "")
            assert found == [b"one"] and cause in message and "record 2" in message


@pytest.mark.parametrize("kind", ["GZIP", "ZLIB"])
def test_every_cut_of_compressed_data_is_data_loss(path, kind):
    write(tf, path, kind, [b"one", b"two"])
    whole = path.read_bytes()
    for at in range(1, len(whole)):
        path.write_bytes(whole[:at])
        assert "cut off" in read_until_error(path, kind)[1]
    for content, cause in [(whole[:-1] + b"?", "checksum"), (whole + b"?", "after the end")]:
        path.write_bytes(content)
        assert cause in read_until_error(path, kind)[1]


@pytest.mark.parametrize(
    ("pack", "kind", "words"),
    [
        (gzip.compress, "", "pass compression_type='GZIP'"),
        (gzip.compress, "ZLIB", "pass compression_type='GZIP'"),
        (zlib.compress, "", "pass compression_type='ZLIB'"),
        (zlib.compress, "GZIP", "pass compression_type='ZLIB'"),
        (bytes, "GZIP", "If it is not compressed"),
        (bytes, "ZLIB", "If it is not compressed"),
        (lambda _: b"id,price,note\n1,2,3\n", "", "no TFRecord file"),
    ],
)
def test_the_wrong_format_is_named(path, pack, kind, words):
    write(tf, path, "", RECORDS[:4])
    path.write_bytes(pack(path.read_bytes()))
    found, message = read_until_error(path, kind)
    assert found == [] and words in message


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


@pytest.mark.parametrize(
    ("size", "words"), [(2**31 - 1, "cut off"), (2**31, "limit of 2 GiB"), (2**64 - 1, "limit")]
)
def test_a_huge_length_is_refused(path, size, words):
    length = size.to_bytes(8, "little")
    path.write_bytes(length + masked_crc(length) + b"little")
    assert words in read_until_error(path, "")[1]


def match_once(tf, folder):
    names = tf.train.match_filenames_once(folder + "/part*")
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        return names.name, len(tf.global_variables()), session.run(names)


def test_match_filenames_once(stock, path):
    path.touch()
    assert stock.check(match_once, str(path.parent))[2].tolist() == [os.fsencode(path)]
