"""Turns a Saver's var_list into the entries of a checkpoint."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shoal import _core
from shoal._v1.framework.tensor import Tensor
from shoal._v1.lookup.interface import HeldTable
from shoal._v1.variables.partitioned import PartitionedVariable
from shoal._v1.variables.variable import Variable, variable_behind


class Entry(NamedTuple):
    """A variable, and the tensor that holds it in a checkpoint."""

    key: str
    variable: Variable
    # If false, even a part of a partitioned variable is the whole of that tensor.
    as_slice: bool = True


def entries_under(key: str, value: Any) -> list[Entry]:
    """Parts that come together are slices of the tensor `key`. One alone is all of it."""
    if isinstance(value, PartitionedVariable | list | tuple):
        return [entry._replace(key=key) for member in value for entry in _own_entries(member)]
    return [Entry(key, _variable(value), as_slice=False)]


def without_tables(var_list: Any) -> tuple[Any, list[tuple[str, Tensor]]]:
    """The rest of `var_list`, and the name and the handle of each of its look-up tables."""
    if isinstance(var_list, Mapping):
        tables = {key: x for key, x in var_list.items() if isinstance(x, HeldTable)}
        rest = {key: x for key, x in var_list.items() if key not in tables}
        return rest, [(key, table.resource_handle) for key, table in tables.items()]
    if not isinstance(var_list, list | tuple | set):
        return var_list, []
    listed = dict.fromkeys(x for x in var_list if isinstance(x, HeldTable))
    others = [x for x in var_list if not isinstance(x, HeldTable)]
    return others, [(table.name, table.resource_handle) for table in listed]


def named_variables(var_list: Any) -> list[Entry]:
    """An entry for each variable, and for each part of a partitioned one."""
    if isinstance(var_list, Mapping):
        return [entry for key, value in var_list.items() for entry in _one_tensor(key, value)]
    if not isinstance(var_list, list | tuple | set):
        raise TypeError(f"var_list must be a list or a dictionary, not {var_list!r}")
    return list({entry.variable: entry for entry in _own_entries(list(var_list))}.values())


def _variable(value: Any) -> Variable:
    if (variable := variable_behind(value)) is None:
        raise TypeError(f"a checkpoint holds variables, and this is none: {value!r}")
    return variable


def _own_entries(value: Any) -> list[Entry]:
    """Under the variables' own names. A tensor knows of no larger variable."""
    if isinstance(value, PartitionedVariable | list | tuple):
        return [entry for member in value for entry in _own_entries(member)]
    if isinstance(value, Variable):
        return [Entry(_core.name_in_checkpoint(value), value)]
    variable = _variable(value)
    return [Entry(variable.op.name, variable, as_slice=False)]


def _one_tensor(key: Any, value: Any) -> list[Entry]:
    if not isinstance(key, str):
        raise TypeError(f"the keys of var_list must be strings, not {key!r}")
    entries = entries_under(key, value)
    # The slots of one variable's parts may each have a key of their own.
    parts = (entry.variable._state.primary() or entry.variable for entry in entries)
    wholes = sorted({info.full_name for part in parts if (info := part._save_slice_info)})
    if len(wholes) > 1:
        raise ValueError(f"Slices must all be from the same tensor, but '{key}' has {wholes}")
    return entries
