"""Nodes that call a Python function."""

import functools
from collections.abc import Callable
from typing import Any

from shoal._v1.framework import callbacks, dtypes
from shoal._v1.framework.apply import apply_op
from shoal._v1.framework.graph import graph_of


def call_node(op: str, func: Callable[..., Any], inp: Any, Tout: Any, name: str | None) -> Any:
    """The node's outputs, as a list or a tensor as `Tout` is; the node itself if it has none."""
    if not callable(func):
        raise ValueError(f"Expected func to be callable, not {func!r}")
    is_list = isinstance(Tout, (list, tuple))
    types = [dtypes.as_base_dtype(dtype) for dtype in (Tout if is_list else [Tout])]
    token = callbacks.register(func, graph_of([inp]))
    node = apply_op(op, inp, token=token, Tout=types, name=name)
    return (node.outputs if is_list else node.outputs[0]) if types else node


def py_func(
    func: Callable[..., Any], inp: Any, Tout: Any, stateful: bool = True, name: str | None = None
) -> Any:
    """Calls `func` in each step, with NumPy values. The node must run in this process."""
    return call_node("PyFunc" if stateful else "PyFuncStateless", func, inp, Tout, name)


def or_decorator(call: Callable[..., Any]) -> Callable[..., Any]:
    """Lets `call(func, inp, Tout)` be used as `@call(Tout=...)` too."""

    @functools.wraps(call)
    def either(
        func: Any = None, inp: Any = None, Tout: Any = None, *more: Any, **named: Any
    ) -> Any:
        if Tout is None:
            raise TypeError("the argument `Tout` is missing")
        if func is None:
            return lambda func: either(func, None, Tout, *more, **named)
        if inp is None:
            return functools.wraps(func)(lambda *inp: call(func, inp, Tout, *more, **named))
        return call(func, inp, Tout, *more, **named)

    return either


numpy_function = or_decorator(py_func)
