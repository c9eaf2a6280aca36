"""List, print or verify a checkpoint, merge its deltas, or record a table's row order."""

import argparse
import os
import re
import sys
from collections.abc import Iterable, Sequence

import numpy as np
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.platform.terminal import print_error, printable
from shoal._v1.storage import gfile
from shoal._v1.storage.checkpoint_reader import resolve_checkpoint


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="shoal checkpoint", description=__doc__)
    parser.add_argument(
        "path", help="a checkpoint's prefix, one of its files, or a directory for its newest"
    )
    parser.add_argument("tensor", nargs="?", help="print this tensor instead of the list")
    parser.add_argument("--full", action="store_true", help="print every element of the tensor")
    parser.add_argument(
        "--verify", action="store_true", help="read all the data; exit with 1 if any is damaged"
    )
    parser.add_argument(
        "--merge",
        metavar="PREFIX",
        help="write the checkpoint and its deltas as one full checkpoint",
    )
    converting = parser.add_argument_group(
        "converting",
        "Says how a table was looked up when it was saved, so that it can be restored into another "
        "number of shards. This covers its slots and averages, and rewrites only the index.",
    )
    converting.add_argument(
        "--mod",
        action="append",
        default=[],
        metavar="TABLE[=N]",
        help="under `mod`, in N shards; by default in as many as it has parts",
    )
    converting.add_argument(
        "--div",
        action="append",
        default=[],
        metavar="TABLE",
        help="under `div` or in one shard, so that row i is id i's",
    )
    arguments = parser.parse_args(argv)
    if arguments.full and arguments.tensor is None:
        parser.error("--full needs a tensor's name")
    return arguments


def _prefix(path: str) -> str:
    if _core.checkpoint_exists(path):
        return path
    is_file = gfile.exists(path) and not gfile.isdir(path)
    if os.path.basename(path) == "checkpoint" and is_file:
        return resolve_checkpoint(os.path.dirname(path) or ".")
    if is_file:
        return re.sub(r"\.(index|meta|data-\d{5}-of-\d{5})$", "", path)
    return resolve_checkpoint(path)


def _row_order(tensor: _core.SavedTensor) -> str:
    return {0: "", 1: "by id"}.get(tensor.mod_shards, f"mod {tensor.mod_shards}")


def _record_orders(prefix: str, by_mod: list[str], by_div: list[str]) -> None:
    reader = _core.CheckpointReader(prefix)
    orders: list[tuple[str, int | None]] = [(table, 1) for table in by_div]
    for given in by_mod:
        counted = None if reader.has(given) else re.fullmatch(r"(.*)=(\d{1,18})", given, re.DOTALL)
        orders.append((counted[1], int(counted[2])) if counted else (given, None))
    for table, shards in orders:
        for name in _core.record_row_order(prefix, table.removesuffix(":0"), shards):
            print(f"Recorded the row order of {printable(name)}")


def _new_table(texts: Sequence[str], numbers: Sequence[str]) -> Table:
    table = Table(*texts, box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    for title in numbers:
        table.add_column(title, justify="right")
    return table


def _print_rows(table: Table, rows: Iterable[Sequence[object]]) -> None:
    for cells in rows:
        table.add_row(*(Text(printable(cell)) for cell in cells))
    # Into a pipe, each row keeps to one line.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def _size(tensors: Iterable[_core.SavedTensor]) -> str:
    return decimal(sum(tensor.stored_bytes for tensor in tensors))


def _print_tensors(tensors: list[_core.SavedTensor]) -> None:
    table = _new_table(["Tensor", "Type", "Shape"], ["Parts", "Size"])
    if any(tensor.mod_shards for tensor in tensors):
        table.add_column("Rows")
    rows = (
        [x.name, x.type_name, x.shape, x.num_slices, _size([x]), _row_order(x)] for x in tensors
    )
    _print_rows(table, (cells[: len(table.columns)] for cells in rows))


def _print_list(full: str) -> None:
    reader = _core.CheckpointReader(full)
    tensors = {tensor.name: tensor for tensor in reader.list()}
    shards = reader.list_table_shards()
    of_tables = {name for shard in shards for name in shard.tensors}
    _print_tensors([tensor for name, tensor in tensors.items() if name not in of_tables])
    rows = []
    for shard in shards:
        values = tensors.get(f"{shard.name}-values")
        kind = f"{values.type_name} {values.shape[1:]}" if values else ""
        slots = " ".join(slot.removeprefix(f"{shard.name}/") for slot in shard.slots)
        size = _size(tensors[name] for name in shard.tensors)
        rows.append([shard.name, kind, slots, shard.rows, shard.waiting, size])
    if rows:
        _print_rows(_new_table(["Table", "Row", "Slots"], ["Rows", "Waiting", "Size"]), rows)
    print(f"{printable(full)}: {len(tensors)} tensors, {_size(tensors.values())}")


def _print_deltas(deltas: list[str]) -> bool:
    """Returns whether all of them can be opened."""
    rows = []
    for delta in deltas:
        try:
            reader = _core.CheckpointReader(delta, alone=True)
            shards = reader.list_table_shards()
        except errors.OpError as error:
            print_error(printable(f"{delta}: {error.message}"))
            continue
        counts = sum(shard.rows for shard in shards), sum(shard.removed for shard in shards)
        rows.append([delta, *counts, _size(reader.list())])
    if rows:
        _print_rows(_new_table(["Delta"], ["Table rows", "Removed", "Size"]), rows)
    return len(rows) == len(deltas)


def _verify(links: list[str]) -> bool:
    """Checks each link of a chain, and then that they belong together."""
    total = failures = 0
    for link in links:
        reader = _core.CheckpointReader(link, alone=True)
        for tensor in reader.list():
            total += 1
            try:
                reader.verify(tensor.name)
            except errors.OpError as error:
                failures += 1
                print_error(printable(f"{tensor.name}: {error.message}"))
    print(f"{total - failures} of {total} tensors match their checksums")
    _core.CheckpointReader(links[-1])
    return failures == 0


def _chain_of(prefix: str) -> list[str]:
    """The full checkpoint and its deltas; only up to `prefix` if that is one of them."""
    full = re.sub(r"\.delta-\d+$", "", prefix)
    if full == prefix:
        return [full, *_core.list_deltas(full)]
    _core.CheckpointReader(prefix)  # Names a link that is missing.
    deltas = _core.list_deltas(full)
    return [full, *deltas[: deltas.index(prefix) + 1]]


def _act(arguments: argparse.Namespace) -> bool:
    prefix = _prefix(arguments.path)
    _record_orders(prefix, arguments.mod, arguments.div)
    links, is_whole = _chain_of(prefix), True
    if arguments.merge is not None:
        _core.merge_deltas(links[-1], arguments.merge)
        print(printable(f"Wrote {arguments.merge} from {links[0]} and {len(links) - 1} deltas"))
        links = [arguments.merge]
    elif arguments.tensor is None:
        _print_list(links[0])
        is_whole = _print_deltas(links[1:])
    else:
        value = _core.CheckpointReader(prefix).read(arguments.tensor.removesuffix(":0"))
        print(np.array2string(value, threshold=sys.maxsize if arguments.full else None))
    return (not arguments.verify or _verify(links)) and is_whole


def main(argv: list[str]) -> int:
    arguments = _parse(argv)
    try:
        return 0 if _act(arguments) else 1
    except (errors.OpError, ValueError) as error:
        print_error(f"shoal checkpoint: {error}")
        return 1
