"""Lets a Shoal server in this process call the Python functions of TensorFlow's graphs."""

import importlib
import os
from collections.abc import Callable
from typing import Any

_SECRET = os.urandom(16).hex()


def _script_ops() -> Any:
    return importlib.import_module("tensorflow.python.ops.script_ops")


def conceal_tokens() -> None:
    """TensorFlow numbers its functions, so any client of a server could name one."""
    registry = getattr(_script_ops(), "_py_funcs", None)
    if numbered := getattr(registry, "_next_unique_token", None):
        vars(registry)["_next_unique_token"] = lambda: f"{numbered()}_{_SECRET}"


def find(token: str) -> Callable[..., Any] | None:
    script_ops = _script_ops()
    function = script_ops._py_funcs.get(token) if token.endswith(_SECRET) else None
    if function is None:
        return None
    if not isinstance(function, script_ops.EagerFunc):
        return lambda *arguments: script_ops._py_funcs(token, None, arguments)

    def call_eagerly(*arguments: Any) -> Any:
        tf = importlib.import_module("tensorflow")
        with importlib.import_module("tensorflow.python.eager.context").eager_mode():
            results = script_ops._py_funcs(token, None, [tf.constant(x) for x in arguments])
        return [result.numpy() for result in tf.nest.flatten(results) if result is not None]

    return call_eagerly
