"""List a checkpoint's tensors, print one, verify the checksums, or record a table's row order."""

import argparse
import os
import re
import sys

import numpy as np
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.platform.terminal import print_error, printable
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
    if os.path.basename(path) == "checkpoint" and os.path.isfile(path):
        return resolve_checkpoint(os.path.dirname(path) or ".")
    if os.path.isfile(path):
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


def _print_list(prefix: str, tensors: list[_core.SavedTensor]) -> None:
    table = Table("Tensor", "Type", "Shape", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    table.add_column("Parts", justify="right")
    table.add_column("Size", justify="right")
    has_orders = any(tensor.mod_shards for tensor in tensors)
    if has_orders:
        table.add_column("Rows")
    for tensor in tensors:
        size = decimal(tensor.stored_bytes)
        cells = [tensor.name, tensor.type_name, tensor.shape, tensor.num_slices, size]
        if has_orders:
            cells.append(_row_order(tensor))
        table.add_row(*(Text(printable(cell)) for cell in cells))
    # Into a pipe, each tensor keeps to one line.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
    total = decimal(sum(tensor.stored_bytes for tensor in tensors))
    print(f"{printable(prefix)}: {len(tensors)} tensors, {total}")


def _verify(reader: _core.CheckpointReader) -> bool:
    tensors = reader.list()
    failures = 0
    for tensor in tensors:
        try:
            reader.verify(tensor.name)
        except errors.OpError as error:
            failures += 1
            print_error(printable(f"{tensor.name}: {error.message}"))
    print(f"{len(tensors) - failures} of {len(tensors)} tensors match their checksums")
    return failures == 0


def main(argv: list[str]) -> int:
    arguments = _parse(argv)
    try:
        prefix = _prefix(arguments.path)
        _record_orders(prefix, arguments.mod, arguments.div)
        reader = _core.CheckpointReader(prefix)
        if arguments.tensor is None:
            _print_list(prefix, reader.list())
        else:
            value = reader.read(arguments.tensor.removesuffix(":0"))
            print(np.array2string(value, threshold=sys.maxsize if arguments.full else None))
    except (errors.OpError, ValueError) as error:
        print_error(f"shoal checkpoint: {error}")
        return 1
    return 1 if arguments.verify and not _verify(reader) else 0
