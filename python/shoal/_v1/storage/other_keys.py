"""Finds variables that a checkpoint holds otherwise than their graph would save them.

That is so if Shoal 0.1.0 wrote it, if parts were saved one by one, or if slots have a key for each
part and the number of parts has changed.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from shoal import _core
from shoal._v1.framework.convert import make_ndarray
from shoal._v1.framework.shapes import as_shape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.storage.var_lists import Entry
from shoal._v1.variables.variable import Variable

_PART_NUMBER = re.compile(r"(?<=/part_)\d+$")

# Describes the tensor that a checkpoint has under a key, if any.
Finder = Callable[[str], "_core.SavedTensor | None"]


def finder(prefix: str) -> Finder:
    # Describing a tensor goes through all its slices, and each part asks.
    return functools.cache(_core.CheckpointReader(prefix).find)


class _ScopedSlot(NamedTuple):
    """A slot or an average of a partitioned variable that was made inside a variable scope.

    A part's key is `base`, then the last `width` characters of the part's name in that scope with a
    slash, and then `name`. See WholeSlotName.
    """

    base: str
    width: int
    name: str


def _as_scoped_slot(entry: Entry) -> _ScopedSlot | None:
    part = entry.variable._state.primary() or entry.variable
    if not entry.as_slice or (whole := part._state.slice()) is None:
        return None
    own_key = entry.key if part is entry.variable else _core.name_in_checkpoint(entry.variable)
    if not own_key.startswith(whole.full_name + "/"):
        return None
    rest, part_name = own_key.removeprefix(whole.full_name + "/"), f"/{part.op.name}/"
    for width in range(len(rest) - 1, 1, -1):
        head = rest[:width]
        if (part_name.endswith(head) or head.endswith(part_name)) and entry.key.endswith(rest):
            return _ScopedSlot(entry.key.removesuffix(rest), width, rest[width:])
    return None


def _keys_of_parts(slot: _ScopedSlot, first: Entry) -> Iterator[str]:
    """The keys that `slot` would have for the parts 0, 1, 2 and so on."""
    part = (first.variable._state.primary() or first.variable).op.name
    head = first.key[len(slot.base) :][: slot.width]
    scope = head[: -len(part) - 1]
    for number in itertools.count():
        named = f"{scope}{_PART_NUMBER.sub(str(number), part)}/"
        yield slot.base + named[-slot.width :] + slot.name


def _key_of_whole(
    slot: _ScopedSlot, parts: list[Entry], find: Finder, taken: set[str]
) -> str | None:
    """A key that serves all `parts`, if their own do not. Lines are keys whose slices add up."""
    slices_left: dict[str, int] = {}
    count = 0
    for key in _keys_of_parts(slot, min(parts, key=lambda part: len(part.variable.name))):
        saved = find(key)
        if saved is None or not slices_left.setdefault(key, saved.num_slices):
            break
        slices_left[key] -= 1
        count += 1
    if count:
        return None if count == len(parts) else "\n".join(slices_left)
    shared = slot.base + slot.name
    return shared if shared not in taken and find(shared) else None


def _locate(entry: Entry, find: Finder) -> Entry:
    variable, whole = entry.variable, entry.variable._state.slice()
    key, is_slice = entry.key, entry.as_slice and whole is not None
    if not find(key):
        others = [variable._former_key] if key == _core.name_in_checkpoint(variable) else []
        if whole and is_slice and f"{key}/".startswith(f"{whole.full_name}/"):
            others.append(variable.op.name + key.removeprefix(whole.full_name))
        found = next((other for other in others if other and find(other)), None)
        if found is None:
            return entry
        key, is_slice = found, False
    if whole and not is_slice and (saved := find(key)):
        is_slice = whole.shape != whole.full_shape and whole.full_shape == saved.shape
    return Entry(key, variable, is_slice if whole else entry.as_slice)


def locate(entries: Sequence[Entry], find: Finder) -> list[Entry]:
    """`entries` as the checkpoint has them. One that it lacks stays as it is."""
    slots: dict[_ScopedSlot, list[Entry]] = defaultdict(list)
    for entry in entries:
        if slot := _as_scoped_slot(entry):
            slots[slot].append(entry)
    taken = {entry.key for entry in entries}
    moved = {
        part: part._replace(key=key)
        for slot, parts in slots.items()
        if (key := _key_of_whole(slot, parts, find, taken))
        for part in parts
    }
    return [moved.get(entry) or _locate(entry, find) for entry in entries]


def _restored_values(restore: Operation) -> dict[Operation, Tensor]:
    """For each variable's node, the output of a RestoreV2 that `restore` assigns to it."""
    values, pending = {}, [restore]
    while pending:
        op = pending.pop()
        if op.type == "NoOp":
            pending += op.control_inputs
            continue
        if op.type in ("LookupTableImportV2", "ShoalRestoreEmbedding"):
            continue
        variable, value = op.inputs
        while value.op.type != "RestoreV2":
            value = value.op.inputs[0]
        values[variable.op] = value
    return values


def _had_other_dtype(variable: Variable | None) -> bool:
    return variable is not None and (
        variable._had_other_dtype or _had_other_dtype(variable._state.primary())
    )


def _converted_values(
    entries: list[Entry], values: dict[Operation, Tensor], prefix: str, find: Finder
) -> dict[Tensor, Any]:
    """Stands in for each RestoreV2 that would meet a type which Shoal 0.1.0 gave a variable."""
    replaced = {
        values[variable.op].op
        for key, variable, _ in entries
        if _had_other_dtype(variable)
        and (saved := find(key))
        and saved.type_name != variable.dtype.base_dtype.name
    }
    read = functools.lru_cache(maxsize=1)(_core.CheckpointReader(prefix).read)
    feeds = {}
    for key, variable, as_slice in entries:
        if (value := values[variable.op]).op not in replaced:
            continue
        array, info = read(key), variable._save_slice_info
        if info and as_slice:
            as_shape(info.full_shape).assert_is_compatible_with(array.shape)
            extents = zip(info.var_offset, info.var_shape, strict=True)
            array = array[tuple(slice(start, start + size) for start, size in extents)]
        feeds[value] = array.astype(value.dtype.as_numpy_dtype)
    return feeds


def feeds_for_other_keys(
    entries: Sequence[Entry], restore: Operation, prefix: str
) -> dict[Tensor, Any]:
    """What to feed a Saver's `restore` for it to read `entries` as the checkpoint has them."""
    entries = [entry for entry in entries if not entry.variable._state.is_growing]
    variables = [entry.variable for entry in entries]
    may_convert = any(variable._had_other_dtype for variable in variables)
    if not may_convert and not any(v._former_key or v._state.slice() for v in variables):
        return {}
    find = finder(prefix)
    located = locate(entries, find)
    changed = [found for found, entry in zip(located, entries, strict=True) if found != entry]
    values = _restored_values(restore) if changed or may_convert else {}
    feeds = _converted_values(located, values, prefix, find) if may_convert else {}
    for key, variable, as_slice in changed:
        value, info = values[variable.op], variable._save_slice_info
        texts = key, info.spec if info and as_slice else ""
        for given, text in zip(value.op.inputs[1:], texts, strict=True):
            if given not in feeds:
                feeds[given] = list(make_ndarray(given.op.get_attr("value")))
            feeds[given][value.value_index] = text.encode()
    return feeds
