"""Follows TensorFlow's names through one syntax tree: imports, aliases, calls and their results."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections import ChainMap
from collections.abc import Callable, Iterable
from typing import Protocol

from shoal._check import guards, names
from shoal._check.findings import Finding, Place, Way
from shoal._check.names import Instance, Known, Missing

# The names whose ops would be placed with the variables.
_ON_PS = re.compile(r"optimizer|mutable|strategy|eager|embedding_?variable|apply", re.IGNORECASE)
_REMOTE_PATH = re.compile(r"(hdfs|viewfs|gs|oss)://\S+")
# A key that marks the scope of a class's body, which its methods do not see.
_IN_CLASS = "class"

_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclasses.dataclass(frozen=True)
class OwnModule:
    """A module or a package of the program."""

    member: Callable[[str], Value]


# None stands for anything that is not known to be TensorFlow's.
Value = Known | Instance | Missing | OwnModule | None


class Imports(Protocol):
    def __call__(self, module: str, level: int, report: Callable[[str], None]) -> Value:
        """The module that an import names. `report` gets a library that needs TensorFlow."""


class Reader(ast.NodeVisitor):
    """Visiting an expression gives its Value. What Shoal lacks is added to `findings`."""

    def __init__(self, place: Place, imports: Imports) -> None:
        self.place = place
        self.findings: list[Finding] = []
        self.scope: ChainMap[str, Value] = ChainMap()
        self._imports = imports
        # A function's body runs after the code around it has bound its names.
        self._bodies: list[tuple[_Function, ChainMap[str, Value], Place]] = []
        self._globals = self.scope

    def exported(self, name: str) -> Value:
        """What another module gets that imports `name` from this one."""
        return self._globals.get(name)

    def read_functions(self) -> None:
        while self._bodies:
            function, around, self.place = self._bodies.pop()
            self._read_within(around, function.args, function.body)

    def _read_within(
        self, around: ChainMap[str, Value], arguments: ast.arguments, body: Iterable[ast.AST]
    ) -> None:
        parameters = (node.arg for node in ast.walk(arguments) if isinstance(node, ast.arg))
        self.scope = around.new_child(dict.fromkeys(parameters))
        self._visit_all(body)

    def _visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in filter(None, nodes):
            self.visit(node)

    def _report(self, node: ast.AST, kind: str, name: str, message: str) -> None:
        place = dataclasses.replace(self.place, line=getattr(node, "lineno", None))
        first = Way.SERVERS_OF_PS if kind == "path" or _ON_PS.search(name) else Way.ALL_SERVERS
        blocks = Way.ALL_SERVERS if ".raw_ops." in name else Way.NO_TENSORFLOW
        self.findings.append(Finding(kind, name, message, place, blocks, first))

    def _used(self, node: ast.AST, value: Value) -> Value:
        """Reports a name that is missing, once: it then stands for nothing."""
        if not isinstance(value, Missing):
            return value
        self._report(node, "name", value.name, f"Shoal lacks {value.name}")
        return None

    def _member(self, owner: Value, name: str) -> Value:
        match owner:
            case Known():
                return names.find_member(owner, name)
            case Instance():
                return names.find_method(owner, name)
            case Missing():
                return Missing(f"{owner.name}.{name}")
            case OwnModule():
                return owner.member(name)
        return None

    # Imports.

    def _module(self, node: ast.AST, module: str, level: int = 0) -> Value:
        def report(library: str) -> None:
            self._report(node, "library", library, f"{library} needs TensorFlow itself")

        return self._imports(module, level, report)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            module = self._used(alias, self._module(alias, alias.name))
            if alias.asname is None and alias.name != top:
                module = self._imports(top, 0, lambda _: None)
            self.scope[alias.asname or top] = None if isinstance(module, Missing) else module

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._module(node, node.module or "", node.level)
        for alias in node.names:
            if alias.name != "*":
                member = self._used(alias, self._member(module, alias.name))
                self.scope[alias.asname or alias.name] = member
            elif isinstance(self._used(alias, module), Known | OwnModule):
                self.scope["*"] = self._together(self.scope.get("*"), module)

    def _together(self, earlier: Value, later: Value) -> OwnModule:
        """The names of two `import *`."""

        def member(name: str) -> Value:
            found = (self._member(module, name) for module in (later, earlier))
            return next((x for x in found if isinstance(x, Known | OwnModule)), None)

        return OwnModule(member)

    # Expressions.

    def visit_Name(self, node: ast.Name) -> Value:
        if not isinstance(node.ctx, ast.Load):
            self.scope[node.id] = None
        elif node.id not in self.scope:
            return self._member(self.scope.get("*"), node.id)
        return self.scope[node.id]

    def _path(self, node: ast.expr) -> Value:
        """The value of a dotted name, which is not reported before its end."""
        if isinstance(node, ast.Attribute):
            return self._member(self._path(node.value), node.attr)
        value: Value = self.visit(node)
        return value

    def visit_Attribute(self, node: ast.Attribute) -> Value:
        if not isinstance(node.ctx, ast.Load):
            self.visit(node.value)
            return None
        owner = self._path(node.value)
        # A program may give an object attributes of its own, but hardly methods.
        return (
            None
            if isinstance(owner, Instance)
            else self._used(node, self._member(owner, node.attr))
        )

    def visit_Call(self, node: ast.Call) -> Value:
        function = self._used(node.func, self._path(node.func))
        self._visit_all([*node.args, *node.keywords])
        if not isinstance(function, Known):
            return None
        if reason := names.refusal(function):
            self._report(node, "name", function.name, f"Shoal refuses {function.name}: {reason}")
            return None
        given = {keyword.arg: keyword for keyword in node.keywords if keyword.arg}
        for keyword in names.unknown_keywords(function, given):
            message = f"{function.name} takes no keyword '{keyword}' on Shoal"
            self._report(given[keyword], "keyword", f"{function.name}({keyword}=)", message)
        return names.result_of(function)

    def visit_BinOp(self, node: ast.BinOp) -> None:
        # Without recursion, as a sum may have thousands of terms.
        left: ast.expr = node
        while isinstance(left, ast.BinOp):
            self.visit(left.right)
            left = left.left
        self.visit(left)

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str) and (match := _REMOTE_PATH.fullmatch(node.value)):
            scheme = match[1] + "://"
            self._report(node, "path", scheme, f"Shoal reads and writes no {scheme} paths")

    def visit_IfExp(self, node: ast.IfExp) -> Value:
        self.visit(node.test)
        outcome = guards.outcome(node.test, self._quietly)
        if outcome is not None:
            chosen: Value = self.visit(node.body if outcome else node.orelse)
            return chosen
        return _either(self.visit(node.body), self.visit(node.orelse))

    def _quietly(self, node: ast.expr) -> Value:
        count = len(self.findings)
        value = self._path(node)
        del self.findings[count:]
        return value

    def visit_Lambda(self, node: ast.Lambda) -> None:
        around = self.scope
        self.visit(node.args)
        self._read_within(around, node.args, [node.body])
        self.scope = around

    def _visit_comprehension(self, node: _Comprehension) -> None:
        self.scope = self.scope.new_child()
        made = (child for child in ast.iter_child_nodes(node) if child not in node.generators)
        self._visit_all([*node.generators, *made])
        self.scope = self.scope.parents

    visit_ListComp = visit_SetComp = visit_GeneratorExp = visit_DictComp = _visit_comprehension

    # Statements.

    def _bind(self, target: ast.expr, value: Value) -> None:
        self.visit(target)
        if isinstance(target, ast.Name):
            self.scope[target.id] = value

    def visit_Assign(self, node: ast.Assign) -> None:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                pairs = list(zip(targets, map(self.visit, values), strict=True))
            case _:
                value = self.visit(node.value)
                pairs = [(target, value) for target in node.targets]
        for target, value in pairs:
            self._bind(target, value)

    def visit_withitem(self, node: ast.withitem) -> None:
        value = self.visit(node.context_expr)
        if node.optional_vars is not None:
            self._bind(node.optional_vars, names.entered(value))

    def visit_FunctionDef(self, node: _Function) -> None:
        self._visit_all([*node.decorator_list, node.args, node.returns])
        self.scope[node.name] = None
        in_class = _IN_CLASS in self.scope.maps[0]
        self._bodies.append((node, self.scope.parents if in_class else self.scope, self.place))

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_all([*node.decorator_list, *node.keywords])
        for base in node.bases:
            if isinstance(known := self.visit(base), Known) and (reason := names.refusal(known)):
                self._report(base, "name", known.name, f"Shoal refuses {known.name}: {reason}")
        self.scope = self.scope.new_child({_IN_CLASS: None})
        self._visit_all(node.body)
        self.scope = self.scope.parents
        self.scope[node.name] = None

    def visit_If(self, node: ast.If) -> None:
        if (outcome := guards.outcome(node.test, self._quietly)) is not None:
            self._visit_all(node.body if outcome else node.orelse)
            return
        self.visit(node.test)
        bound = self.scope.maps[0]
        before = dict(bound)
        self._visit_all(node.body)
        if_true = dict(bound)
        bound.update(before)
        self._visit_all(node.orelse)
        bound.update({name: _either(value, bound[name]) for name, value in if_true.items()})

    def visit_Try(self, node: ast.Try) -> None:
        """A program that tries a name, and copes without it, lacks only what it falls back on."""
        count = len(self.findings)
        self._visit_all(node.body)
        handler = guards.fallback(node)
        tried = self.findings[count:]
        if handler is not None and any(finding.kind in ("name", "library") for finding in tried):
            if not guards.gives_up(handler):
                del self.findings[count:]
                self._visit_all(handler.body)
        else:
            # Without a failure, the fallback for a name of TensorFlow's is dead code.
            skipped = handler if handler and self._names_tensorflow(node.body) else None
            self._visit_all([*(h for h in node.handlers if h is not skipped), *node.orelse])
        self._visit_all(node.finalbody)

    def _names_tensorflow(self, body: list[ast.stmt]) -> bool:
        used = (node for statement in body for node in ast.walk(statement))
        bound = (x.id if isinstance(x, ast.Name) else guards.bound_name(x) for x in used)
        return any(isinstance(self.scope.get(name or ""), Known) for name in bound)


def _either(first: Value, second: Value) -> Value:
    """What a name may be taken for, when it has one of two values."""
    if first == second:
        return first
    return next((value for value in (first, second) if isinstance(value, Known)), None)
