"""Copies a container's log to a file, however often its stream ends."""

import contextlib
import subprocess
import threading
from pathlib import Path

from shoal.launch._tools import last_line


class PodLog:
    """The node stamps each line, so a new stream goes on after the last line of the one before."""

    def __init__(self, command: list[str], path: Path) -> None:
        """`command` is a `kubectl logs`."""
        self._command, self._path = command, path
        self._stamp, self._lines_with_stamp = b"", 0
        self._process: subprocess.Popen[bytes] | None = None
        self._reader = threading.Thread()
        self._is_last = False
        # Why the last stream failed, if it did.
        self.trouble = ""

    def is_complete(self) -> bool:
        return self._is_last and not self._reader.is_alive() and not self.trouble

    def follow(self, has_ended: bool) -> None:
        """Opens a stream unless one is open. Only one that begins after the end has all of it."""
        if self._reader.is_alive() or self.is_complete():
            return
        flags = ["--timestamps", "--follow"]
        flags += [f"--since-time={self._stamp.decode()}"] * bool(self._stamp)
        self._is_last, pipe = has_ended, subprocess.PIPE
        self._process = subprocess.Popen(
            [*self._command, *flags], stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
        self._reader = threading.Thread(target=self._copy, args=[self._process])
        self._reader.start()

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._reader.join()

    def _copy(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout is not None and process.stderr is not None
        known_stamp, known_lines = self._stamp, self._lines_with_stamp
        with process:
            for line in process.stdout:
                stamp, _, text = line.partition(b" ")
                if not line.endswith(b"\n") and not self._is_last:
                    break  # The next stream has the whole line.
                if stamp[:4].isdigit():
                    known_lines -= stamp == known_stamp
                    if stamp < known_stamp or (stamp == known_stamp and known_lines >= 0):
                        continue
                    count = self._lines_with_stamp + 1 if stamp == self._stamp else 1
                    self._stamp, self._lines_with_stamp = stamp, count
                else:  # The node's own words, as when the log has gone.
                    text = line
                # A full disk here must not hide the job's end.
                with contextlib.suppress(OSError), self._path.open("ab") as log:
                    log.write(text if text.endswith(b"\n") else text + b"\n")
            complaint = process.stderr.read()
        self.trouble = (last_line(complaint) or "its stream broke") if process.returncode else ""
