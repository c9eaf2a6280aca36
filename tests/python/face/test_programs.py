"""Whole programs under `shoal run`: imports, flags, signals, forks and exits."""

import pathlib
import signal
import subprocess
import sys
import textwrap

import pytest

SHOAL = [sys.executable, "-m", "shoal"]
ROOT = pathlib.Path(__file__).parents[3]


def shoal(*words):
    return subprocess.run([*SHOAL, *words], capture_output=True, text=True, timeout=60)


@pytest.fixture
def run(tmp_path):
    def run_program(source, *words, status=0):
        program = tmp_path / "program.py"
        program.write_text(textwrap.dedent(source))
        done = shoal("run", str(program), *words)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run_program


def test_the_command_explains_itself():
    assert "run " in shoal("--help").stdout and shoal("--version").stdout.startswith("shoal 0.")
    assert (shoal().returncode, shoal("run").returncode) == (2, 2)
    assert "no command 'swim'" in shoal("swim").stderr
    missing = shoal("run", "no-such-program")
    assert missing.returncode == 127 and "no-such-program" in missing.stderr


def test_run_becomes_the_program():
    source = "import os, sys; print(os.getpid(), sys.argv[1:]); sys.exit(7)"
    with subprocess.Popen(
        [*SHOAL, "run", "-c", source, "--help", "a b"], stdout=subprocess.PIPE
    ) as p:
        assert p.stdout.read().decode() == f"{p.pid} ['--help', 'a b']\n"
    assert p.returncode == 7


def test_an_interpreter_that_another_command_starts_gets_the_aliases():
    line = f"'{sys.executable}' -c 'import tensorflow; print(tensorflow.__name__)'"
    assert shoal("run", "sh", "-c", line).stdout == "shoal.v1\n"


def test_every_import_path_resolves(run):
    run("""
        import importlib
        import shoal.v1
        import tensorflow
        import tensorflow.compat.v1 as tf
        import tensorflow.compat.v1.train
        from shoal._alias_paths import PATHS
        from tensorflow import nest
        from tensorflow.compat.v1.train import ClusterSpec
        from tensorflow.core.protobuf import config_pb2
        from tensorflow.python.client import device_lib, session
        from tensorflow.python.framework.ops import device

        assert tensorflow is tf is shoal.v1 and tf.train.__name__ == "shoal.v1.train"
        assert (session.Session, device, nest) == (tf.Session, tf.device, tf.nest)
        assert ClusterSpec is tf.train.ClusterSpec and config_pb2.RunMetadata is tf.RunMetadata
        assert [d.name for d in device_lib.list_local_devices()] == ["/device:CPU:0"]
        for path, sources in PATHS.items():
            module = importlib.import_module("tensorflow." + path)
            source = importlib.import_module(sources[0])
            name = next(name for name in dir(source) if not name.startswith("_"))
            assert getattr(module, name) is getattr(source, name), path
    """)


def test_a_missing_name_points_to_the_compatibility_page(run):
    run("""
        import tensorflow as tf

        for error, line in [
            (AttributeError, "tf.absent"),
            (AttributeError, "tf.train.absent"),
            (AttributeError, "tf.raw_ops.absent"),
            (AttributeError, "from tensorflow.python.framework import ops; ops.absent"),
            (ImportError, "import tensorflow.absent"),
            (ImportError, "import shoal.v1.absent"),
            (ImportError, "from tensorflow import absent"),
            (ImportError, "from tensorflow.compat.v1.train import absent"),
            (ImportError, "from tensorflow.python.ops import absent"),
            (ImportError, "from tensorflow.python.ops.variables import absent"),
        ]:
            try:
                exec(line)
            except error as caught:
                assert "absent'" in str(caught) and "dir() of a module" in str(caught), line
            else:
                raise AssertionError(line)
    """)


def test_importing_starts_no_thread_and_a_step_needs_no_protobuf(run):
    run("""
        import os, sys
        import numpy

        threads = os.listdir("/proc/self/task")
        import tensorflow as tf

        assert os.listdir("/proc/self/task") == threads
        assert tf.Session(tf.train.Server.create_local_server().target).run(tf.constant(1)) == 1
        assert not {"google.protobuf", "absl", "rich", "ml_dtypes"} & set(sys.modules)
    """)


def test_flags_parse_on_first_use(run):
    source = """
        import tensorflow as tf

        tf.flags.DEFINE_integer(flag_name="steps", default_value=1, docstring="how many")
        tf.app.flags.DEFINE_string("log_dir", "none", "where")
        tf.flags.DEFINE_list("hosts", [], "which")
        FLAGS = tf.flags.FLAGS
        print(FLAGS.steps, FLAGS.log_dir, FLAGS.hosts, FLAGS["steps"].default, "steps" in FLAGS)
        FLAGS.steps = 9
        print(FLAGS.flag_values_dict()["steps"])
    """
    assert (
        run(source, "--steps=3", "--other", "--hosts", "a,b").stdout
        == "3 none ['a', 'b'] 1 True\n9\n"
    )


def test_app_run_passes_on_the_rest_and_exits_with_mains_result(run):
    source = """
        import tensorflow as tf

        tf.flags.DEFINE_float("rate", 0.5, "the learning rate")

        def main(argv):
            print(tf.flags.FLAGS.rate, argv[1:])
            return 3

        tf.app.run()
    """
    assert run(source, "--rate=2", "file", status=3).stdout == "2.0 ['file']\n"
    assert "the learning rate" in run(source, "--help").stdout
    assert "--rate" in run(source, "--rate=fast", status=1).stderr


def test_logging_obeys_its_verbosity_and_writes_each_line_once(run):
    done = run("""
        import logging
        import tensorflow as tf

        tf.logging.info("hidden")
        tf.logging.set_verbosity(tf.logging.INFO)
        for i in range(5):
            tf.logging.log_every_n(tf.logging.INFO, "turn %d", 3, i)
        logging.basicConfig(format="root %(message)s")
        tf.logging.warn("once")
    """)
    assert done.stderr == "INFO:tensorflow:turn 0\nINFO:tensorflow:turn 3\nroot once\n"


def test_test_main_runs_tests_or_benchmarks(run):
    source = """
        import tensorflow as tf

        class Tests(tf.test.TestCase):
            def test_passes(self):
                with self.test_session() as session:
                    self.assertAllClose({"k": tf.constant([1.0])}, {"k": [1 + 1e-7]})
                    with self.assertRaisesOpError("hole"):
                        session.run(tf.placeholder(tf.int32, name="hole") + 1)

            def test_fails_on_shape(self):
                self.assertAllEqual(tf.ones([2]), 1)

            def test_fails_on_value(self):
                self.assertAllEqual(tf.ones([2]), [1, 2])

        class Timings(tf.test.Benchmark):
            def benchmark_count(self):
                with tf.Session() as session:
                    count = tf.Variable(0)
                    session.run(count.initializer)
                    result = self.run_op_benchmark(session, count.assign_add(1), name="count")
                    assert result["wall_time"] > 0 and session.run(count) == 12

        tf.test.main()
    """
    report = run(source, status=1).stderr
    assert "Ran 3 tests" in report and "(failures=2)" in report and "test_passes" not in report
    assert "[Timings.count] iters: 10, wall_time" in run(source, "--benchmarks=count").stdout


@pytest.mark.parametrize(
    "wait",
    [
        "tf.Session().run(tf.FIFOQueue(1, tf.int32).dequeue())",
        "tf.Session(server.target).run(tf.FIFOQueue(1, tf.int32).dequeue())",
        "tf.Session(stopped).run(tf.constant(1))",
        "server.join()",
    ],
)
def test_a_wait_yields_to_ctrl_c(run, wait):
    run(f"""
        import os, threading
        import tensorflow as tf

        server, other = (tf.train.Server.create_local_server() for _ in range(2))
        stopped = other.target
        other.stop()
        threading.Timer(0.2, os.kill, (os.getpid(), {signal.SIGINT})).start()
        try:
            {wait}
        except KeyboardInterrupt:
            assert tf.Session(server.target).run(tf.constant(2)) == 2
        else:
            raise AssertionError("the wait ended by itself")
    """)


def test_a_process_exits_cleanly_with_servers_sessions_and_busy_threads(run):
    source = """
        import threading, time
        import numpy as np
        import tensorflow as tf

        (worker,), (ps,) = tf.test.create_local_cluster(1, 1)
        hole = tf.placeholder(tf.float32)
        with tf.device("/job:ps"):
            total, take = tf.reduce_sum(hole), tf.FIFOQueue(1, tf.int32).dequeue()
        session, idle = tf.Session(worker.target), tf.Session(worker.target)
        idle.run(total, {hole: 1})

        def step():
            while True:
                session.run(total, {hole: np.ones(50000, np.float32)})

        def build():
            while True:
                with tf.Graph().as_default(), tf.device(lambda op: time.sleep(0.001)):
                    tf.get_variable("v", [1])

        for work in (step, step, build, lambda: session.run(take), ps.join):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """
    for _ in range(3):
        assert run(source).stderr == ""


def test_a_forked_child_runs_its_own_steps_and_leaves_its_parents_alone(run):
    run("""
        import os, sys
        import tensorflow as tf

        server = tf.train.Server.create_local_server()
        count = tf.Variable(0)
        session = tf.Session(server.target)
        session.run(count.initializer)
        add = count.assign_add(1)
        if (child := os.fork()) == 0:
            del session
            with tf.Session(server.target) as own:
                sys.exit(int(own.run(add)) + 10)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 11
        assert session.run(add) == 2
    """)


@pytest.mark.parametrize("script", ["compatibility.py", "chart.py"])
def test_generated_docs_are_current(script):
    command = [sys.executable, ROOT / "scripts" / script, "--check"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
