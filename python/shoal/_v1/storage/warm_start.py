"""Makes variables start from a checkpoint's values."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from shoal import _core
from shoal._v1.platform import logging
from shoal._v1.storage.checkpoint_reader import resolve_checkpoint
from shoal._v1.storage.other_keys import Finder, finder, locate
from shoal._v1.storage.paths import Path
from shoal._v1.storage.var_lists import Entry, entries_under
from shoal._v1.variables import store
from shoal._v1.variables.embedding_variable import is_growing
from shoal._v1.variables.variable import Variable, variable_named


def _variables_named(name: str) -> Any:
    """The variable `name` or its parts, however it was made; None if there is none."""
    if (found := store.find(name) or variable_named(name)) is not None:
        return found
    numbered = (variable_named(f"{name}/part_{number}") for number in itertools.count())
    return list(itertools.takewhile(lambda part: part and part._save_slice_info, numbered)) or None


def _in_scope(source: str, target: str, find: Finder) -> list[Entry]:
    saved_scope, scope = source.lstrip("/"), target.lstrip("/")
    entries = []
    for name, variable in store.variables_in(scope):
        key = _core.name_in_checkpoint(variable) if variable._state.slice() else name
        if key.startswith(scope):
            entries.append(Entry(saved_scope + key.removeprefix(scope), variable))
    if not entries:
        logging.warning(
            "init_from_checkpoint sets nothing in the scope '%s': get_variable made no variable "
            "there. Give other variables one by one.",
            target,
        )
    # TensorFlow never asks for the slots of parts, so programs count on their being optional.
    return [
        entry
        for entry in locate(entries, find)
        if _saved(entry, find)
        or not (entry.variable._state.slice() and entry.variable._state.primary())
    ]


def _resolve(source: str, target: Any, find: Finder) -> list[Entry]:
    if isinstance(target, str) and source.endswith("/") and target.endswith("/"):
        return _in_scope(source, target, find)
    if (variables := _variables_named(target) if isinstance(target, str) else target) is None:
        raise ValueError(
            f"there is no variable '{target}'. To map the scope '{source}' to it, end both in '/'"
        )
    return locate(entries_under(source, variables), find)


def _saved(entry: Entry, find: Finder) -> _core.SavedTensor | None:
    return find(entry.key.partition("\n")[0])


def _check_fit(entry: Entry, saved: _core.SavedTensor | None, prefix: str) -> None:
    if saved is None:
        raise ValueError(f"the checkpoint '{prefix}' has no tensor '{entry.key}'")
    variable, part = entry.variable, entry.variable._state.slice()
    shape = part.full_shape if part and entry.as_slice else variable.shape
    dtype = variable.dtype.base_dtype.name
    # The restoring op knows which tensors it may widen.
    may_widen = dtype == "float32" and saved.type_name in ("float16", "bfloat16")
    if not (dtype == saved.type_name or may_widen) or not shape.is_compatible_with(saved.shape):
        raise ValueError(
            f"the variable '{variable.op.name}' is {dtype} of shape {shape}, but '{saved.name}' in "
            f"the checkpoint '{prefix}' is {saved.type_name} of shape {tuple(saved.shape)}"
        )


def start_with_copies(variable: Variable, start: Callable[[Variable], None]) -> None:
    """Calls `start` for the variable, and for those that start as copies of it."""
    start(variable)
    copies = variable._copies
    for copy, initializer in copies.items():
        if copy.initializer is initializer:  # Otherwise it has a warm start of its own.
            start(copy)
            copies[copy] = copy.initializer


def _start(prefix: str, entry: Entry) -> None:
    def read(variable: Variable) -> None:
        _core.initialize_from_checkpoint(prefix, entry._replace(variable=variable))

    start_with_copies(entry.variable, read)


def init_from_checkpoint(
    ckpt_dir_or_file: Path, assignment_map: Mapping[str, Any] | Iterable[tuple[str, Any]]
) -> None:
    """Replaces the initializers of variables with reads from a checkpoint.

    A key is a tensor's name in the checkpoint, and its value a variable, a list of parts or a
    variable's name. If both end in "/" they are scopes, which cover the variables that get_variable
    made, and "/" alone is the root. Of two keys for one variable, the later in name order counts.
    A variable's moving averages start from the same value, unless they are given too.
    """
    prefix = resolve_checkpoint(ckpt_dir_or_file)
    find = finder(prefix)
    pairs = assignment_map.items() if isinstance(assignment_map, Mapping) else assignment_map
    chosen = [
        entry
        for source, target in sorted(pairs, key=lambda pair: pair[0])
        for entry in _resolve(source, target, find)
    ]
    for entry in chosen:
        if not is_growing(entry.variable):
            _check_fit(entry, _saved(entry, find), prefix)
    growing = []
    for entry in {entry.variable: entry for entry in chosen}.values():
        if is_growing(entry.variable):
            growing.append(entry)
        else:
            _start(prefix, entry)
    _core.initialize_tables_from_checkpoint(prefix, growing)
