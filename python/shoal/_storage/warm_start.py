"""Makes variables start from a checkpoint's values."""

from collections.abc import Iterator, Mapping
from typing import Any

from shoal import _core
from shoal._framework.graph import GraphKeys, get_default_graph
from shoal._storage.checkpoint_reader import resolve_checkpoint
from shoal._storage.paths import Path
from shoal._storage.var_lists import parts_of
from shoal._variables.variable import Variable


def _variables_by_name() -> dict[str, list[Variable]]:
    graph = get_default_graph()
    named: dict[str, list[Variable]] = {}
    for key in (GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES):
        for variable in graph.get_collection(key):
            named.setdefault(_core.name_in_checkpoint(variable), []).append(variable)
    return named


def _resolve(
    source: str, target: Any, named: Mapping[str, list[Variable]]
) -> Iterator[tuple[str, list[Variable]]]:
    """Yields names in the checkpoint, each with the variable or the parts that it fills."""
    if not isinstance(target, str):
        yield source, parts_of(target)
    elif target in named:
        yield source, named[target]
    elif not (source.endswith("/") and target.endswith("/")):
        raise ValueError(
            f"there is no variable '{target}'. To map the scope '{source}' to it, end both in '/'"
        )
    else:
        saved_scope, scope = source.lstrip("/"), target.lstrip("/")
        for name, parts in named.items():
            if name.startswith(scope):
                yield saved_scope + name.removeprefix(scope), parts


def _check_fit(variable: Variable, saved: _core.SavedTensor, prefix: str) -> None:
    part = variable._state.slice()
    shape = part.full_shape if part else variable.shape
    dtype = variable.dtype.base_dtype.name
    if dtype != saved.type_name or not shape.is_compatible_with(saved.shape):
        raise ValueError(
            f"the variable '{variable.op.name}' is {dtype} of shape {shape}, but '{saved.name}' in "
            f"the checkpoint '{prefix}' is {saved.type_name} of shape {tuple(saved.shape)}"
        )


def init_from_checkpoint(ckpt_dir_or_file: Path, assignment_map: Mapping[str, Any]) -> None:
    """Replaces the initializers of variables with reads from a checkpoint.

    A key is a tensor's name in the checkpoint, and its value a variable, a list of parts or a
    variable's name. If both end in "/" they are scopes, and "/" alone is the root.
    """
    prefix = resolve_checkpoint(ckpt_dir_or_file)
    saved = {tensor.name: tensor for tensor in _core.CheckpointReader(prefix).list()}
    named = _variables_by_name()
    chosen = [
        (name, variable)
        for source, target in dict(assignment_map).items()
        for name, parts in _resolve(source, target, named)
        for variable in parts
    ]
    for name, variable in chosen:
        if name not in saved:
            raise ValueError(f"the checkpoint '{prefix}' has no tensor '{name}'")
        _check_fit(variable, saved[name], prefix)
    for name, variable in chosen:
        _core.initialize_from_checkpoint(prefix, (name, variable, True))
