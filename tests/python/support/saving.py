"""What the tests of checkpoints and event files share."""

import contextlib
import resource

import shoal.v1 as tf


def started():
    sess = tf.Session()
    sess.run(tf.global_variables_initializer())
    return sess


def prefixes(directory):
    return sorted(path.stem for path in directory.glob("*.index"))


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@contextlib.contextmanager
def file_size_limit(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
