"""Finds variables that a checkpoint holds otherwise than their graph would save them.

That is so if Shoal 0.1.0 wrote it, if parts were saved one by one, or if slots have a key for each
part and the number of parts has changed.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shoal import _core
from shoal._framework.tensor import Operation, Tensor
from shoal._storage.var_lists import Entry

_PART_NUMBER = re.compile(r"(?<=/part_)\d+$")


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
    slot: _ScopedSlot, parts: list[Entry], reader: _core.CheckpointReader, taken: set[str]
) -> str | None:
    """A key that serves all `parts`, if their own do not. Lines are keys whose slices add up."""
    slices_left: dict[str, int] = {}
    count = 0
    for key in _keys_of_parts(slot, min(parts, key=lambda part: len(part.variable.name))):
        saved = reader.find(key)
        if saved is None or not slices_left.setdefault(key, saved.num_slices):
            break
        slices_left[key] -= 1
        count += 1
    if count:
        return None if count == len(parts) else "\n".join(slices_left)
    shared = slot.base + slot.name
    return shared if shared not in taken and reader.has(shared) else None


def _locate(entry: Entry, reader: _core.CheckpointReader) -> Entry:
    variable, whole = entry.variable, entry.variable._state.slice()
    key, is_slice = entry.key, entry.as_slice and whole is not None
    if not reader.has(key):
        others = [variable._former_key] if key == _core.name_in_checkpoint(variable) else []
        if whole and is_slice and f"{key}/".startswith(f"{whole.full_name}/"):
            others.append(variable.op.name + key.removeprefix(whole.full_name))
        found = next((other for other in others if other and reader.has(other)), None)
        if found is None:
            return entry
        key, is_slice = found, False
    if whole and not is_slice and (saved := reader.find(key)):
        is_slice = whole.shape != whole.full_shape and whole.full_shape == saved.shape
    return Entry(key, variable, is_slice if whole else entry.as_slice)


def locate(entries: Sequence[Entry], reader: _core.CheckpointReader) -> list[Entry]:
    """`entries` as the checkpoint has them. One that it lacks stays as it is."""
    slots: dict[_ScopedSlot, list[Entry]] = defaultdict(list)
    for entry in entries:
        if slot := _as_scoped_slot(entry):
            slots[slot].append(entry)
    taken = {entry.key for entry in entries}
    moved = {
        part: part._replace(key=key)
        for slot, parts in slots.items()
        if (key := _key_of_whole(slot, parts, reader, taken))
        for part in parts
    }
    return [moved.get(entry) or _locate(entry, reader) for entry in entries]


def _restored_values(restore: Operation) -> dict[Operation, Tensor]:
    """For each variable's node, the output of a RestoreV2 that `restore` assigns to it."""
    values, pending = {}, [restore]
    while pending:
        op = pending.pop()
        if op.type == "NoOp":
            pending += op.control_inputs
            continue
        variable, value = op.inputs
        while value.op.type != "RestoreV2":
            value = value.op.inputs[0]
        values[variable.op] = value
    return values


def feeds_for_other_keys(
    entries: Sequence[Entry], restore: Operation, prefix: str
) -> dict[Tensor, list[bytes]]:
    """What to feed a Saver's `restore` for it to read `entries` where the checkpoint has them."""
    if not any(entry.variable._former_key or entry.variable._state.slice() for entry in entries):
        return {}
    located = locate(entries, _core.CheckpointReader(prefix))
    changed = [found for found, entry in zip(located, entries, strict=True) if found != entry]
    values = _restored_values(restore) if changed else {}
    feeds: dict[Tensor, list[bytes]] = {}
    for key, variable, as_slice in changed:
        value, info = values[variable.op], variable._save_slice_info
        texts = key, info.spec if info and as_slice else ""
        for given, text in zip(value.op.inputs[1:], texts, strict=True):
            if given not in feeds:
                feeds[given] = list(_core.constant_value(given))
            feeds[given][value.value_index] = text.encode()
    return feeds
