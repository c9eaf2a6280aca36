"""Runs every Python and C++ block of the README and the docs.

A page's blocks of one language make one program. Its setting here supplies what they leave out,
keeps them on loopback and checks their results; each SAMPLE in it stands for the next block.
"""

import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from shoal import _core

ROOT = Path(__file__).parents[3]
LIBRARY_FOLDER = Path(_core.__file__).parents[2] / "src"

PYTHON_MODEL = """
import numpy as np
import tensorflow as tf

def build_model():
    return tf.square(tf.Variable(3.0) * tf.placeholder_with_default(1.0, [], "x"))
"""

CPP_MODEL = """
#include <shoal/shoal.h>
#include <fstream>
using namespace shoal;

int main() {
  const Graph graph;
  const Variable weight(graph, 3.0);
  const Variable global_step(graph, Tensor::Scalar<int64_t>(0), {.trainable = false});
  const Output loss = weight.Read() * weight.Read();
  Session session(graph);
  session.Run(GlobalVariablesInitializer(graph));
"""

SETTINGS = {
    ("README", "python"): "SAMPLE",
    ("README", "cpp"): "SAMPLE",
    ("files", "python"): "SAMPLE",
    ("features", "python"): """
import tensorflow as tf
example = tf.train.Example()
example.features.feature["price"].float_list.value.append(3)
example.features.feature["color"].bytes_list.value.append(b"blue")
records = [example.SerializeToString()] * 2
SAMPLE
SAMPLE
SAMPLE
with tf.train.MonitoredSession() as sess:
    assert [x.shape for x in sess.run([logits, inputs, rows])] == [(2, 1), (2, 21), (2, 8)]
    assert sess.run(ids).values.tolist() == [1, 1]
""",
    ("checkpoints", "python"): PYTHON_MODEL
    + """
build_model()
sess, step = tf.Session(), 7
sess.run(tf.global_variables_initializer())
for _ in range(2):
    SAMPLE
assert latest == "run/model-7"
""",
    ("checkpoints", "cpp"): CPP_MODEL
    + """
  const int step = 7;
  SAMPLE
  return LatestCheckpoint("run") == "run/model-7" ? 0 : 1;
}
""",
    ("growing-tables", "python"): """
import tensorflow as tf
ids = tf.constant([-5, -5, 1 << 62], tf.int64)
SAMPLE
size = users.get_dynamic_shape()
with tf.train.MonitoredSession() as sess:
    sess.run(train)
    assert sess.run(size).tolist() == [1, 16]
""",
    ("growing-tables", "cpp"): CPP_MODEL
    + """
  const Output ids = ops::Constant(graph, Tensor::Vector<int64_t>({-5, 7}));
  SAMPLE
  session.Run(GlobalVariablesInitializer(graph));
  return session.Eval(rows).shape() == Shape{2, 16} ? 0 : 1;
}
""",
    ("estimator", "python"): PYTHON_MODEL
    + """
x = np.float32([[0], [1], [2]])
training_input = tf.estimator.inputs.numpy_input_fn({"x": x}, 2 * x, num_epochs=None, shuffle=True)
held_out_input = tf.estimator.inputs.numpy_input_fn({"x": x}, 2 * x, shuffle=False)
receiver = tf.estimator.export.build_raw_serving_input_receiver_fn({"x": tf.constant(x)})
SAMPLE
assert model.evaluate(held_out_input)["loss"] < 1e-3 and tf.gfile.Glob("run/export/final/*")
wide = deep = [tf.feature_column.numeric_column("x", x.shape[1:])]
SAMPLE
clicks = tf.estimator.inputs.numpy_input_fn({"x": x}, np.ones(len(x)), shuffle=False)
assert model.train(clicks).evaluate(clicks)["label/mean"] == 1
""",
    ("input", "python"): """
import tensorflow as tf
tf.gfile.MakeDirs("logs")
for part in range(2):
    with open(f"logs/part-{part}.csv", "w") as file:
        print(f"1,{part},Oslo", file=file)
num_workers, task = 2, 1
SAMPLE
assert tf.Session().run(features)["user"].tolist() == [1] * 5
""",
    ("layers", "python"): """
SAMPLE
SAMPLE
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    assert not session.run([train, outputs])[1][1, 2:].any()
""",
    ("launcher", "python"): """
import os
os.environ["SHOAL_STATE_DIR"] = "state"
SAMPLE
assert (status, Path(task.last_stdout).read_text()) == (0, "hello from 1\\n")
""",
    ("control-flow", "python"): PYTHON_MODEL
    + """
workers, _ = tf.test.create_local_cluster(2, 0)
length, weights, start, xs = 3, tf.eye(2), tf.ones([1, 2]), tf.ones([3, 1, 2])
SAMPLE
assert (tf.Session(workers[0].target).run(slope) > 0).all()
""",
    ("variables", "python"): PYTHON_MODEL
    + """
SAMPLE
assert [part.op.name for part in parts] == [f"model/table/part_{i}" for i in range(4)]
train = tf.train.GradientDescentOptimizer(0.1).minimize(build_model())
SAMPLE
assert len(tf.moving_average_variables()) == 5
""",
    ("cpp-api", "cpp"): """
#include <shoal/shoal.h>
#include <filesystem>
#include <fstream>

int main() {
  SAMPLE
  std::filesystem::create_directory("logs");
  std::ofstream("logs/part-0").close();
  SAMPLE
  try {
    session.Eval(batch[1].values);
  } catch (const shoal::Error& error) {
    return now == 6 && error.code() == shoal::Code::kOutOfRange ? 0 : 1;
  }
  return 1;
}
""",
    ("hosts", "python"): """
import os
os.environ["TF_CONFIG"] = '{"cluster": {"worker": ["localhost:0"]}, "task": {"type": "worker"}}'
SAMPLE
assert total == [2.0] and everything == 1
""",
    ("hosts", "cpp"): """
#include <shoal/shoal.h>

int main() {
  const shoal::ClusterSpec cluster = {{"worker", {"localhost:0"}}};
  const int task = 0;
  SAMPLE
  return everything.scalar<float>() == 3 ? 0 : 1;
}
""",
    ("remote", "python"): """
SAMPLE
SAMPLE
assert (sixes.download() == 6).all()
assert client.compile(factorial).execute(client.upload((10, 1))).download() == 3628800
SAMPLE
""",
    ("remote", "cpp"): "SAMPLE",
    ("saved-models", "python"): PYTHON_MODEL
    + """
SAMPLE
assert scores.shape == (1, 1) and scores == same
""",
    ("saved-models", "cpp"): r"""
#include <cstdlib>

int main() {
  const char* write = R"(shoal run -c 'import tensorflow as tf; x = tf.placeholder(tf.float32); \
    tf.saved_model.simple_save(tf.Session(), "export/1", {"x": x}, {"y": tf.reduce_sum(x)})')";
  if (std::system(write) != 0) return 1;
  SAMPLE
  return y.scalar<float>() == 3 ? 0 : 1;
}
""",
    ("tracing", "python"): PYTHON_MODEL
    + """
train_op, feeds = tf.train.AdamOptimizer().minimize(build_model()), {"x:0": 2.0}
session = tf.Session()
session.run(tf.global_variables_initializer())
SAMPLE
assert "ApplyAdam" in open("step.json").read()
""",
    ("tracing", "cpp"): CPP_MODEL
    + """
  const Operation train_op = GradientDescentOptimizer(0.1).Minimize(loss);
  const Feeds feeds;
  SAMPLE
  return std::ifstream("step.json").get() == '{' ? 0 : 1;
}
""",
    ("training", "python"): PYTHON_MODEL
    + """
ps = tf.train.Server({"ps": ["localhost:0"]})
cluster = {"ps": [ps.target.removeprefix("grpc://")], "worker": ["localhost:0"]}
job, task, is_chief, next_batch = "worker", 0, True, dict
SAMPLE
assert tf.train.latest_checkpoint("run") == "run/model.ckpt-100000"

tf.reset_default_graph()
ids, sparse_ids = [5], tf.SparseTensor([[0, 0]], [5], [1, 1])
SAMPLE
assert rows.shape.as_list() == [1, 16]

tf.reset_default_graph()
loss, global_step = build_model(), tf.train.get_or_create_global_step()
SAMPLE
""",
    ("training", "cpp"): CPP_MODEL
    + """
  SAMPLE
  session.Run(GlobalVariablesInitializer(graph));
  session.Run(train);
  session.Run(changed);
  return session.Eval(global_step.Read()).scalar<int64_t>() == 2 ? 0 : 1;
}
""",
}


def programs():
    found = {}
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for language, block in re.findall(r"```(python|cpp)\n(.*?)```", page.read_text(), re.S):
            found.setdefault((page.stem, language), []).append(block)
    return found


PROGRAMS = programs()


def source_of(page, language):
    blocks = PROGRAMS[page, language]
    setting = SETTINGS[page, language]
    assert setting.count("SAMPLE") == len(blocks)
    remaining = iter(blocks)
    source = re.sub("( *)SAMPLE", lambda at: textwrap.indent(next(remaining), at[1]), setting)
    includes = re.findall(r"#include .*\n", source)
    return "".join(includes) + re.sub(r"#include .*\n", "", source)


@pytest.mark.parametrize(("page", "language"), PROGRAMS)
def test_samples_run(page, language, tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr

    if language == "python":
        (tmp_path / "sample.py").write_text(source_of(page, language))
        run("shoal", "run", "sample.py")
    else:
        (tmp_path / "sample.cc").write_text(source_of(page, language))
        # A library that was built for a sanitizer finds its runtime preloaded.
        linking = f"-Wl,--allow-shlib-undefined,-rpath,{LIBRARY_FOLDER}"
        library = LIBRARY_FOLDER / "libshoal.so"
        run("c++", "-std=c++20", "-I", ROOT / "include", "sample.cc", library, linking, "-o", "a")
        run(tmp_path / "a")


def test_every_setting_has_its_samples():
    assert SETTINGS.keys() <= PROGRAMS.keys()
