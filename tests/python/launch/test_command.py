"""`shoal launch` and the commands around it."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from support.beds.daemons import PATIENCE, until
from support.launching import CHECKS, SLEEPER


@pytest.fixture(params=["local", "tmux", "ssh"])
def flags(request):
    if request.param == "ssh":
        request.getfixturevalue("sshd")
        return ["--on", "ssh", "--hosts", "alpha,beta"]
    return ["--on", request.param]


@pytest.mark.parametrize("check", CHECKS)
def test_each_backend(user, flags, check):
    check(user, flags)


VISITOR = """
import json, os
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
config = json.loads(os.environ["TF_CONFIG"])
server = tf.train.Server(config["cluster"], config["task"]["type"], config["task"]["index"])
if config["task"]["type"] != "chief":
    server.join()
with tf.device("/job:ps/task:0"):
    total = tf.Variable(0.0)
with tf.Session(server.target) as session:
    session.run(total.initializer)
    for job, addresses in config["cluster"].items():
        for index in range(len(addresses)):
            with tf.device(f"/job:{job}/task:{index}"):
                one = tf.random.uniform([], 1.0, 1.0)
            session.run(total.assign_add(one))
    print(tf.Session.__module__.partition(".")[0], "counted", session.run(total))
"""


@pytest.mark.parametrize("ps", [[], ["--native-ps"]])
def test_the_chief_ends_tasks_that_would_wait_for_ever(user, ps):
    program = user.write("visit.py", VISITOR)
    done = user.shoal("launch", "--chief", "--ps", 1, "--workers", 2, *ps, program)
    assert "[chief-0]  shoal counted 4.0\n" in done.out
    assert ("[ps-0]     serving /job:ps/task:0" in done.out) == bool(ps)
    user.assert_nothing_runs()


def test_stock_tensorflow_reaches_a_native_ps_despite_the_token(user, oracle_python):
    flags = ["--stock", oracle_python]
    job = ["--chief", "--ps", 1, "--native-ps", *flags, user.write("visit.py", VISITOR)]
    assert "[chief-0] tensorflow counted 2.0\n" in user.shoal("launch", *job).out
    user.assert_nothing_runs()


def test_a_stranger_needs_the_token(user):
    user.shoal("launch", "--detach", "--ps", 1, "--native-ps", "sleep", 600)
    user.wait_for_log("sleep", "ps-0", "serving")
    address = user.shoal("logs", "sleep", "ps").out.partition("grpc://")[2].split()[0]
    smoke = ["smoke", "--timeout", 30, "--cluster", json.dumps({"ps": [address]})]
    assert "token" in user.shoal(*smoke, status=1).err
    user.shoal(*smoke, env={**os.environ, "SHOAL_TOKEN_FILE": f"{user.state}/jobs/sleep/token"})


def test_without_a_chief_the_last_worker_ends_the_job(user):
    script = "case $0 in ps0) sleep 600;; worker1) sleep 1;; esac; echo $0 is done"
    roles = ["--ps", 1, "--workers", 2]
    done = user.shoal("launch", *roles, "sh", "-c", script, "{job_name}{task_index}")
    assert {"[worker-0] worker0 is done", "[worker-1] worker1 is done"} <= {*done.out.splitlines()}
    user.assert_nothing_runs()


def test_restarts_run_out(user):
    done = user.shoal("launch", "--max-restarts", 2, "sh", "-c", "echo try; exit 5", status=5)
    assert done.out.count("try") == 3 and "restart 2 of 2" in done.out
    assert user.jobs()["sh"]["status"] == 5


def test_a_task_that_ignores_sigterm_is_killed(user):
    user.shoal("launch", "--detach", "sh", "-c", "trap '' TERM; echo deaf; sleep 600")
    user.wait_for_log("sh", "worker-0", "deaf")
    user.shoal("down", "sh")
    user.assert_nothing_runs()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_the_job_goes_with_its_launcher(user, ending):
    program = user.write("sleeper.py", SLEEPER)
    launcher = user.start("launch", program, preexec_fn=lambda: signal.signal(1, signal.SIG_DFL))
    assert "asleep" in launcher.stdout.readline()
    launcher.send_signal(ending)
    assert launcher.wait(PATIENCE) in (128 + ending, -signal.SIGKILL)
    until(lambda: not user.processes())
    assert user.jobs()["sleeper"]["state"] == "stopped"


@pytest.mark.parametrize(
    "words", [["down", "sleeper"], ["launch", "--name=sleeper", "--replace", "true"]]
)
def test_another_command_ends_a_job_in_the_foreground(user, words):
    launcher = user.start("launch", user.write("sleeper.py", SLEEPER))
    assert "asleep" in launcher.stdout.readline()
    user.shoal(*words)
    assert launcher.wait(PATIENCE) == 143
    user.assert_nothing_runs()


def test_a_job_whose_supervisor_was_killed_can_still_be_ended(user):
    user.shoal("launch", "--detach", user.write("sleeper.py", SLEEPER))
    (supervisor,) = [pid for pid, line in user.processes().items() if "\0supervise\0" in line]
    os.kill(supervisor, signal.SIGKILL)
    until(lambda: user.jobs()["sleeper"]["state"] == "unwatched")
    assert "is running" in user.refusal("launch", "--name", "sleeper", "true")
    user.shoal("down", "sleeper")
    user.assert_nothing_runs()


def test_names_and_tokens(user):
    def token(name):
        return (user.state / "jobs" / name / "token").read_text()

    nap = ["launch", "--detach", "sleep", 600]
    assert [user.shoal(*nap).out for _ in range(2)] == ["sleep\n", "sleep-2\n"]
    assert token("sleep") != token("sleep-2")
    user.shoal("launch", "--name", "sleep", "--replace", "true")
    user.shoal("launch", "--name", "sleep", "false", status=1)  # One that has ended may be reused.
    table = [line.split()[:5] for line in user.shoal("jobs").out.splitlines()]
    assert ["sleep", "local", "1", "failed", "(1)"] in table
    assert list(user.processes().values()).count("sleep\x00600\x00") == 1


def test_logs_follow_a_job_to_its_end(user):
    script = r"printf '1%%\r2%%\r\n'; until [ -e gate ]; do sleep 0.05; done; printf end"
    user.shoal("launch", "--detach", "sh", "-c", script)
    reader = user.start("logs", "--follow", "sh")
    assert [reader.stdout.readline() for _ in range(2)] == ["[worker-0] 1%\n", "[worker-0] 2%\n"]
    (user.work / "gate").touch()
    assert reader.stdout.read() == "[worker-0] end\n" and reader.wait() == 0
    assert "has ended" in user.refusal("attach", "sh", "worker-0")
    assert "only worker-0" in user.refusal("logs", "sh", "ps-0")


def test_attach_gives_the_keyboard_to_a_task_in_tmux(user):
    (user.home / ".tmux.conf").write_text("set -g base-index 1\nset -g remain-on-exit on\n")
    script = 'echo "$0 listens"; read -r line; echo "$0 heard $line"; sleep 600'
    job = ["--on", "tmux", "--detach", "--name", "ears", "--workers", 2]
    user.shoal("launch", *job, "sh", "-c", script, "number{task_index}")
    with user.terminal("shoal attach ears worker-1") as terminal:
        terminal.wait_for("number1 listens")
        terminal.type("hello\n")
        terminal.wait_for("number1 heard hello")
        terminal.type("\x03")
        until(lambda: user.jobs()["ears"]["status"] == 130)
    user.assert_nothing_runs()


@pytest.mark.parametrize("setting", ["-g destroy-unattached on", "-s exit-unattached on"])
def test_a_job_runs_where_tmux_ends_sessions_without_clients(user, setting):
    (user.home / ".tmux.conf").write_text(f"set {setting}\n")
    done = user.shoal("launch", "--on", "tmux", "--workers", 2, "sh", "-c", "sleep 1; echo done")
    assert done.out.count("done") == 2


def test_a_task_that_has_run_well_is_forgiven(user):
    script = "case ${SHOAL_RESTARTS:-0} in 0) ;; 1) sleep 2 ;; *) exit $0 ;; esac; exit 9"
    job = ["launch", "--max-restarts", 1, "--forgive-after", 1.5, "sh", "-c", script]
    assert user.shoal(*job, 0).out.count("restart 1 of 1") == 2
    assert user.shoal(*job, 5, status=5).out.count("restart 1 of 1") == 2


SAVING_JOB = """
import sys, time, tensorflow as tf
tf.train.get_or_create_global_step()
with tf.train.MonitoredTrainingSession(checkpoint_dir="run"):
    print("saving")
    time.sleep(float(sys.argv[1]))
"""


def test_two_live_jobs_cannot_share_a_checkpoint_folder(user):
    program = user.write("train.py", SAVING_JOB)
    user.shoal("launch", "--detach", "--name", "first", program, 600)
    user.wait_for_log("first", "worker-0", "saving")
    refusal = user.shoal("launch", "--name", "second", program, 0, status=1).err
    assert "The job 'first' is saving its checkpoints in 'run'" in refusal
    user.shoal("down", "first")
    user.shoal("launch", "--name", "second", program, 0)
    assert not list((user.work / "run").glob(".*"))


def test_a_tmux_session_that_is_not_ours_is_left_alone(user):
    tmux = ["tmux", "-S", os.environ["SHOAL_TMUX_SOCKET"]]
    user.shoal("run", *tmux, "new-session", "-d", "-s", "mine", "sleep 600")
    line = user.refusal("launch", "--on", "tmux", "--name", "mine", "--replace", "true")
    assert "already has a session 'mine'" in line
    user.shoal("launch", "--on", "tmux", "--name", "min", "true")
    user.shoal("run", *tmux, "has-session", "-t", "=mine")


@pytest.mark.parametrize(
    ("backend", "text"),
    [
        (["local"], "Processes on this machine"),
        (["tmux"], "The tmux session train"),
        (["ssh", "--hosts", "alpha,beta"], "and ps-0, worker-1"),
        (["aws", "--instance-type", "c5.xlarge"], "3 EC2 instances of type c5.xlarge"),
        (["slurm", "--sbatch=--time=5"], "sbatch --job-name=train --time=5 --ntasks=3"),
        (
            ["slurm", "--cpu", 3, "--memory", "1G"],
            "--cpus-per-task=3 --mem-per-cpu=318M --ntasks=3",
        ),
        (["slurm", "--ps-sbatch=-pbig"], " : --job-name=train -pbig --ntasks=1"),
    ],
)
def test_a_dry_run_makes_nothing(user, sshd, backend, text):
    job = ["--ps", 1, "--workers", 2, "--native-ps", user.write("train.py", ""), "{task_index}"]
    printed = user.shoal("launch", "--dry-run", "--on", *backend, *job).out
    assert text in printed
    assert "ps-0: shoal serve\n" in printed and "worker-1: shoal run train.py 1\n" in printed
    assert not user.state.exists() and not list(user.home.iterdir()) and not user.processes()


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ([], "no program"),
        (["absent.py"], "no program 'absent.py'"),
        (["--workers", 0, "--ps", 1, "true"], "never end"),
        (["--native-ps", "true"], "needs --ps"),
        (["--hosts", "alpha", "true"], "--hosts is not for --on local"),
        (["--exclude", "data", "true"], "--exclude is not for --on local"),
        (["--on", "ssh", "true"], "needs --hosts"),
        (["--on", "tfjob", "true"], "needs --image"),
        (["--ps", "-1", "true"], "whole number"),
        (["--env", "SHOAL_TOKEN=x", "true"], "set by the launcher"),
        (["--ps-cpu", 2, "true"], "--ps-cpu is not for --on local"),
        (["--on", "slurm", "--memory-limit", "1Gi", "true"], "is not for --on slurm"),
        (["--on", "slurm", "--ps-cpu", "500m", "true"], "whole number of CPUs from 1, not '500m'"),
        (["--on", "slurm", "--memory", "4000", "true"], "'4000' is not an amount of memory"),
        (["--on", "slurm", "--ps-memory", "0Gi", "true"], "'0Gi' is not an amount of memory"),
        (
            ["--on", "slurm", "--sbatch=--mem=1G", "--ps-memory", "8Gi", "true"],
            "'--mem=1G' clashes",
        ),
        (["--on", "slurm", "--sbatch=-c4", "--memory", "8Gi", "true"], "'-c4' clashes"),
    ],
)
def test_flags_that_make_no_job_are_refused(user, words, text):
    assert text in user.shoal("launch", *words, status=2).err.splitlines()[-1]
    assert not user.state.exists()


@pytest.mark.parametrize(
    ("backend", "tool"),
    [
        (["tmux"], "tmux"),
        (["ssh", "--hosts", "alpha"], "ssh"),
        (["slurm"], "sbatch"),
        (["kubernetes", "--image", "x"], "kubectl"),
    ],
)
def test_a_missing_tool_is_named(user, backend, tool):
    env = {**os.environ, "PATH": str(Path(shutil.which("shoal")).parent)}
    line = user.refusal("launch", "--on", *backend, "true", env=env)
    assert line == f"shoal launch: `{tool}` is needed, but it is not on the PATH"
    assert not user.state.exists()


@pytest.mark.parametrize("words", [["logs", "x"], ["attach", "x", "ps"], ["down", "x"]])
def test_an_unknown_job_is_named(user, words):
    assert "there is no job 'x'" in user.refusal(*words)
    assert json.loads(user.shoal("jobs", "--json").out) == []
