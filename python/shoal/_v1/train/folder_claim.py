"""Keeps two launched jobs from saving into one folder, where each would remove the other's files.

Shared file systems and object stores have no locks in common, so the job that saves there keeps
rewriting a small file, and a newcomer watches whether that changes.
"""

import contextlib
import hashlib
import itertools
import json
import os
import threading
import time

from shoal import _core
from shoal._v1.framework import errors
from shoal._v1.platform import logging
from shoal._v1.storage import gfile
from shoal._v1.train.coordinator import Coordinator

_FILE = ".shoal-job"
_BEAT_SECS = 2.0
_SILENCE_SECS = 3 * _BEAT_SECS


def _read(path: str) -> list[str]:
    """The job's id, the beat and the job's name; nothing if there is no file."""
    with contextlib.suppress(errors.NotFoundError), gfile.GFile(path, "rb") as file:
        return os.fsdecode(file.read()).split(" ", 2)
    return []


def _wait_for_silence(path: str, own_id: str) -> None:
    first = _read(path)
    if not first or first[0] == own_id:
        return
    logging.info("Waiting to see whether the job %r still saves beside %s.", first[-1], path)
    deadline = time.monotonic() + _SILENCE_SECS
    while (now := _read(path)) == first and time.monotonic() < deadline:
        time.sleep(0.1)
    if now and now != first and now[0] != own_id:
        message = (
            f"The job {now[-1]!r} is saving its checkpoints in '{os.path.dirname(path)}'. "
            "End it, or give this job another folder."
        )
        raise errors.FailedPreconditionError(None, None, message)


def claim_folder(folder: str, coord: Coordinator) -> None:
    """Holds it until `coord` stops. Raises FailedPreconditionError while another job does."""
    if (name := os.environ.get("SHOAL_JOB_NAME")) is None:
        return
    cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster")
    own_id = hashlib.sha256(json.dumps([name, cluster], sort_keys=True).encode()).hexdigest()
    path, beats = os.path.join(folder, _FILE), itertools.count()

    def beat() -> None:
        with contextlib.suppress(errors.OpError):  # The save will report a full disk.
            _core.replace_file(os.fsencode(path), os.fsencode(f"{own_id} {next(beats)} {name}"))

    def hold() -> None:
        while not coord.wait_for_stop(_BEAT_SECS):
            beat()
        with contextlib.suppress(errors.OpError):
            gfile.remove(path)

    _wait_for_silence(path, own_id)
    beat()
    thread = threading.Thread(target=hold, name="folder claim", daemon=True)
    coord.register_thread(thread)
    thread.start()
