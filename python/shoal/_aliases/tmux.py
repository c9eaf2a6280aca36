"""Under `shoal run`: jobs whose tasks are tmux windows, as old launch scripts expect them."""

from shoal.launch import _tf_job

tf_job = _tf_job.tmux_job
kill_job = _tf_job.end_job

_tf_job.explain_failures()
