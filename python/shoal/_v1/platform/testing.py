"""The base class of tests that build graphs."""

import contextlib
import functools
import random
import shutil
import sys
import tempfile
import unittest
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from shoal._v1.client.session import Session
from shoal._v1.framework import defaults, errors, nest
from shoal._v1.framework.convert import is_tensor
from shoal._v1.framework.graph import Graph, get_default_graph, reset_default_graph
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


class TestCase(unittest.TestCase):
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
        self, graph: Graph | None = None, config: Any = None, use_gpu: bool = False
    ) -> Iterator[Session]:
        with Session(graph=graph, config=config) as session:
            yield session

    @contextlib.contextmanager
    def cached_session(
        self, graph: Graph | None = None, config: Any = None, use_gpu: bool = False
    ) -> Iterator[Session]:
        """One session for the whole test."""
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

    def _array(self, value: Any) -> Any:
        evaluated = nest.map_structure(lambda x: self.evaluate(x) if is_tensor(x) else x, value)
        return np.asarray(evaluated)

    def _arrays(self, a: Any, b: Any, msg: str | None) -> tuple[Any, Any]:
        first, second = self._array(a), self._array(b)
        self.assertEqual(first.shape, second.shape, f"the shapes differ. {msg or ''}")
        return first, second

    def assertAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        np.testing.assert_array_equal(*self._arrays(a, b, msg), err_msg=msg or "")

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        if isinstance(a, Mapping) or isinstance(b, Mapping):
            self.assertCountEqual(a, b, msg)
            for key in a:
                self.assertAllClose(a[key], b[key], rtol, atol, f"at {key!r}. {msg or ''}")
        else:
            np.testing.assert_allclose(*self._arrays(a, b, msg), rtol, atol, err_msg=msg or "")

    def assertNotAllClose(self, a: Any, b: Any, **tolerances: Any) -> None:
        with self.assertRaises(AssertionError, msg="the two are close at every element"):
            self.assertAllClose(a, b, **tolerances)

    def assertNear(self, f1: float, f2: float, err: float, msg: str | None = None) -> None:
        self.assertTrue(f1 == f2 or abs(f1 - f2) <= err, f"{f1} != {f2} +/- {err} {msg or ''}")

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: Any = None) -> None:
        self.assertAllClose(farray1, farray2, rtol=0, atol=err, msg=msg)

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        self.assertGreater(self._array(a).min(), comparison_target)

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        self.assertLess(self._array(a).max(), comparison_target)

    def assertShapeEqual(self, np_array: Any, tf_tensor: Any, msg: str | None = None) -> None:
        self.assertEqual(list(np_array.shape), tf_tensor.shape.as_list(), msg)

    def assertLen(self, container: Any, expected_len: int, msg: str | None = None) -> None:
        self.assertEqual(len(container), expected_len, msg)

    @contextlib.contextmanager
    def assertRaisesWithPredicateMatch(
        self, exception_type: type[Exception], expected_err_re_or_predicate: Any
    ) -> Iterator[None]:
        expected = expected_err_re_or_predicate
        with self.assertRaisesRegex(exception_type, "" if callable(expected) else expected) as seen:
            yield
        self.assertTrue(not callable(expected) or expected(seen.exception), str(seen.exception))

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        return self.assertRaisesWithPredicateMatch(errors.OpError, expected_err_re_or_predicate)

    assertItemsEqual: Callable[..., None] = unittest.TestCase.assertCountEqual


TensorFlowTestCase = TestCase


def main(argv: list[str] | None = None) -> None:
    """Runs the program's tests or, given --benchmarks=REGEX, its benchmarks."""
    words = sys.argv if argv is None else argv
    patterns = [word.partition("=")[2] for word in words if word.startswith("--benchmarks=")]
    if not patterns:
        unittest.main(argv=words)
    elif run_benchmarks(patterns[-1]) == 0:
        sys.exit(f"no benchmark matches {patterns[-1]!r}")
