"""Stock TensorFlow as an oracle: the same source runs there and on shoal.v1, and must agree.

The `stock` fixture is one Oracle for the whole session. This file is also the program that stock's
interpreter, named by SHOAL_ORACLE_PYTHON, runs to answer it. `stock_2_15` is another, for the last
release that has tf.layers and Estimator; SHOAL_ORACLE_2_15_PYTHON names its interpreter.
"""

import contextlib
import functools
import inspect
import os
import pickle
import subprocess
import sys
import tempfile
import textwrap
import traceback

import numpy as np


class OracleDied(AssertionError):
    """Stock ended its own process."""


class Failure:
    """An exception that an engine raised, known by the name of its class."""

    def __init__(self, kind, message):
        self.kind, self.message = kind, message

    def __repr__(self):
        return f"{self.kind}: {self.message}"


def run_op(tf, op, arguments, constant=False):
    """Runs one op. NumPy values, and lists of them, are its inputs; the rest are its attrs.

    Inputs are fed with no static shape, so that errors come from the step, unless `constant`.
    """
    feeds = {}

    def as_input(value):
        if isinstance(value, list):
            return [as_input(member) for member in value]
        if not isinstance(value, (np.ndarray, np.generic)):
            return value
        dtype = tf.string if value.dtype.kind in "OS" else tf.as_dtype(value.dtype)
        if constant:
            return tf.constant(value, dtype)
        placeholder = tf.placeholder(dtype)
        feeds[placeholder] = value
        return placeholder

    outputs = getattr(tf.raw_ops, op)(**{name: as_input(x) for name, x in arguments.items()})
    with tf.Session() as session:
        values = session.run(outputs, feeds)
    for tensor, value in zip(_leaves(outputs), _leaves(values), strict=True):
        if value is not None:
            assert tensor.shape.is_compatible_with(np.shape(value)), (
                tensor,
                np.shape(value),
            )
    return values


def _leaves(value):
    if isinstance(value, (list, tuple)):
        return [leaf for member in value for leaf in _leaves(member)]
    return [value]


def _plain(value):
    """`value` without the engine's own classes, such as named tuples."""
    if isinstance(value, dict):
        return {key: _plain(member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(member) for member in value]
    return value


def _attempt(tf, function, args):
    with tf.Graph().as_default():
        try:
            return _plain(function(tf, *args)), None
        except Exception as error:
            return None, (type(error).__name__, traceback.format_exc())


def assert_same(ours, theirs, rtol=0.0, atol=0.0, where="result"):
    """Structure, types and shapes must be equal, and so must values, NaN included."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        for key in theirs:
            assert_same(ours[key], theirs[key], rtol, atol, f"{where}[{key!r}]")
    elif isinstance(theirs, (list, tuple)):
        assert isinstance(ours, (list, tuple)) and len(ours) == len(theirs), (
            where,
            ours,
            theirs,
        )
        for i, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, rtol, atol, f"{where}[{i}]")
    else:
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), (
            where,
            ours,
            theirs,
        )
        if theirs.dtype.kind in "fc":
            np.testing.assert_allclose(ours, theirs, rtol, atol, err_msg=where)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=where)


class Oracle:
    """A process of stock TensorFlow, in version 1 mode.

    A function given to it takes `tf` first, may use `np` but nothing else around it, runs in a new
    default graph and returns plain or NumPy values.
    """

    def __init__(self, variable="SHOAL_ORACLE_PYTHON"):
        self._python = os.environ.get(variable)
        assert self._python, f"set {variable} to a Python that has stock TensorFlow"
        self._start()

    def _start(self):
        environment = {name: x for name, x in os.environ.items() if name != "PYTHONPATH"}
        self._resources = contextlib.ExitStack()
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._process = self._resources.enter_context(
            subprocess.Popen(
                [self._python, "-P", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=environment,
            )
        )

    def close(self):
        self._process.kill()
        self._resources.close()

    def restart(self):
        self.close()
        self._start()

    def run(self, function, *args):
        """What stock returns."""
        self._ask(function, args)
        result = self._answer()
        assert not isinstance(result, Failure), f"stock failed with {result}"
        return result

    def check(self, function, *args, rtol=0.0, atol=0.0):
        """Both engines must return the same. Gives Shoal's result."""
        ours, theirs = self._on_both(function, args)
        assert not isinstance(theirs, Failure), f"stock failed with {theirs}"
        assert not isinstance(ours, Failure), f"Shoal failed with {ours}"
        assert_same(ours, theirs, rtol, atol)
        return ours

    def check_fails(self, function, *args):
        """Both engines must raise errors of one class. Gives Shoal's traceback and message."""
        ours, theirs = self._on_both(function, args)
        assert isinstance(theirs, Failure), f"stock returned {theirs}, and Shoal {ours}"
        assert isinstance(ours, Failure), f"Shoal returned {ours}, but stock failed with {theirs}"
        assert ours.kind == theirs.kind, (ours, theirs)
        return ours.message

    def check_op(self, op, /, *, rtol=0.0, atol=0.0, **arguments):
        """`check` for run_op. Constant inputs must give the same, within the inferred shape."""
        ours = self.check(run_op, op, arguments, rtol=rtol, atol=atol)
        from_constants = self._on_shoal(run_op, (op, arguments, True))
        assert not isinstance(from_constants, Failure), f"on constants: {from_constants}"
        assert_same(from_constants, ours, where="on constants")
        return ours

    def check_op_fails(self, op, /, **arguments):
        """`check_fails` for run_op."""
        return self.check_fails(run_op, op, arguments)

    def _on_both(self, function, args):
        self._ask(function, args)
        try:
            ours = self._on_shoal(function, args)
        finally:
            theirs = self._answer()
        return ours, theirs

    @staticmethod
    def _on_shoal(function, args):
        import shoal.v1 as tf

        result, error = _attempt(tf, function, args)
        return Failure(*error) if error else result

    def _ask(self, function, args):
        pickle.dump((_source(function), function.__name__, args), self._process.stdin)
        self._process.stdin.flush()

    def _answer(self):
        try:
            result, error = pickle.loads(pickle.load(self._process.stdout))
        except EOFError:
            self._log.seek(0)
            raise OracleDied(f"the oracle died:\n{self._log.read().decode()[-4000:]}") from None
        return Failure(*error) if error else result


@functools.cache
def _source(function):
    return textwrap.dedent(inspect.getsource(function))


def _serve():
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # The reference kernels, rather than those that stock swaps in on some CPUs.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    import tensorflow.compat.v1 as tf

    tf.disable_v2_behavior()
    while sys.stdin.buffer.peek(1):
        source, name, args = pickle.load(sys.stdin.buffer)
        names = {"np": np, "_leaves": _leaves}
        exec(source, names)
        # Twice, so that an answer that cannot be unpickled does not spoil the next.
        pickle.dump(pickle.dumps(_attempt(tf, names[name], args)), answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
