"""Warm starts that choose their variables by name, and may move rows to a new vocabulary."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import device, init_scope, name_scope
from shoal._v1.framework.convert import constant, convert_to_tensor
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops import arrays, elementwise, slicing, sources
from shoal._v1.storage.checkpoint_reader import resolve_checkpoint
from shoal._v1.storage.other_keys import finder
from shoal._v1.storage.paths import Path
from shoal._v1.storage.warm_start import init_from_checkpoint, start_with_copies
from shoal._v1.variables import listing
from shoal._v1.variables.partitioned import all_parts
from shoal._v1.variables.variable import Variable


class VocabInfo(NamedTuple):
    """The vocabularies of a matrix's rows, or with `axis` 1 of its columns, now and when saved.

    Words that are new, and the buckets for unknown ones, start from `backup_initializer`, or as 0.
    """

    new_vocab: Path
    new_vocab_size: int
    num_oov_buckets: int
    old_vocab: Path
    old_vocab_size: int = -1
    backup_initializer: Callable[..., Any] | None = None
    axis: int = 0


def _old_ids(info: VocabInfo) -> Tensor:
    """For each new id, its old one or -1."""
    known = apply(
        "GenerateVocabRemapping",
        os.fspath(info.new_vocab),
        os.fspath(info.old_vocab),
        new_vocab_offset=0,
        num_new_vocab=info.new_vocab_size,
        old_vocab_size=info.old_vocab_size,
    )
    return arrays.concat([known, constant(-1, dtypes.int64, [info.num_oov_buckets])], 0)


def _ids_held(part: Variable, number: int, axis: int) -> Tensor:
    """The ids along an axis of the part that is `number`-th among its variable's."""
    whole, size = part._state.slice(), int(part.shape[axis])
    first, step = whole.offset[axis] if whole else 0, 1
    if axis == 0 and (shards := _core.mod_shards(part)) > 1:
        first, step = number, shards
    return sources.range(first, first + size * step, step, dtypes.int64)


def _remapped(prefix: str, key: str, part: Variable, number: int, info: VocabInfo) -> Tensor:
    ids = [_ids_held(part, number, axis) for axis in (0, 1)]
    ids[info.axis] = slicing.gather(_old_ids(info), ids[info.axis])
    rows, columns = shape = part.shape.as_list()
    fresh = (info.backup_initializer or sources.zeros)(shape)
    is_new = elementwise.logical_or(arrays.expand_dims(ids[0] < 0, 1), ids[1] < 0)
    values = slicing.boolean_mask(convert_to_tensor(fresh, dtypes.float32), is_new)
    return apply("LoadAndRemapMatrix", prefix, key, *ids, values, num_rows=rows, num_cols=columns)


def _start_with_vocabulary(prefix: str, key: str, parts: list[Variable], info: VocabInfo) -> None:
    whole = parts[0]._state.slice()
    shape = (whole.full_shape if whole else parts[0].shape).as_list()
    if info.axis not in (0, 1):
        raise ValueError(f"a vocabulary's axis is 0 or 1, not {info.axis}")
    if len(shape) != 2 or parts[0].dtype.base_dtype != dtypes.float32:
        raise ValueError(f"only a float32 matrix can have a vocabulary, which '{key}' is not")
    if shape[info.axis] > (size := info.new_vocab_size + info.num_oov_buckets):
        raise ValueError(f"'{key}' has the shape {shape}, but its vocabulary has only {size} ids")
    saved, other = finder(prefix)(key), 1 - info.axis
    if saved is None:
        raise ValueError(f"the checkpoint '{prefix}' has no tensor '{key}'")
    if len(saved.shape) != 2 or saved.shape[other] != shape[other]:
        raise ValueError(f"'{key}' was saved as {tuple(saved.shape)}, which does not fit {shape}")
    in_order = sorted(parts, key=lambda x: place.offset if (place := x._state.slice()) else [])
    for number, part in enumerate(in_order):
        with part.graph.as_default(), init_scope(), name_scope("warm_start"), device(part.device):
            value = _remapped(prefix, key, part, number, info)
            start_with_copies(part, functools.partial(_core.initialize_from_value, value))


def _chosen(vars_to_warm_start: Any) -> dict[str, list[Variable]]:
    """The parts of each variable, by its name in checkpoints."""
    if vars_to_warm_start is None or isinstance(vars_to_warm_start, str):
        variables = listing.trainable_variables(vars_to_warm_start)
    elif isinstance(vars_to_warm_start, Sequence):
        variables = [
            variable
            for member in vars_to_warm_start
            for variable in (
                listing.global_variables(member) if isinstance(member, str) else [member]
            )
        ]
    else:
        raise ValueError(f"vars_to_warm_start is no string or list: {vars_to_warm_start!r}")
    groups = defaultdict(list)
    for part in dict.fromkeys(all_parts(variables)):
        if not isinstance(part, Variable):
            raise ValueError(f"vars_to_warm_start must hold strings or variables, not {part!r}")
        groups[_core.name_in_checkpoint(part)].append(part)
    return groups


def warm_start(
    ckpt_to_initialize_from: Path,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: Mapping[str, VocabInfo] | None = None,
    var_name_to_prev_var_name: Mapping[str, str] | None = None,
) -> None:
    """Replaces the initializers of some variables with reads from a checkpoint.

    A regex chooses among the trainable variables, and a list of regexes among all the global ones.
    A list may also hold variables. None chooses the trainable ones that have a vocabulary.
    """
    vocabularies, old_names = var_name_to_vocab_info or {}, var_name_to_prev_var_name or {}
    groups = _chosen(vars_to_warm_start)
    if unused := sorted({*vocabularies, *old_names} - groups.keys()):
        raise ValueError(f"{unused} are not among the variables to warm start, {sorted(groups)}")
    plain = []
    for name, parts in groups.items():
        key = old_names.get(name) or name
        if name in vocabularies:
            prefix = resolve_checkpoint(ckpt_to_initialize_from)
            _start_with_vocabulary(prefix, key, parts, vocabularies[name])
        elif vars_to_warm_start:
            plain.append((key, parts))
    if plain:
        init_from_checkpoint(ckpt_to_initialize_from, plain)
