"""A restore reads in proportion to what it restores, and never from what a file used to hold."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import shoal.v1 as tf

MIB = 2**20


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def write(prefix, names, values, slices=None):
    saved = tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=names,
        shape_and_slices=slices or [""] * len(names),
        tensors=list(values),
    )
    with tf.Session() as session:
        session.run(saved)


def read(prefix, name, slices, dtype=tf.int32):
    return tf.raw_ops.RestoreV2(
        prefix=prefix,
        tensor_names=[name] * len(slices),
        shape_and_slices=slices,
        dtypes=[dtype] * len(slices),
    )


def let_the_index_settle(prefix, name):
    """An index is read again for as long as a change might not show in the file's times."""
    tf.train.load_variable(prefix, name)
    time.sleep(0.1 if os.stat(prefix + ".index").st_ctime_ns % 10**9 else 2.6)
    tf.train.load_variable(prefix, name)


def test_an_op_for_each_variable_does_not_read_the_index_each_time(tmp_path):
    prefix, names = f"{tmp_path}/m", [f"v{number}" for number in range(300)]
    write(prefix, names, range(300))
    values = [read(prefix, name, [""])[0] for name in names]
    with tf.Session() as session:
        session.run(values)
        let_the_index_settle(prefix, "v0")
        before = bytes_read()
        assert session.run(values) == list(range(300))
        assert bytes_read() - before < 10 * os.path.getsize(prefix + ".index")


@pytest.mark.parametrize("settled", [False, True])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_checkpoint_that_is_written_again_is_read_anew(tmp_path, in_place, settled):
    prefix = f"{tmp_path}/m"
    for value in range(4):
        write(f"{tmp_path}/source{value}", ["v"], [value])
    for value in range(4):
        for suffix in (".data-00000-of-00001", ".index"):
            (shutil.copyfile if in_place else os.replace)(
                f"{tmp_path}/source{value}{suffix}", prefix + suffix
            )
            os.utime(prefix + suffix, ns=(0, 0))
        assert tf.train.load_variable(prefix, "v") == value
        if settled:
            let_the_index_settle(prefix, "v")
    os.remove(prefix + ".index")
    with tf.Session() as session, pytest.raises(tf.errors.NotFoundError):
        session.run(read(prefix, "v", [""]))


@pytest.mark.parametrize(("axis", "one_op"), [(0, True), (0, False), (1, True)])
def test_many_parts_of_one_saved_tensor_do_not_each_read_all_of_it(tmp_path, axis, one_op):
    prefix, table = f"{tmp_path}/m", np.arange(4 * MIB, dtype=np.int32).reshape(2048, 2048)
    write(prefix, ["table"], [table])
    form = "2048 2048 {},128:-" if axis == 0 else "2048 2048 -:{},128"
    slices = [form.format(start) for start in range(0, 2048, 128)]
    if one_op:
        parts = read(prefix, "table", slices)
    else:
        parts = [read(prefix, "table", [each])[0] for each in slices]
    with tf.Session() as session:
        before = bytes_read()
        restored = session.run(parts)
        assert bytes_read() - before < 2.5 * table.nbytes
    np.testing.assert_array_equal(np.concatenate(restored, axis), table)


def test_damage_is_found_in_a_part_that_passed_before(tmp_path):
    prefix = f"{tmp_path}/m"
    write(prefix, ["v"], [np.arange(MIB, dtype=np.int32)])
    (last,) = read(prefix, "v", [f"{MIB} {MIB - 2},2"])
    with tf.Session() as session:
        assert session.run(last).tolist() == [MIB - 2, MIB - 1]
        with open(prefix + ".data-00000-of-00001", "r+b") as file:
            file.seek(-1, os.SEEK_END)
            file.write(b"!")
        with pytest.raises(tf.errors.DataLossError, match="checksum"):
            session.run(last)


def test_any_region_is_found_among_uneven_slices(tmp_path):
    prefix, table = f"{tmp_path}/m", np.arange(48, dtype=np.int32).reshape(8, 6)
    boxes = [(5, 3, 1, 5), (0, 8, 0, 1), (0, 2, 1, 5), (2, 3, 1, 2), (2, 3, 3, 3)]

    def cut(row, rows, column, columns):
        return table[row : row + rows, column : column + columns]

    def spec(box):
        return "8 6 {},{}:{},{}".format(*box)

    write(prefix, ["t"] * len(boxes), [cut(*box) for box in boxes], [spec(box) for box in boxes])
    wanted = [(r, n, c, 6 - c) for r in range(8) for n in range(1, 9 - r) for c in (0, 2, 5)]
    with tf.Session() as session:
        restored = session.run(read(prefix, "t", [spec(box) for box in wanted]))
    for box, value in zip(wanted, restored, strict=True):
        np.testing.assert_array_equal(value, cut(*box))
