"""The assertions of tf.test.TestCase, which take tensors as well as arrays."""

import contextlib
import re
import unittest
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np
from google.protobuf import text_format

from shoal._v1.framework import errors, nest
from shoal._v1.framework.convert import is_tensor
from shoal._v1.framework.device import canonical_name
from shoal._v1.framework.dtypes import as_dtype
from shoal._wire.graph_pb2 import GraphDef, NodeDef


class Assertions(unittest.TestCase):
    def evaluate(self, tensors: Any) -> Any:
        raise NotImplementedError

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

    def assertNotAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        with self.assertRaises(AssertionError, msg=f"the two are equal. {msg or ''}"):
            self.assertAllEqual(a, b)

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: str | None = None,
    ) -> None:
        """Allows the loosest of the tolerances that the two types call for."""
        by_type = {
            "float32": (float_rtol, float_atol),
            "complex64": (float_rtol, float_atol),
            "float16": (half_rtol, half_atol),
            "bfloat16": (bfloat16_rtol, bfloat16_atol),
        }
        first, second = self._arrays(a, b, msg)
        allowed = [(rtol, atol), *(by_type.get(x.dtype.name, (0, 0)) for x in (first, second))]
        rtol, atol = map(max, zip(*allowed, strict=True))
        # NumPy cannot compare bfloat16 with a tolerance.
        self.assertAllClose(first + np.zeros(1), second + np.zeros(1), rtol, atol, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: Any = None) -> None:
        self.assertLess(np.linalg.norm(np.subtract(ndarray1, ndarray2)), err, msg)

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertGreaterEqual(self._array(a).min(), comparison_target)

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        self.assertLessEqual(self._array(a).max(), comparison_target)

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: float,
        upper_bound: float,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        values = self._array(target)
        above = values > lower_bound if open_lower_bound else values >= lower_bound
        below = values < upper_bound if open_upper_bound else values <= upper_bound
        outside = values[~(above & below)]
        self.assertFalse(outside.size, f"{outside} are not from {lower_bound} to {upper_bound}")

    def assertAllInSet(self, target: Any, expected_set: Iterable[Any]) -> None:
        others = np.setdiff1d(self._array(target), list(expected_set))
        self.assertFalse(others.size, f"{others} are not in {expected_set}")

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        self.assertEqual(self._array(target).dtype, as_dtype(expected_dtype).as_numpy_dtype)

    def assertDeviceEqual(self, device1: Any, device2: Any, msg: str | None = None) -> None:
        self.assertEqual(canonical_name(device1), canonical_name(device2), msg)

    def assertProtoEquals(
        self, expected_message_maybe_ascii: Any, message: Any, msg: str | None = None
    ) -> None:
        """The expected message may be given as text."""
        expected = expected_message_maybe_ascii
        if isinstance(expected, str | bytes):
            expected = text_format.Merge(expected, type(message)())
        self.assertIsInstance(expected, type(message), msg)
        wanted, found = map(text_format.MessageToString, (expected, message))
        self.assertMultiLineEqual(wanted, found, msg)

    def assertStartsWith(self, actual: str, expected_start: str, msg: str | None = None) -> None:
        self.assertEqual(actual[: len(expected_start)], expected_start, msg)

    def assertEndsWith(self, actual: str, expected_end: str, msg: str | None = None) -> None:
        self.assertTrue(actual.endswith(expected_end), msg or f"{actual!r} ends otherwise")

    def assertEmpty(self, container: Sized, msg: str | None = None) -> None:
        self.assertLen(container, 0, msg)

    def assertNotEmpty(self, container: Sized, msg: str | None = None) -> None:
        self.assertGreater(len(container), 0, msg)

    def assertBetween(self, value: Any, minv: Any, maxv: Any, msg: str | None = None) -> None:
        self.assertTrue(minv <= value <= maxv, msg or f"{value} is not from {minv} to {maxv}")

    def assertSameElements(self, expected_seq: Any, actual_seq: Any, msg: Any = None) -> None:
        self.assertSetEqual(set(expected_seq), set(actual_seq), msg)

    assertRaisesRegexp: Callable[..., Any] = unittest.TestCase.assertRaisesRegex


def assert_equal_graph_def(
    actual: GraphDef,
    expected: GraphDef,
    checkpoint_v2: bool = False,
    hash_table_shared_name: bool = False,
) -> None:
    """Ignores the order of nodes and of control inputs, versions, and attrs that are hints.

    The options also ignore the random names in a sharded Saver's paths, and those of tables.
    """
    if not isinstance(actual, GraphDef) or not isinstance(expected, GraphDef):
        raise TypeError(f"expected two GraphDefs, not {type(actual)} and {type(expected)}")
    random = [r"_temp_[0-9a-f]+/part"] * checkpoint_v2
    random += [r"hash_table_[0-9a-f-]{32,36}"] * hash_table_shared_name

    def as_text(node: NodeDef) -> str:
        inputs = sorted(node.input, key=lambda name: name if name.startswith("^") else "")
        attrs = {key: value for key, value in node.attr.items() if not key.startswith("_")}
        plain = NodeDef(op=node.op, input=inputs, device=node.device, attr=attrs)
        text = text_format.MessageToString(plain, as_one_line=True)
        return re.sub("|".join(random), "*", text) if random else text

    found, wanted = ({node.name: as_text(node) for node in g.node} for g in (actual, expected))
    for name in sorted(found.keys() | wanted.keys()):
        if found.get(name) != wanted.get(name):
            raise AssertionError(f"node '{name}' is {found.get(name)}, not {wanted.get(name)}")
