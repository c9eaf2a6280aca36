"""What a process holds, as the kernel counts it."""

import os
import pathlib


def megabytes(pid, field="RssAnon"):
    """A line of the process's status: by default its own memory, without what it shares."""
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))
