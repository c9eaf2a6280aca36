"""A graph's variables as a whole: listing them, initialising them, asking whether they are."""

from collections.abc import Iterable
from typing import Any

from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import get_collection, name_scope
from shoal._v1.framework.convert import constant
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import arrays, checks, elementwise, slicing
from shoal._v1.variables.partitioned import all_parts

__all__ = [
    "all_variables", "assert_variables_initialized", "global_variables",
    "global_variables_initializer", "initialize_all_tables", "initialize_all_variables",
    "initialize_local_variables", "initialize_variables", "is_variable_initialized",
    "local_variables",
    "local_variables_initializer", "model_variables", "moving_average_variables",
    "report_uninitialized_variables", "tables_initializer", "trainable_variables",
    "variables_initializer",
]  # fmt: skip


def global_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def model_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Any], name: str = "init") -> Operation:
    return checks.group([variable.initializer for variable in all_parts(var_list)], name=name)


def global_variables_initializer() -> Operation:
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Operation:
    return checks.group(get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


initialize_all_tables = tables_initializer


def is_variable_initialized(variable: Any) -> Tensor:
    """`variable` may also be a variable's own tensor: a ref or a handle."""
    if isinstance(variable, Tensor):
        is_handle = variable.dtype is dtypes.resource
        return apply("VarIsInitializedOp" if is_handle else "IsVariableInitialized", variable)
    result: Tensor = variable.is_initialized()
    return result


def _or_all(var_list: Iterable[Any] | None) -> list[Any]:
    return global_variables() + local_variables() if var_list is None else all_parts(var_list)


def report_uninitialized_variables(
    var_list: Iterable[Any] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """The names of the variables that have no value; by default, among all of them."""
    variables = _or_all(var_list)
    with name_scope(name, values=variables):
        if not variables:
            return constant([], dtypes.string)
        ready = arrays.stack([is_variable_initialized(variable) for variable in variables])
        names = constant([variable.op.name for variable in variables])
        return slicing.boolean_mask(names, elementwise.logical_not(ready))


def assert_variables_initialized(var_list: Iterable[Any] | None = None) -> Tensor | None:
    """A tensor that fails with FailedPreconditionError if one of the variables has no value."""
    ranks = []
    for variable in _or_all(var_list):
        with variable.graph.colocate_with(variable):
            ranks.append(apply("Rank", arrays.identity(variable)))
    return arrays.stack(ranks) if len(ranks) > 1 else next(iter(ranks), None)


all_variables = global_variables
initialize_all_variables = global_variables_initializer
initialize_local_variables = local_variables_initializer
initialize_variables = variables_initializer
