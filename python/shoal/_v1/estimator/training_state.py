"""The file through which a chief tells the evaluator that its last checkpoint is saved.

The evaluator has no server and may not reach the cluster, but it shares the model's folder.
"""

from __future__ import annotations

import contextlib
import json
import os

from shoal import _core
from shoal._v1.estimator.role import TaskType, tf_config
from shoal._v1.framework import errors
from shoal._v1.storage import gfile

_NAME = "training_state.json"


class TrainingState:
    """A file that another job has left, with another chief or other `max_steps`, counts as none."""

    def __init__(self, model_dir: str, max_steps: int | None) -> None:
        self._path = gfile.join(model_dir, _NAME)
        chief = tf_config().get("cluster", {}).get(TaskType.CHIEF)
        self._job = {"chief": chief, "max_steps": None if max_steps is None else float(max_steps)}

    def write(self, has_ended: bool) -> None:
        gfile.makedirs(os.path.dirname(self._path))
        text = json.dumps({"job": self._job, "has_ended": has_ended}) + "\n"
        _core.replace_file(os.fsencode(self._path), text.encode())

    def has_ended(self) -> bool | None:
        """None if the chief has said nothing, as TensorFlow's never does."""
        with contextlib.suppress(errors.NotFoundError, ValueError, LookupError, TypeError):
            with gfile.GFile(self._path, "rb") as file:
                stored = json.loads(file.read())
            if stored["job"] == self._job:
                return bool(stored["has_ended"])
        return None

    def remove(self) -> None:
        """Keeps the next job's evaluator from taking this job's end for its own."""
        with contextlib.suppress(errors.NotFoundError):
            gfile.remove(self._path)
