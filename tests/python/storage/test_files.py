"""tf.gfile and the file ops against stock TensorFlow's, and the MNIST reader."""

import gzip
import struct

import numpy as np
import pytest

import shoal.v1 as tf
from shoal._v1.storage import mnist


def use_gfile(tf, root):
    """What each call gives, or the name of the error that it raises."""
    old, new = tf.gfile, tf.io.gfile

    def write(path, mode, *pieces):
        with old.Open(root + path, mode) as file:
            for piece in pieces:
                file.write(piece)

    def read_in_steps(mode):
        with new.GFile(root + "/a/text", mode) as file:
            seen = [file.size(), file.read(2), file.tell(), file.readline(), list(file)]
            file.seek(-2, 2)
            return [*seen, file.readlines(), file.read(), file.mode]

    def tree(walk):
        return sorted([top[len(root) :], sorted(d), sorted(f)] for top, d, f in walk(root))

    def matches(*patterns):
        return sorted(path[len(root) :] for path in old.Glob([root + p for p in patterns]))

    results = []
    for call in [
        lambda: old.MakeDirs(root + "/a/b"),
        lambda: old.MakeDirs(root + "/a/b"),
        lambda: old.MkDir(root + "/a"),
        lambda: old.MkDir(root + "/x/y"),
        lambda: write("/a/text", "w", "one\r\n", "twö\n".encode()),
        lambda: write("/a/text", "a", "end"),
        lambda: write("/a/.hidden", "wb", b"\xff"),
        lambda: write("/a/text", "r", "no"),
        lambda: write("/x/text", "w", "no"),
        lambda: read_in_steps("r"),
        lambda: read_in_steps("rb"),
        lambda: old.GFile(root + "/absent") and None,
        lambda: old.GFile(root + "/absent").read(),
        lambda: old.GFile(root + "/a/text", "w").read(),
        lambda: old.GFile(root + "/a/text", "x"),
        lambda: old.FastGFile("file://" + root + "/a/.hidden", "rb").read(),
        lambda: [old.Exists(root + path) for path in ("/a", "/a/text", "/absent")],
        lambda: [old.IsDirectory(root + path) for path in ("/a", "/a/text", "/absent")],
        lambda: sorted(old.ListDirectory(root + "/a")),
        lambda: old.ListDirectory(root + "/absent"),
        lambda: [old.Stat(root + "/a/text").length, new.stat(root).is_directory],
        lambda: old.Stat(root + "/absent"),
        lambda: old.Copy(root + "/a/text", root + "/a/b/copy"),
        lambda: old.Copy(root + "/a/text", root + "/a/b/copy"),
        lambda: new.copy(root + "/a/.hidden", root + "/a/b/copy", overwrite=True),
        lambda: old.Rename(root + "/a/b/copy", root + "/a/text"),
        lambda: old.Rename(root + "/absent", root + "/other"),
        lambda: new.rename(root + "/a/b/copy", root + "/a/b/moved"),
        lambda: matches("/a/*"),
        lambda: matches("/*/?/[k-n]*", "/a/text", "/absent/*", "/a/text/*"),
        lambda: tree(old.Walk),
        lambda: old.Remove(root + "/a/text"),
        lambda: old.Remove(root + "/a/text"),
        lambda: old.DeleteRecursively(root + "/a/b"),
        lambda: old.DeleteRecursively(root + "/a/b"),
        lambda: tree(new.walk),
    ]:
        try:
            results.append(call())
        except tf.errors.OpError as error:
            results.append(type(error).__name__)
    return results


def test_gfile_follows_stock(stock, shoal, tmp_path_factory):
    ours, theirs = (e(use_gfile, str(tmp_path_factory.mktemp("d"))) for e in (shoal, stock.run))
    assert ours == theirs


def test_other_file_systems_are_refused():
    for call in (tf.gfile.Exists, tf.gfile.MakeDirs, tf.gfile.Glob, tf.summary.FileWriter):
        with pytest.raises(tf.errors.UnimplementedError, match="no 'hdfs' file system"):
            call("hdfs://host/path")


def paths(root, *names):
    return np.array([f"{root}/{name}".encode() for name in names], object)


def test_file_ops_follow_stock(stock, tmp_path):
    (tmp_path / "sub").mkdir()
    for name, contents in [("b.csv", b"\0\xff"), ("a.csv", b""), ("sub/c.csv", b"c" * 100000)]:
        (tmp_path / name).write_bytes(contents)
        stock.check_op("ReadFile", filename=paths(tmp_path, name).reshape(()))
    for name in ("absent", "sub"):
        stock.check_op_fails("ReadFile", filename=paths(tmp_path, name).reshape(()))
    stock.check_op("MatchingFiles", pattern=paths(tmp_path, "*").reshape(()))
    stock.check_op("MatchingFiles", pattern=paths(tmp_path, "*/*.csv", "b*", "?.csv", "none"))
    stock.check_op_fails("MatchingFiles", pattern=paths(tmp_path, "*").reshape(1, 1))


def test_a_file_is_read_again_on_every_step(tmp_path):
    sess, contents = tf.Session(), tf.read_file(f"{tmp_path}/file")
    for text in (b"first", b"second"):
        (tmp_path / "file").write_bytes(text)
        assert sess.run(contents) == text


@pytest.fixture
def digits(tmp_path):
    """Each image is filled with its own number, whose last digit is its label."""
    for name, count in (("train", 30), ("t10k", 8)):
        numbers = np.arange(count, dtype=np.uint8)
        images = struct.pack(">4I", 2051, count, 28, 28) + numbers.repeat(784).tobytes()
        (tmp_path / f"{name}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        labels = struct.pack(">2I", 2049, count) + (numbers % 10).tobytes()
        (tmp_path / f"{name}-labels-idx1-ubyte").write_bytes(labels)
    return tmp_path


def test_mnist_serves_each_example_once_an_epoch(digits):
    data = mnist.read_data_sets(digits, one_hot=True, validation_size=5, seed=1)
    assert [part.images.shape for part in data] == [(25, 784), (5, 784), (8, 784)]
    assert data.test.images.dtype == np.float32
    images, labels = map(
        np.concatenate, zip(*(data.train.next_batch(10) for _ in range(5)), strict=True)
    )
    numbers = np.rint(images[:, 0] * 255).astype(int)
    assert sorted(numbers[:25]) == sorted(numbers[25:]) == list(range(5, 30))
    assert numbers[:25].tolist() != numbers[25:].tolist()
    np.testing.assert_array_equal(labels, np.eye(10)[numbers % 10])
    assert data.train.epochs_completed == 1


def test_mnist_options(digits):
    data = mnist.read_data_sets(digits, dtype=tf.uint8, reshape=False, validation_size=0)
    images, labels = data.test.next_batch(10, shuffle=False)
    assert images.shape == (10, 28, 28, 1)
    assert images[:, 0, 0, 0].tolist() == labels.tolist() == [*range(8), 0, 1]
    fake = mnist.read_data_sets("unused", fake_data=True, one_hot=True)
    assert [np.shape(x) for x in fake.train.next_batch(2, fake_data=True)] == [(2, 784), (2, 10)]


def test_mnist_says_which_file_is_wrong(digits):
    with pytest.raises(ValueError, match="from 0 to 30"):
        mnist.read_data_sets(digits)
    for name in ("t10k-labels-idx1-ubyte", "train-images-idx3-ubyte.gz"):
        path = digits / name
        for damaged in (path.read_bytes()[:-2], b"<html>"):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=name):
                mnist.read_data_sets(digits)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=f"{digits}': train-images-idx3-ubyte.gz$"):
        mnist.read_data_sets(digits)
