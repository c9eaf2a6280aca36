"""What a chief tells the next one about a model, and whether that one keeps the model."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import json
import os
from collections.abc import Iterable

from shoal._v1.storage.checkpoint_state import latest_checkpoint
from shoal._v1.variables.variable import Variable

_THIS_PROGRAM = os.urandom(8).hex()


def this_process() -> str:
    return f"{_THIS_PROGRAM}-{os.getpid()}"


def restarts() -> int:
    """How often the launcher has restarted this task."""
    count = os.environ.get("SHOAL_RESTARTS", "")
    return int(count) if count.isdecimal() else 0


class Ending(enum.StrEnum):
    """How a chief's session ended."""

    UNKNOWN = "unknown"  # It goes on, it lost a task, or its process was killed.
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    FINISHED = "finished"


@dataclasses.dataclass(frozen=True)
class Note:
    variables: str  # A digest of their names, types, shapes and places.
    folder: str  # Of the checkpoints, or empty.
    checkpoint: str  # If the chief was given one to start from.
    process: str
    restarts: int
    # New each time that the model is initialised or restored, and empty until that is complete.
    set_up: str = ""
    ending: Ending = Ending.UNKNOWN
    # The global step at an interruption or, where a part of the model may be kept, lately.
    step: int | None = None
    # Rises while the chief lives.
    heartbeat: int = 0

    @staticmethod
    def of(variables: Iterable[Variable], folder: str | None, checkpoint: str | None) -> Note:
        """This process's first note."""
        facts = sorted(
            f"{v.op.name} {v.op.type} {v.dtype.base_dtype.name} {v.shape} {v.device}"
            for v in variables
        )
        digest = hashlib.sha256("\n".join(facts).encode()).hexdigest()
        checkpoint = _resolved(checkpoint)
        folder = _resolved(folder) or os.path.dirname(checkpoint)
        return Note(digest, folder, checkpoint, this_process(), restarts())

    @staticmethod
    def parse(text: bytes | None) -> Note | None:
        """Passes over the fields that a later release has added."""
        try:
            stored = json.loads(text or b"")
            return Note(**{field.name: stored[field.name] for field in dataclasses.fields(Note)})
        except (ValueError, KeyError, TypeError):
            return None

    def encode(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    def has_model_of(self, earlier: Note) -> bool:
        """A chief that asks for another checkpoint than before, and not the latest, means it."""
        return (self.variables, self.folder) == (earlier.variables, earlier.folder) and (
            self.checkpoint in ("", earlier.checkpoint)
            or self.checkpoint == _resolved(latest_checkpoint(self.folder))
        )

    def resumes(self, earlier: Note, step: int | None) -> bool:
        """Whether this chief is a restart of that one, rather than the program run again."""
        if earlier.ending == Ending.UNKNOWN:
            return True
        if earlier.process == self.process:
            return False
        if earlier.ending == Ending.FAILED or self.restarts > earlier.restarts:
            return True
        # After Ctrl-C the job is over, unless its workers have gone on.
        return earlier.ending == Ending.INTERRUPTED and (step is None or step != earlier.step)


def _resolved(path: str | None) -> str:
    text = os.fsdecode(path or "").removeprefix("file://")
    return text.rstrip("/") if "://" in text else text and os.path.realpath(text)
