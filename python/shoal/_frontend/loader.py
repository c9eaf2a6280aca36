"""Finds and imports the installed TensorFlow, which Shoal's stand-ins hide."""

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

from shoal._frontend import ONLY_JOBS

_PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))

NOT_INSTALLED = f"--frontend tensorflow needs TensorFlow, but {sys.executable} does not have it"


def find_tensorflow() -> ModuleSpec | None:
    folders = [f for f in sys.path if not os.path.realpath(f).startswith(_PACKAGE + os.sep)]
    spec = PathFinder.find_spec("tensorflow", folders)
    # A mere folder of that name has no origin.
    return spec if spec is not None and spec.origin is not None else None


def import_tensorflow() -> None:
    """Replaces the module `tensorflow`, which is being imported, and has it start our servers."""
    spec = find_tensorflow()
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(NOT_INSTALLED, name="tensorflow")
    module = sys.modules["tensorflow"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    from shoal._frontend.callbacks import conceal_tokens
    from shoal._frontend.servers import ServerCalls

    conceal_tokens()

    # Every way to make a server goes through this module, and from there through `c_api`.
    server_lib = vars(importlib.import_module("tensorflow.python.training.server_lib"))
    if not hasattr(server_lib.get("c_api"), "TF_NewServer"):
        raise ImportError(f"Shoal cannot replace the servers of TensorFlow {module.__version__}")
    jobs = os.environ.get(ONLY_JOBS)
    server_lib["c_api"] = ServerCalls(server_lib["c_api"], jobs.split(",") if jobs else None)
