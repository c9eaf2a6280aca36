"""`shoal check`, on programs, graph files and SavedModels."""

import json
import pathlib
import re
import shutil
import subprocess
import sys
import textwrap

import pytest

import shoal.v1 as tf

ROOT = pathlib.Path(__file__).parents[3]
MODEL = ROOT / "tests/python/saved_model/fixture"


def check(path, *flags):
    command = [sys.executable, "-m", "shoal", "check", str(path), *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def report(path):
    done = check(path, "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (1 if found["missing"] else 0, "")
    return found["missing"], [way["works"] for way in found["ways"]]


def write(folder, **files):
    for name, text in files.items():
        path = folder / (name.replace("__", "/", 1) + ".py")
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))


# A comment that starts with "!" names all that is to be found on its line.
PROGRAM = {
    "train": """
        import os, tensorflow as tf
        import tensorflow.compat.v1 as v1
        import tensorflow.python.no_such  # ! tf.python.no_such
        import tensorflow_addons as addons  # ! tensorflow_addons
        from tensorflow.python.ops import array_ops, gone_ops  # ! tf.python.ops.gone_ops
        from tensorflow.python.ops.math_ops import add as plus
        from tensorflow_estimator.python.estimator.export import export_output
        from tensorflow_estimator import no_tpu  # ! tensorflow_estimator.no_tpu
        from tensorflow.nn import *
        from lib.common import flow, FLAGS
        from lib import model

        os.mkdir("was_run")
        if tf.__version__ >= "2.0":
            tf.only_in_version_2()
        elif int(tf.__version__.split(".")[1]) > 13:
            tf.in_late_version_1()  # ! tf.in_late_version_1
        layers = tf.absent if hasattr(tf, "absent") else tf.layers
        try:
            from tensorflow.python.keras.newer import Thing
        except ImportError:
            from tensorflow.older import Thing  # ! tf.older.Thing
        try:
            from tensorflow import add
        except ImportError:
            from tensorflow.oldest import add
        try:
            import tensorflow.needed  # ! tf.needed
        except ImportError:
            raise SystemExit("it is needed")

        def build(x, path="hdfs://data/clicks"):  # ! hdfs://
            late.no_rule()  # ! tf.train.no_rule
            v1.contrib.nothing.at_all(  # ! tf.compat.v1.contrib.nothing.at_all
                array_ops.no_op_here)  # ! tf.python.ops.array_ops.no_op_here
            layers.dense(x, 1, activation=relu, colour=3)  # ! tf.layers.dense(colour=)
            plus(x, x, nome="sum")  # ! tf.python.ops.math_ops.add(nome=)
            softmax(x, power=2)  # ! tf.nn.softmax(power=)
            tf.ConfigProto(allow_soft_placement=True, fast=True)  # ! tf.ConfigProto(fast=)
            rows = tf.data.TextLineDataset(FLAGS.any_flag).batch(2)
            rows.repeat().no_method()  # ! Dataset.no_method
            with tf.Session() as session:
                session.run(x, fed={})  # ! Session.run(fed=)
            rows = x
            rows.anything("s3://data/clicks"), path.startswith("gs://")
            flow.lacking()  # ! tf.lacking

        def shadowed(tf, items):
            return tf.mine, [v1.mine for v1 in items], lambda flow: flow.mine

        class Net(tf.keras.Model):  # ! tf.keras.Model
            tf = None

            def call(self):
                return tf.distribute.MirroredStrategy()  # ! tf.distribute.MirroredStrategy

        late, other = tf.train, 1
    """,
    "lib__common": """
        import tensorflow as flow
        FLAGS = flow.flags.FLAGS
    """,
    "lib__model": """
        from .common import flow
        flow.train.NoOptimizer(1)  # ! tf.train.NoOptimizer
    """,
}


@pytest.mark.parametrize("target", [".", "train.py"])
def test_each_use_is_found_on_its_line(tmp_path, monkeypatch, target):
    write(tmp_path, **PROGRAM)
    monkeypatch.chdir(tmp_path)
    expected = {
        (str(path), number, name)
        for path in pathlib.Path().rglob("*.py")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        for name in line.partition("# !")[2].split()
    }
    missing, ways = report(target)
    assert {(found["file"], found["line"], found["name"]) for found in missing} == expected
    assert ways == [None, None, False] and not (tmp_path / "was_run").exists()


def test_programs_that_run_lack_nothing():
    assert report(ROOT / "tests/acceptance") == report(ROOT / "examples") == ([], [True] * 3)


def test_the_text_names_the_place_and_the_ways(tmp_path):
    path = tmp_path / "a\x1b[2J.py"
    path.write_bytes("\ufeffimport tensorflow as tf\r\n\r\ntf.image.no_such(1)\r\n".encode())
    done = check(path)
    first, _, _, *ways = done.stdout.splitlines()
    assert done.returncode == 1
    assert first == rf"{tmp_path}/a\x1b[2J.py:3: Shoal lacks tf.image.no_such"
    verdicts = [re.split(" {2,}", line)[2] for line in ways[:3]]
    assert verdicts == ["works", "may work", "does not work"]


def test_sources_of_other_kinds_are_read_or_named(tmp_path):
    cells = [
        ("markdown", "tf.no"),
        ("code", "%time 1\nimport tensorflow as tf"),
        ("code", "!ls\ntf.no"),
    ]
    notebook = {"cells": [{"cell_type": kind, "source": [text]} for kind, text in cells]}
    (tmp_path / "a.ipynb").write_text(json.dumps(notebook))
    (tmp_path / "b.ipynb").write_text("{")
    (tmp_path / "c.py").write_text("import tensorflow\nprint 'old'\n")
    (tmp_path / "d.py").write_text("import tensorflow", encoding="utf-16")
    (tmp_path / "e.py").write_bytes(b"# coding: latin-1\nimport tensorflow as \xe9\n\xe9.no\n")
    (tmp_path / "f.py").write_text("import tensorflow as tf\n" + "tf.no + " * 900 + "1")
    (tmp_path / "settings.pbtxt").write_text("item { id: 1 }")
    write(tmp_path, **{".hidden__g": "import tensorflow.no"})
    missing, _ = report(tmp_path)
    places = [(pathlib.Path(x["file"]).stem, x["cell"], x["line"]) for x in missing]
    assert places == [
        ("a", 3, 2), ("b", None, None), ("c", None, 2), ("d", None, None), ("e", None, 3),
        ("f", None, 2),
    ]  # fmt: skip
    causes = ["tf.no", "no notebook", "Python 2", "UTF-16", "tf.no", "tf.no"]
    assert all(cause in x["message"] for cause, x in zip(causes, missing, strict=True))


def write_graphs(tf, folder):
    """Two ops that Shoal lacks in a pipeline's function, one type, and an op on a ps."""
    import os

    def decode(text):
        return tf.image.decode_png(text), tf.image.decode_gif(text)

    tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensors("").map(decode)).get_next()
    tf.add(tf.zeros([], tf.int32), 1)
    tf.negative(tf.placeholder(tf.complex128, name="wide"), name="negated")
    for form in ("pb", "pbtxt"):
        tf.train.write_graph(tf.get_default_graph(), folder, "worker." + form, form == "pbtxt")
    with tf.device("/job:ps/task:0"):
        tf.linalg.det(tf.eye(2), name="on_ps")
    tf.train.export_meta_graph(os.path.join(folder, "job.meta"))
    builder = tf.saved_model.Builder(os.path.join(folder, "model"))
    builder.add_meta_graph_and_variables(tf.Session(), ["serve"], clear_devices=True)
    builder.save(as_text=True)


def test_graphs_in_every_form(stock, tmp_path):
    stock.run(write_graphs, str(tmp_path))
    lacking = {"DecodePng", "DecodeGif", "Neg", "Placeholder"}
    missing, ways = report(tmp_path)
    by_file = {}
    for found in missing:
        by_file.setdefault(pathlib.Path(found["file"]).name, set()).add(found["name"])
        assert (found["function"] is not None) == found["name"].startswith("Decode")
        if found["file"].endswith(".pbtxt"):
            lines = pathlib.Path(found["file"]).read_text().splitlines()
            assert lines[found["line"]].strip() == f'name: "{found["node"]}"'
    with_ps = lacking | {"MatrixDeterminant"}
    assert by_file == {
        "worker.pb": lacking, "worker.pbtxt": lacking, "job.meta": with_ps,
        "saved_model.pbtxt": with_ps,
    }  # fmt: skip
    assert ways == [False] * 3 and report(tmp_path / "worker.pb")[1] == [True, False, False]


def test_a_saved_model_is_checked_for_damage_too(tmp_path):
    model = pathlib.Path(shutil.copytree(MODEL, tmp_path / "model"))
    assert report(model) == ([], [True] * 3)
    (model / "assets/motto.txt").unlink()
    ((found,), _) = report(model / "saved_model.pb")
    assert found["kind"] == "unreadable" and "motto.txt" in found["message"]


def test_a_graph_that_is_cut_off_is_named(tmp_path):
    tf.constant(1)
    path = pathlib.Path(tf.train.write_graph(tf.get_default_graph(), tmp_path, "any.pbtxt"))
    path.write_text(path.read_text()[:40])
    assert "damaged" in report(path)[0][0]["message"]


@pytest.mark.parametrize("name", ["absent", "."])
def test_nothing_to_check_is_an_error(tmp_path, name):
    done = check(tmp_path / name)
    assert done.returncode == 2 and str(tmp_path) in done.stderr
