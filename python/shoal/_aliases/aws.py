"""Under `shoal run`: jobs whose tasks are EC2 instances, as old launch scripts expect them."""

from shoal.launch import _tf_job

tf_job = _tf_job.aws_job
terminate_job = _tf_job.end_job

_tf_job.explain_failures()
