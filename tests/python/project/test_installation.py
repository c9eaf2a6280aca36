"""Shoal installed by pip beside TensorFlow 2.15.1, whose dependencies are old."""

import os
import pathlib
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import shoal

ROOT = pathlib.Path(__file__).parents[3]
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]

TENSORFLOWS_REQUIREMENTS = """
import importlib.metadata as metadata
for found in metadata.distributions():
    if found.name.replace("_", "-") in ("tensorflow", "tensorflow-cpu", "tensorflow-cpu-aws"):
        print(*found.requires, sep="\\n")
"""

# Stock is the client and writes the checkpoint. Shoal is the server and reads it.
BOTH_ENGINES = """
import sys
import ml_dtypes
import numpy as np
import tensorflow.compat.v1 as stock
import shoal.v1 as tf

stock.disable_v2_behavior()
assert stock.__version__ == "2.15.1"
server = tf.train.Server.create_local_server()
weight = stock.Variable([1.5, 2.0], dtype=stock.bfloat16, name="weight")
with stock.Session(server.target) as session:
    session.run(weight.initializer)
    doubled = session.run(stock.assign(weight, weight * 2))
with stock.Session() as session:
    weight.load(doubled, session)
    prefix = stock.train.Saver().save(session, sys.argv[1])

saver = tf.train.import_meta_graph(prefix + ".meta")
with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
    saver.restore(session, prefix)
    step = tf.placeholder(tf.bfloat16)
    total = session.run(tf.global_variables()[0] + step, {step: np.ones(2, ml_dtypes.bfloat16)})
    ids = tf.placeholder(tf.int32)
    assert session.run(ids + 1, {ids: [[1], [-5]]}).tolist() == [[2], [-4]]
    try:
        sys.exit(f"an id became {session.run(ids + 0, {ids: [2**31]})}")
    except TypeError as error:
        assert "does not fit" in str(error)
assert total.dtype == ml_dtypes.bfloat16 and tf.bfloat16.max == stock.bfloat16.max
print(total.astype(float).tolist())
"""


def run(*command):
    environment = {name: x for name, x in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def stock_python():
    return os.environ.get("SHOAL_ORACLE_2_15_WITH_SHOAL") or os.environ["SHOAL_ORACLE_2_15_PYTHON"]


def write_wheel(folder):
    """A wheel with the project's dependencies, which points at the package that is built."""
    files = {
        "shoal.pth": str(pathlib.Path(shoal.__file__).parents[1]),
        "shoal-0.dist-info/METADATA": "Metadata-Version: 2.1\nName: shoal\nVersion: 0\n"
        + "".join(f"Requires-Dist: {line}\n" for line in DEPENDENCIES),
        "shoal-0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "shoal-0.dist-info/RECORD": "",
    }
    path = folder / "shoal-0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return path


def test_shoal_admits_the_oldest_dependencies_that_tensorflow_does(stock_python):
    """Otherwise pip would replace one of those with its newest release."""
    ours = {canonicalize_name(x.name): x.specifier for x in map(Requirement, DEPENDENCIES)}
    oldest = {
        canonicalize_name(theirs.name): bound.version
        for theirs in map(
            Requirement, run(stock_python, "-c", TENSORFLOWS_REQUIREMENTS).splitlines()
        )
        for bound in theirs.specifier
        if bound.operator in (">=", "~=")
    }
    shared = ours.keys() & oldest.keys()
    assert {"ml-dtypes", "numpy", "protobuf"} <= shared
    assert not {name: oldest[name] for name in shared if oldest[name] not in ours[name]}


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="Shoal is built for another Python")
def test_both_engines_work_after_shoal_is_installed_beside_tensorflow(stock_python, tmp_path):
    where = "import sysconfig; print(sysconfig.get_path('purelib'))"
    run(stock_python, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    packages = pathlib.Path(run(python, "-c", where).strip())
    (packages / "stock.pth").write_text(run(stock_python, "-c", where))

    # With no index, pip succeeds only if it need replace nothing.
    run(python, "-m", "pip", "install", "--no-index", write_wheel(tmp_path))
    run(python, "-m", "pip", "check")
    assert run(python, "-c", BOTH_ENGINES, tmp_path / "model") == "[4.0, 5.0]\n"
