"""Reads a checkpoint's tensors without a graph."""

import os
from typing import Any

from shoal import _core
from shoal._v1.framework.dtypes import DType, as_dtype
from shoal._v1.storage import gfile
from shoal._v1.storage.checkpoint_state import latest_checkpoint
from shoal._v1.storage.paths import Path


class CheckpointReader:
    """The tensors of one checkpoint. A partitioned variable reads as one tensor."""

    def __init__(self, filepattern: Path) -> None:
        self._reader = _core.CheckpointReader(os.fsdecode(filepattern))

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {tensor.name: tensor.shape for tensor in self._reader.list()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {tensor.name: as_dtype(tensor.type_name) for tensor in self._reader.list()}

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        return self._reader.has(os.fsdecode(tensor_str))

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        """An array or, for a scalar, a NumPy scalar or bytes."""
        value = self._reader.read(os.fsdecode(tensor_str))
        return value if value.ndim else value[()]

    def debug_string(self) -> bytes:
        """A line for each tensor."""
        lines = (f"{t.name} ({t.type_name}) {t.shape}\n" for t in self._reader.list())
        return "".join(lines).encode()


def NewCheckpointReader(filepattern: Path) -> CheckpointReader:
    return CheckpointReader(filepattern)


def resolve_checkpoint(ckpt_dir_or_file: Path) -> str:
    """The prefix itself or, for a directory, that of its newest checkpoint."""
    path = os.fsdecode(ckpt_dir_or_file)
    prefix = latest_checkpoint(path) if gfile.isdir(path) else path
    if prefix is None:
        raise ValueError(f"there is no checkpoint in the directory '{path}'")
    return prefix


def load_checkpoint(ckpt_dir_or_file: Path) -> CheckpointReader:
    """A reader for a checkpoint, or for a directory's newest."""
    return CheckpointReader(resolve_checkpoint(ckpt_dir_or_file))


def load_variable(ckpt_dir_or_file: Path, name: str | bytes) -> Any:
    return load_checkpoint(ckpt_dir_or_file).get_tensor(os.fsdecode(name).removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Path) -> list[tuple[str, list[int]]]:
    """Names and shapes, in name order."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())
