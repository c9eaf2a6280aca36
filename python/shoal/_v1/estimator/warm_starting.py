"""Where a new model's variables get their first values."""

from __future__ import annotations

import collections
import os
from collections.abc import Mapping
from typing import Any, Self

from shoal._v1.storage import gfile
from shoal._v1.storage.checkpoint_state import checkpoint_exists
from shoal._v1.storage.paths import Path

_Fields = collections.namedtuple(
    "_Fields",
    "ckpt_to_initialize_from vars_to_warm_start var_name_to_vocab_info var_name_to_prev_var_name",
)


class WarmStartSettings(_Fields):
    """The arguments of tf.train.warm_start."""

    def __new__(
        cls,
        ckpt_to_initialize_from: Path,
        vars_to_warm_start: Any = ".*",
        var_name_to_vocab_info: Mapping[str, Any] | None = None,
        var_name_to_prev_var_name: Mapping[str, str] | None = None,
    ) -> Self:
        if not ckpt_to_initialize_from:
            raise ValueError("WarmStartSettings needs a ckpt_to_initialize_from")
        return super().__new__(
            cls,
            ckpt_to_initialize_from,
            vars_to_warm_start,
            var_name_to_vocab_info or {},
            var_name_to_prev_var_name or {},
        )


def as_settings(source: object) -> WarmStartSettings | None:
    """A path may lead to a checkpoint, to a folder of them, or to a SavedModel."""
    if source is None or isinstance(source, WarmStartSettings):
        return source
    if not isinstance(source, str | bytes | os.PathLike):
        raise ValueError(f"warm_start_from must be a path or a WarmStartSettings, not {source!r}")
    exported = gfile.join(source, "variables", "variables")
    return WarmStartSettings(exported if checkpoint_exists(exported) else os.fsdecode(source))
