"""Gradient functions that are written in Python."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from shoal import _core
from shoal._v1.flow.indexed_slices import (
    as_gradient_parts,
    convert_to_tensor_or_indexed_slices,
    from_gradient_parts,
)
from shoal._v1.framework import nest
from shoal._v1.framework.apply import apply_many
from shoal._v1.framework.convert import convert_to_tensor
from shoal._v1.framework.graph import get_default_graph
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import sources
from shoal._v1.variables.variable import Variable, variable_behind

GradientFunction = Callable[..., Any]
_F = TypeVar("_F", bound=GradientFunction)

_CUSTOM = "CustomGradient"
# By name. None marks an op whose outputs count as constants.
_registered: dict[str, GradientFunction | None] = {}


def _register(op_type: str, function: GradientFunction | None) -> None:
    if op_type in _registered or op_type in _core.differentiable_ops():
        raise KeyError(f"there is already a gradient with the name '{op_type}'")
    _registered[op_type] = function


def _checked_name(op_type: object) -> str:
    if not isinstance(op_type, str):
        raise TypeError(f"op_type must be a string, not {op_type!r}")
    return op_type


class RegisterGradient:
    """Makes `function(op, *gradients of its outputs)` the gradient of that name.

    It gives a gradient or None for each input. The name is that of an op which has no gradient yet,
    or one for Graph.gradient_override_map.
    """

    def __init__(self, op_type: str) -> None:
        self._op_type = _checked_name(op_type)

    def __call__(self, f: _F) -> _F:
        _register(self._op_type, f)
        return f


def NotDifferentiable(op_type: str) -> None:
    """Lets no gradient through the ops of that name."""
    _register(_checked_name(op_type), None)


def registered() -> list[tuple[str, Callable[[Operation, Sequence[Any]], list[Any]]]]:
    return [(name, functools.partial(_call_registered, name)) for name in _registered]


def _or_zeros(gradient: Any, output: Tensor) -> Any:
    if gradient is None and (output.dtype.is_floating or output.dtype.is_complex):
        return sources.zeros_like(output)
    return gradient


def _call_registered(name: str, op: Operation, arrived: Sequence[Any]) -> list[Any]:
    """The gradients of the inputs of `op`, by the function of that name."""
    if (function := _registered[name]) is None:
        return []
    given = function(op, *map(_or_zeros, map(from_gradient_parts, arrived), op.outputs))
    results = list(given) if isinstance(given, list | tuple) else [given]
    if len(results) != len(op.inputs):
        raise ValueError(
            f"'{op.name}' has {len(op.inputs)} inputs, but its gradient function '{name}' gave "
            f"{len(results)} gradients"
        )
    return [
        as_gradient_parts(None if g is None else convert_to_tensor_or_indexed_slices(g))
        for g in results
    ]


class _CustomByNode(dict[Operation, Callable[[Sequence[Any]], list[Any]]]):
    """A graph's calls of functions with a custom gradient, by the node that ends each."""


@RegisterGradient(_CUSTOM)
def _custom(op: Operation, *arrived: Any) -> Any:
    if (function := op.graph._extension(_CustomByNode).get(op)) is None:
        raise LookupError(
            f"'{op.name}' has a custom gradient, which an import does not bring along"
        )
    return function(arrived)


def _passes_variable_on(op: Operation) -> bool:
    """Whether it may be a ref variable's snapshot, or bring a variable into a branch or a loop."""
    if op.type == "Identity":
        return op.inputs[0].dtype._is_ref_dtype
    return op.type in ("Switch", "RefSwitch", "Enter", "RefEnter")


def _variables_used(
    results: list[Tensor], arguments: list[Tensor], first_id: int
) -> list[Variable]:
    """The trainable variables that a call, whose nodes begin at `first_id`, reads by itself."""
    graph = get_default_graph()
    own = {graph._operation(node_id) for node_id in range(first_id, graph.version)}
    found: dict[Variable, None] = {}
    seen, stack = set(arguments), list(results)
    while stack:
        if (tensor := stack.pop()) in seen:
            continue
        seen.add(tensor)
        if (variable := variable_behind(tensor)) is not None:
            found[variable] = None
        elif tensor.op in own or _passes_variable_on(tensor.op):
            stack.extend(tensor.op.inputs)
    return sorted((v for v in found if v.trainable), key=lambda v: v.name)


def _takes_variables(function: GradientFunction) -> bool:
    parameters = inspect.signature(function).parameters
    return "variables" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _call_with_custom_gradient(f: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    graph = get_default_graph()
    args = nest.map_structure(convert_to_tensor, args)
    arguments, first_id = nest.flatten(args), graph.version
    result, gradient = f(*args)
    results = [convert_to_tensor(leaf) for leaf in nest.flatten(result)]
    variables = _variables_used(results, arguments, first_id)
    if variables and not _takes_variables(gradient):
        raise TypeError(
            f"{f.__name__} uses the variables {[v.name for v in variables]}, so its gradient "
            "function must take the keyword `variables`, and give their gradients too"
        )

    def backward(arrived: Sequence[Any]) -> list[Any]:
        upstream = arrived[: len(results)]
        if variables:
            of_arguments, of_variables = gradient(*upstream, variables=list(variables))
        else:
            of_arguments, of_variables = gradient(*upstream), []
        of_arguments = nest.flatten(of_arguments)
        if (len(of_arguments), len(of_variables)) != (len(arguments), len(variables)):
            raise ValueError(
                f"{f.__name__} has {len(arguments)} inputs and {len(variables)} variables, but got "
                f"{len(of_arguments)} and {len(of_variables)} gradients for them"
            )
        return [*(None for _ in results), *of_arguments, *of_variables]

    # All pass through one node, so that its gradient can skip those between them.
    passed = results + arguments + [convert_to_tensor(variable) for variable in variables]
    with graph.gradient_override_map({"IdentityN": _CUSTOM}):
        outputs = apply_many("IdentityN", passed)
    graph._extension(_CustomByNode)[outputs[0].op] = backward
    return nest.pack_sequence_as(result, outputs[: len(results)])


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that returns its result and a function for that result's gradient.

    The latter takes a gradient for each result and gives one for each argument. If `f` reads
    trainable variables, it also takes `variables`, and gives those gradients and theirs.
    """
    if f is None:
        return custom_gradient
    return _WithCustomGradient(f)


class _WithCustomGradient:
    """Not a plain function, since a method's `self` must not be taken for a tensor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        functools.update_wrapper(self, function)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return _WithCustomGradient(self._function.__get__(instance, owner))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            raise ValueError(f"a function with a custom gradient takes no keywords: {list(kwargs)}")
        return _call_with_custom_gradient(self._function, args)
