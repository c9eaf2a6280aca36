"""`shoal run --frontend tensorflow`: the installed TensorFlow, with Shoal's servers."""

import os

# First on PYTHONPATH, so that every interpreter of the program finds its `tensorflow` first.
ON_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "on_path")
# The environment variable in which child interpreters inherit --only-jobs.
ONLY_JOBS = "_SHOAL_ONLY_JOBS"
