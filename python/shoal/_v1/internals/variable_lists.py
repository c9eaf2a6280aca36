"""The ways of tf.contrib.framework to pick variables, and to fill them from a checkpoint."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from shoal._v1.framework.context import get_collection
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.platform import logging
from shoal._v1.storage.checkpoint_reader import NewCheckpointReader
from shoal._v1.storage.paths import Path
from shoal._v1.storage.saver import Saver
from shoal._v1.storage.var_lists import named_variables
from shoal._v1.variables.scope import VariableScope

Scope = str | VariableScope | None


def get_variables(
    scope: Scope = None, suffix: str | None = None, collection: str = GraphKeys.GLOBAL_VARIABLES
) -> list[Any]:
    """Those whose names begin with a match of `scope`, and end in `suffix`."""
    pattern = scope.name if isinstance(scope, VariableScope) else scope
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return get_collection(collection, pattern)


def get_model_variables(scope: Scope = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.MODEL_VARIABLES)


def get_local_variables(scope: Scope = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.LOCAL_VARIABLES)


def get_trainable_variables(scope: Scope = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.TRAINABLE_VARIABLES)


def get_variables_by_suffix(suffix: str, scope: Scope = None) -> list[Any]:
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Scope = None) -> list[Any]:
    """Those whose names have `given_name` as their last level."""
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def _in_scopes(scopes: Sequence[Scope]) -> list[Any]:
    if not isinstance(scopes, list | tuple):
        raise TypeError(f"expected a list of scopes, not {scopes!r}")
    return [variable for scope in scopes for variable in get_variables(scope)]


def get_variables_to_restore(
    include: Sequence[Scope] | None = None, exclude: Sequence[Scope] | None = None
) -> list[Any]:
    excluded = set(_in_scopes(exclude or ()))
    return [v for v in _in_scopes([None] if include is None else include) if v not in excluded]


def filter_variables(
    var_list: Iterable[Any],
    include_patterns: Sequence[str] | None = None,
    exclude_patterns: Sequence[str] | None = None,
    reg_search: bool = True,
) -> list[Any]:
    """A pattern may match anywhere in a name or, without `reg_search`, only at its start."""
    find = re.search if reg_search else re.match

    def fits(variable: Any, patterns: Sequence[str]) -> bool:
        return any(find(pattern, variable.name) for pattern in patterns)

    wanted = [""] if include_patterns is None else include_patterns
    return [v for v in var_list if fits(v, wanted) and not fits(v, exclude_patterns or ())]


def assign_from_checkpoint_fn(
    model_path: Path,
    var_list: Any,
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[Any], None] | None:
    """A function that restores `var_list` in a session; None if the checkpoint has none of them."""
    if not var_list:
        raise ValueError("var_list cannot be empty")
    if ignore_missing_vars:
        reader = NewCheckpointReader(model_path)
        keys = {entry.variable: entry.key for entry in named_variables(var_list)}
        missing = {key for key in keys.values() if not reader.has_tensor(key)}
        for key in sorted(missing):
            logging.warning("The checkpoint %s has no variable '%s'", model_path, key)
        if isinstance(var_list, Mapping):
            var_list = {key: value for key, value in var_list.items() if key not in missing}
        else:
            var_list = [variable for variable, key in keys.items() if key not in missing]
        if not var_list:
            return None
    saver = Saver(var_list, reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)
