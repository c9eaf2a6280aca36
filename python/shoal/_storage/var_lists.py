"""Turns a Saver's var_list into the entries of a checkpoint."""

from collections.abc import Mapping
from typing import Any, NamedTuple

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


class Entry(NamedTuple):
    """A variable, and the tensor that holds it in a checkpoint."""

    key: str
    variable: Variable
    # If false, even a part of a partitioned variable is the whole of that tensor.
    as_slice: bool = True


def named_variables(var_list: Any) -> list[Entry]:
    """An entry for each variable, and for each part of a partitioned one."""
    if isinstance(var_list, Mapping):
        for name in var_list:
            if not isinstance(name, str):
                raise TypeError(f"the keys of var_list must be strings, not {name!r}")
        return [Entry(name, part) for name, value in var_list.items() for part in parts_of(value)]
    if not isinstance(var_list, list | tuple | set):
        raise TypeError(f"var_list must be a list or a dictionary, not {var_list!r}")
    distinct = {part.op: part for part in parts_of(list(var_list))}
    return [Entry(_core.name_in_checkpoint(part), part) for part in distinct.values()]
