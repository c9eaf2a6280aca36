"""Fixtures for all the Python tests."""

import os
import subprocess

import pytest

import shoal.v1 as tf
from support.oracle import Oracle


@pytest.fixture(autouse=True)
def fresh_default_graph():
    tf.reset_default_graph()


@pytest.fixture(scope="session")
def oracle_python():
    """An interpreter that has stock TensorFlow."""
    python = os.environ.get("SHOAL_ORACLE_PYTHON")
    if not python:
        pytest.fail("set SHOAL_ORACLE_PYTHON to a Python with TensorFlow, as scripts/test does")
    return python


@pytest.fixture(scope="session")
def oracle(oracle_python):
    """oracle(source, *args) runs a program on stock TensorFlow and gives its standard output."""

    def run(source, *args):
        env = dict(os.environ, TF_CPP_MIN_LOG_LEVEL="3", PYTHONPATH="")
        command = [oracle_python, "-c", source, *map(str, args)]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    return run


@pytest.fixture(scope="session")
def stock():
    """One stock TensorFlow process for the whole run, to compare with."""
    process = Oracle()
    yield process
    process.close()


@pytest.fixture(scope="session")
def stock_2_15():
    """The same for TensorFlow 2.15.1."""
    process = Oracle("SHOAL_ORACLE_2_15_PYTHON")
    yield process
    process.close()


@pytest.fixture
def both_ways(monkeypatch):
    """Calls function(session) in a session without the rewrites and in one with them."""

    def run(function):
        results = []
        for setting in "01":
            monkeypatch.setenv("SHOAL_OPTIMIZE", setting)
            with tf.Session() as session:
                session.run(tf.global_variables_initializer())
                results.append(function(session))
        return results

    return run
