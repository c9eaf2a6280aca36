"""Which checkpoints a directory has, as its `checkpoint` file tells."""

import os
from collections.abc import Iterable

from shoal import _core
from shoal._v1.storage import gfile
from shoal._v1.storage.paths import Path
from shoal._wire.checkpoint_pb2 import CheckpointState
from shoal._wire.meta_graph_pb2 import SaverDef

STATE_FILE = "checkpoint"


def _state_file(name: Path | None) -> str:
    return os.fsdecode(name or STATE_FILE)


def _to_message(state: _core.CheckpointState) -> CheckpointState:
    return CheckpointState(
        model_checkpoint_path=state.latest,
        all_model_checkpoint_paths=state.all,
        all_model_checkpoint_timestamps=state.timestamps,
        last_preserved_timestamp=state.last_preserved_timestamp,
    )


def _to_store(
    directory: Path,
    latest: Path,
    paths: Iterable[Path] | None,
    timestamps: Iterable[float] | None,
    last_preserved: float | None,
) -> _core.CheckpointState:
    state = _core.CheckpointState(
        os.fsdecode(latest),
        [os.fsdecode(path) for path in paths or ()],
        list(timestamps or ()),
        last_preserved or 0.0,
    )
    return _core.checkpoint_state_to_store(os.fsdecode(directory), state, False)


def generate_checkpoint_state_proto(
    save_dir: Path,
    model_checkpoint_path: Path,
    all_model_checkpoint_paths: Iterable[Path] | None = None,
    all_model_checkpoint_timestamps: Iterable[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> CheckpointState:
    """What update_checkpoint_state would write."""
    return _to_message(
        _to_store(
            save_dir,
            model_checkpoint_path,
            all_model_checkpoint_paths,
            all_model_checkpoint_timestamps,
            last_preserved_timestamp,
        )
    )


def update_checkpoint_state(
    save_dir: Path,
    model_checkpoint_path: Path,
    all_model_checkpoint_paths: Iterable[Path] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Iterable[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    """Replaces the directory's state file, atomically."""
    state = _to_store(
        save_dir,
        model_checkpoint_path,
        all_model_checkpoint_paths,
        all_model_checkpoint_timestamps,
        last_preserved_timestamp,
    )
    _core.write_checkpoint_state(os.fsdecode(save_dir), state, _state_file(latest_filename))


def get_checkpoint_state(
    checkpoint_dir: Path, latest_filename: str | None = None
) -> CheckpointState | None:
    """The directory's state, or None if it has no state file. A damaged one is a DataLossError."""
    state = _core.read_checkpoint_state(os.fsdecode(checkpoint_dir), _state_file(latest_filename))
    return None if state is None else _to_message(state)


def latest_checkpoint(checkpoint_dir: Path, latest_filename: str | None = None) -> str | None:
    """The prefix of the directory's newest checkpoint, or None."""
    return _core.latest_checkpoint(os.fsdecode(checkpoint_dir), _state_file(latest_filename))


def checkpoint_exists(checkpoint_prefix: Path) -> bool:
    return _core.checkpoint_exists(os.fsdecode(checkpoint_prefix))


def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[Path]) -> list[float]:
    """When each of the checkpoints that exist was written, in Unix seconds."""
    return [
        gfile.stat(os.fsdecode(prefix) + ".index").mtime_nsec / 1e9
        for prefix in checkpoint_prefixes
        if checkpoint_exists(prefix)
    ]


def require_v2_format(version: int) -> None:
    if version != SaverDef.V2:
        raise NotImplementedError("Shoal has only the V2 checkpoint format, tf.train.SaverDef.V2")


def remove_checkpoint(
    checkpoint_prefix: Path,
    checkpoint_format_version: int = SaverDef.V2,
    meta_graph_suffix: str = "meta",
) -> None:
    require_v2_format(checkpoint_format_version)
    _core.remove_checkpoint(os.fsdecode(checkpoint_prefix), os.fsdecode(meta_graph_suffix))
