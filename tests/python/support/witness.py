"""Runs a program on stock's interpreter, and notes which engine starts each of its servers.

usage: witness.py [--serve-local] RECORD PROGRAM [ARGS]

Each server appends "ENGINE JOB TASK" to the file RECORD. The notes are taken where each engine
is entered, below whatever chooses between them. With --serve-local, each session without a target
gets a new server as its target.
"""

import os
import runpy
import sys

from tensorflow.core.protobuf.tensorflow_server_pb2 import ServerDef
from tensorflow.python.client import pywrap_tf_session, session
from tensorflow.python.training.server_lib import Server

from shoal import _core

serves_local = sys.argv[1] == "--serve-local"
record, *sys.argv = sys.argv[1 + serves_local :]
open_session = session.BaseSession.__init__
start_stock, start_shoal = pywrap_tf_session.TF_NewServer, _core.start_server


def note(*words):
    with open(record, "a") as file:
        print(*words, file=file)


def noted_stock(serialized):
    definition = ServerDef.FromString(serialized)
    note("stock", definition.job_name, definition.task_index)
    return start_stock(serialized)


def noted_shoal(*arguments):
    server = start_shoal(*arguments)
    note("shoal", server.job, server.task)
    return server


def open_served_session(self, target="", graph=None, config=None):
    open_session(self, target or Server.create_local_server().target, graph, config)


if serves_local:
    session.BaseSession.__init__ = open_served_session
pywrap_tf_session.TF_NewServer, _core.start_server = noted_stock, noted_shoal
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
