"""Turns a Saver's var_list into the entries of a checkpoint."""

from collections.abc import Mapping
from typing import Any

from shoal import _core
from shoal._framework.graph import GraphKeys
from shoal._framework.tensor import Tensor
from shoal._variables.partitioned import PartitionedVariable
from shoal._variables.variable import Variable


def parts_of(value: Any) -> list[Variable]:
    """The variables that one member of a var_list stands for."""
    if isinstance(value, Variable):
        return [value]
    if isinstance(value, PartitionedVariable | list | tuple):
        return [part for member in value for part in parts_of(member)]
    if isinstance(value, Tensor):
        for key in (GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES):
            for variable in value.graph.get_collection(key):
                if variable.op is value.op:
                    return [variable]
    raise TypeError(f"a checkpoint holds variables, and this is none: {value!r}")


def named_variables(var_list: Any) -> list[tuple[str, Variable]]:
    """Each variable, or each part of one, with the name that it has in a checkpoint."""
    if isinstance(var_list, Mapping):
        for name in var_list:
            if not isinstance(name, str):
                raise TypeError(f"the keys of var_list must be strings, not {name!r}")
        return [(name, part) for name, value in var_list.items() for part in parts_of(value)]
    if not isinstance(var_list, list | tuple | set):
        raise TypeError(f"var_list must be a list or a dictionary, not {var_list!r}")
    distinct = {part.op: part for part in parts_of(list(var_list))}
    return [(_core.name_in_checkpoint(part), part) for part in distinct.values()]
