"""The base class of tests that build graphs."""

import contextlib
import functools
import os
import pathlib
import random
import shutil
import sys
import tempfile
import threading
import types
import unittest
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from shoal._v1.client.session import Session
from shoal._v1.framework import defaults, errors
from shoal._v1.framework.graph import Graph, get_default_graph, reset_default_graph
from shoal._v1.platform.assertions import Assertions
from shoal._v1.platform.benchmark import run_benchmarks

_SEED = 87654321


@functools.cache
def get_temp_dir() -> str:
    """A folder that lasts as long as the process."""
    import atexit

    path = tempfile.mkdtemp(prefix="shoal-test-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    return False


def is_built_with_cuda() -> bool:
    return False


def gpu_device_name() -> str:
    return ""


is_built_with_gpu_support = is_built_with_rocm = is_built_with_xla = is_built_with_cuda


def _refuse_gpu(is_forced: bool) -> None:
    if is_forced:
        raise errors.InvalidArgumentError(None, None, "force_gpu is set, but Shoal has no GPU")


def test_src_dir_path(relative_path: str) -> str:
    """The path of a file of TensorFlow's own tree, under Bazel's TEST_SRCDIR."""
    return os.path.join(os.environ["TEST_SRCDIR"], "org_tensorflow/tensorflow", relative_path)


class _CheckedThread(threading.Thread):
    def __init__(self, work: Callable[[], object]) -> None:
        super().__init__()
        self._work = work
        self._failure: Exception | None = None
        self.is_joined = False

    def run(self) -> None:
        try:
            self._work()
        except Exception as failure:
            self._failure = failure

    def join(self, timeout: float | None = None) -> None:
        super().join(timeout)
        self.is_joined = not self.is_alive()
        if self._failure is not None:
            raise AssertionError(f"a thread failed: {self._failure!r}") from self._failure


class TestCase(Assertions):
    """Each test starts with a new, seeded default graph."""

    _cached_session: Session | None = None

    def setUp(self) -> None:
        super().setUp()
        random.seed(_SEED)
        np.random.seed(_SEED)
        defaults.stacks.graphs.clear()
        reset_default_graph()
        get_default_graph().seed = _SEED

    def get_temp_dir(self) -> str:
        """A folder of this test's own."""
        if "_temp_dir" not in vars(self):
            self._temp_dir = tempfile.mkdtemp(dir=get_temp_dir())
        return self._temp_dir

    @contextlib.contextmanager
    def session(
        self,
        graph: Graph | None = None,
        config: Any = None,
        use_gpu: bool = False,
        force_gpu: bool = False,
    ) -> Iterator[Session]:
        _refuse_gpu(force_gpu)
        with Session(graph=graph, config=config) as session:
            yield session

    @contextlib.contextmanager
    def cached_session(
        self,
        graph: Graph | None = None,
        config: Any = None,
        use_gpu: bool = False,
        force_gpu: bool = False,
    ) -> Iterator[Session]:
        """One session for the whole test."""
        _refuse_gpu(force_gpu)
        if self._cached_session is None:
            self._cached_session = Session(graph=graph, config=config)
            self.addCleanup(self._cached_session.close)
        elif graph not in (None, self._cached_session.graph):
            raise ValueError("the cached session is of another graph")
        with self._cached_session.graph.as_default(), self._cached_session.as_default() as session:
            yield session

    def __getattr__(self, name: str) -> Any:
        # Not a method, which unittest would take for a test.
        if name != "test_session":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return lambda graph=None, **options: (self.session if graph else self.cached_session)(
            graph, **options
        )

    def evaluate(self, tensors: Any) -> Any:
        if (session := defaults.get_default_session()) is not None:
            return session.run(tensors)
        with self.cached_session() as session:
            return session.run(tensors)

    def checkedThread(
        self, target: Callable[..., object], args: Any = None, kwargs: Any = None
    ) -> threading.Thread:
        """A thread whose failure fails the test when it is joined, as it must be."""
        thread = _CheckedThread(functools.partial(target, *(args or ()), **(kwargs or {})))
        self.addCleanup(lambda: self.assertTrue(thread.is_joined, "a thread was not joined"))
        return thread

    @contextlib.contextmanager
    def captureWritesToStream(self, stream: IO[str]) -> Iterator[types.SimpleNamespace]:
        """Diverts the stream's file descriptor. The result's `contents()` is what was written."""
        path = pathlib.Path(tempfile.mkdtemp(dir=self.get_temp_dir()), "captured")
        stream.flush()
        original = os.dup(stream.fileno())
        try:
            with path.open("w") as file:
                os.dup2(file.fileno(), stream.fileno())
            yield types.SimpleNamespace(contents=path.read_text)
        finally:
            stream.flush()
            os.dup2(original, stream.fileno())
            os.close(original)


TensorFlowTestCase = TestCase


def main(argv: list[str] | None = None) -> None:
    """Runs the program's tests or, given --benchmarks=REGEX, its benchmarks."""
    words = sys.argv if argv is None else argv
    patterns = [word.partition("=")[2] for word in words if word.startswith("--benchmarks=")]
    if not patterns:
        unittest.main(argv=words)
    elif run_benchmarks(patterns[-1]) == 0:
        sys.exit(f"no benchmark matches {patterns[-1]!r}")
