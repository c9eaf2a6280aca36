"""Runs commands on tasks that are local processes, tmux windows, SSH hosts or EC2 instances."""

from shoal.launch._backends.settings import Aws, Local, Ssh, Tmux
from shoal.launch._job import Job, Run, Task, create_job, open_job
from shoal.launch._tools import LaunchError

__all__ = [
    "Aws",
    "Job",
    "LaunchError",
    "Local",
    "Run",
    "Ssh",
    "Task",
    "Tmux",
    "create_job",
    "open_job",
]
