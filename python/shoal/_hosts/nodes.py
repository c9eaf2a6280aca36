"""Tensors and variables on a host. These ignore the enclosing device scopes and colocations."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from shoal import _core
from shoal._hosts.host import Host, HostLike, from_core, to_core
from shoal._v1.framework.convert import constant, convert_to_tensor
from shoal._v1.framework.graph import Graph, get_default_graph, graph_of
from shoal._v1.framework.tensor import Tensor
from shoal._v1.variables.variable import Variable


@contextlib.contextmanager
def _on(graph: Graph, host: HostLike) -> Iterator[None]:
    device = from_core(to_core(host)).device
    with (
        graph.as_default(),
        graph.colocate_with(None, ignore_existing=True),
        graph.device(None),
        graph.device(device),
    ):
        yield


def _as_tensor(value: Any, host: HostLike) -> Tensor:
    """A variable is read where it lives; a plain value becomes a constant on `host`."""
    home = host_of(value) if isinstance(value, Variable) else None
    with _on(graph_of([value]), home or host):
        return convert_to_tensor(value)


def constant_on(host: HostLike, value: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    with _on(get_default_graph(), host):
        return constant(value, dtype, name=name or "Const")


def variable_on(host: HostLike, initial_value: Any, **options: Any) -> Variable:
    """`options` are those of `tf.Variable`. Processes that give it the same name share it."""
    with _on(graph_of([initial_value]), host):
        return Variable(initial_value, **options)


def host_of(tensor: Tensor | Variable) -> Host | None:
    """None if its device leaves the job or the task open."""
    host = _core.host_of(tensor.op.outputs[0])
    return None if host is None else from_core(host)


def copy_to(tensor: Any, host: HostLike, name: str | None = None) -> Tensor:
    """`tensor`, sent to `host` by each step that uses the result."""
    return _core.copy_to(_as_tensor(tensor, host), to_core(host), name or "")


def copy_to_variable(
    tensor: Any, host: HostLike, name: str | None = None
) -> tuple[Tensor, Variable]:
    """A copy, and a variable on `host` in which each step that computes the copy stores it.

    The variable starts as zeros, so the shape must be fully known.
    """
    source = _as_tensor(tensor, host)
    with source.graph.as_default():
        return _core.copy_to_variable(source, to_core(host), name or "")


def sum_on(terms: Iterable[Any], host: HostLike, name: str | None = None) -> Tensor:
    """The sum of tensors of one shape. Each host adds its own terms first, and sends one tensor."""
    terms = list(terms)
    with graph_of(terms).as_default():
        return _core.sum_on([_as_tensor(term, host) for term in terms], to_core(host), name or "")
