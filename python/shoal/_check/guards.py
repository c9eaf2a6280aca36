"""The ways in which programs cope with several releases of TensorFlow."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from shoal._check.names import Known

_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_VERSION_PARSERS = ("LooseVersion", "StrictVersion", "Version", "parse", "parse_version")
_LOOKUP_ERRORS = ("ImportError", "ModuleNotFoundError", "AttributeError")

Resolver = Callable[[ast.expr], object]


class _Unknown(Exception):
    """The expression is more than a test of TensorFlow's version or names."""


def _last_name(node: ast.expr | None) -> str | None:
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _evaluate(node: ast.expr, resolve: Resolver) -> Any:
    match node:
        case ast.Constant(str() | int() as value):
            return value
        case ast.Name() | ast.Attribute() if isinstance(known := resolve(node), Known):
            if re.search(r"\.(__version__|VERSION)$", known.name):
                return known.target
        case ast.Call(ast.Name("hasattr"), [owner, ast.Constant(str(name))]):
            if isinstance(known := resolve(owner), Known) and known.target is not None:
                return hasattr(known.target, name)
        case ast.Call(ast.Name("int"), [text]):
            return int(_evaluate(text, resolve))
        case ast.Call(ast.Attribute(text, "startswith" | "split" as method), [argument]):
            return getattr(_evaluate(text, resolve), method)(_evaluate(argument, resolve))
        case ast.Call(function, [text]) if _last_name(function) in _VERSION_PARSERS:
            numbers = [int(part) for part in re.findall(r"\d+", _evaluate(text, resolve))]
            return (*numbers, 0, 0)[:3]
        case ast.Subscript(sequence, ast.Constant(int(index))):
            return _evaluate(sequence, resolve)[index]
        case ast.UnaryOp(ast.Not(), operand):
            return not _evaluate(operand, resolve)
        case ast.Compare(left, [op], [right]) if type(op) in _COMPARISONS:
            return _COMPARISONS[type(op)](_evaluate(left, resolve), _evaluate(right, resolve))
    raise _Unknown


def outcome(test: ast.expr, resolve: Resolver) -> bool | None:
    """What a test of `tf.__version__` or `hasattr(tf, ...)` gives on Shoal; None for any other."""
    try:
        return bool(_evaluate(test, resolve))
    except (_Unknown, AttributeError, IndexError, TypeError, ValueError):
        return None


def fallback(node: ast.Try) -> ast.ExceptHandler | None:
    """The handler that is there for a missing name. A catch-all around real work is none."""
    only_binds = all(isinstance(x, ast.Import | ast.ImportFrom | ast.Assign) for x in node.body)
    for handler in node.handlers:
        caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
        for name in map(_last_name, caught):
            if name in _LOOKUP_ERRORS or (only_binds and name in (None, "Exception")):
                return handler
    return None


def gives_up(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    called = (
        last.value.func if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call) else None
    )
    return isinstance(last, ast.Raise) or _last_name(called) == "exit"


def bound_name(node: ast.AST) -> str | None:
    """The name that one part of an import statement binds."""
    return node.asname or node.name.partition(".")[0] if isinstance(node, ast.alias) else None
