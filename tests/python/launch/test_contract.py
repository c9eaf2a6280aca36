"""What shoal.launch promises, on every backend that gives a shell."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from shoal import launch
from support.beds.daemons import PATIENCE, until
from support.launching import AWKWARD


@pytest.fixture(params=["local", "tmux", "ssh", "aws"])
def backend(request):
    if request.param == "ssh":
        request.getfixturevalue("sshd")
        return launch.Ssh(["alpha", "beta"])
    if request.param == "aws":
        request.getfixturevalue("ec2")
        return launch.Aws()
    return launch.Tmux() if request.param == "tmux" else launch.Local()


def output(task):
    return Path(task.last_stdout).read_text()


def test_a_run_has_a_status_and_two_streams(backend):
    with launch.create_job(AWKWARD, 1, backend, folder=AWKWARD) as job:
        (task,) = job.tasks
        job.wait_until_ready()
        assert task.last_stdout is None and task.last_stderr is None
        assert task.run(r"printf 'out\377'; [[ bash ]] && echo err >&2; exit 3") == 3
        assert Path(task.last_stdout).read_bytes() == b"out\xff"
        assert Path(task.last_stderr).read_text() == "err\n"
        assert task.run("kill -KILL $$") == 137
        assert task.run(["no-such-program"]) == 127
        assert "no-such-program" in Path(task.last_stderr).read_text()

        words = ["sh", "-c", 'printf "%s|" "$1" "$NOTE" "$(pwd -P)"', "sh", AWKWARD]
        assert task.run(words, env={"NOTE": AWKWARD}) == 0
        assert output(task) == f"{AWKWARD}|{AWKWARD}|{task.folder}|"
        assert Path(task.folder).name == AWKWARD

        assert task.run("python -c 'import tensorflow as tf; print(tf.__name__)'") == 0
        assert output(task) == "shoal.v1\n"


def test_files_and_folders_go_both_ways(backend, user):
    tree = user.work / AWKWARD
    (tree / "empty").mkdir(parents=True)
    (tree / "data").write_bytes(content := os.urandom(3 << 20))
    (tree / "link").symlink_to("data")
    (tree / "again").hardlink_to(tree / "data")
    (script := user.work / "-script").write_text("#!/bin/sh\ncat ./*/link >copy\n")
    script.chmod(0o755)
    with launch.create_job("files", 1, backend) as job:
        (task,) = job.tasks
        assert task.upload(tree) == f"{task.folder}/{AWKWARD}"
        assert task.upload(script, "bin/") == f"{task.folder}/bin/-script"
        assert task.run("bin/-script") == 0
        assert Path(task.download("copy")) == user.work / "copy"
        assert (user.work / "copy").read_bytes() == content
        back = Path(task.download(AWKWARD, "back"))
        assert (back / "empty").is_dir() and (back / "link").readlink() == Path("data")
        assert (back / "data").read_bytes() == (back / "again").read_bytes() == content
        for transfer in (task.upload, task.download):
            with pytest.raises(launch.LaunchError, match=r"No such file.*absent"):
                transfer("absent")
    assert (Path(task.folder) / "copy").exists()


def test_stopping_ends_all_that_a_task_started_and_nothing_else(backend, user):
    job = launch.create_job("pair", 2, backend)
    assert len({(task.ip, task.port) for task in job.tasks}) == 2
    for task in job.tasks:
        socket.create_server((task.ip, task.port)).close()
    assert job.tasks[0].run("setsid sleep 601 & disown") == 0
    runs = [task.run("echo begun; sleep 600", block=False) for task in job.tasks]
    until(lambda: all(output(task) == "begun\n" for task in job.tasks))
    with pytest.raises(TimeoutError):
        runs[0].wait(0.1)
    with pytest.raises(launch.LaunchError, match="'pair' is running"):
        launch.create_job("pair", 1, backend)
    assert "sleep\x00601\x00" in user.processes().values()

    job.tasks[0].stop()
    assert [run.poll() for run in runs] == [143, None]
    assert "sleep\x00601\x00" not in user.processes().values()
    with pytest.raises(launch.LaunchError, match="has been stopped"):
        job.tasks[0].run("true")

    with launch.create_job("pair", 1, backend, replace=True) as successor:
        job.tasks[0].stop()  # The name is no longer its own.
        job.stop()
        with pytest.raises(launch.LaunchError, match="has ended"):
            job.tasks[0].run("true")
        assert successor.tasks[0].run("true") == 0
    user.assert_nothing_runs()


COUNTER = """
import os, time
for gate in ("first", "second"):
    while not os.path.exists(gate):
        time.sleep(0.05)
    print(gate)
time.sleep(600)
"""
LAUNCHER = f"""
import pickle, sys
from shoal import launch
(task,) = launch.create_job("counter", 1, pickle.load(sys.stdin.buffer)).tasks
task.run(["python", "-c", {COUNTER!r}], block=False)
"""


def test_output_is_unbuffered_and_grows_after_the_launcher_has_gone(backend, user, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [sys.executable, "-c", LAUNCHER]
    given = pickle.dumps(backend)
    done = subprocess.run(command, input=given, capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    (task,) = launch.open_job("counter").tasks
    assert output(task) == ""
    Path(task.folder, "first").touch()
    until(lambda: output(task) == "first\n")
    Path(task.folder, "second").touch()
    until(lambda: output(task) == "first\nsecond\n")
    assert user.jobs()["counter"]["state"] == "running"
    user.shoal("down", "counter")
    user.assert_nothing_runs()


def test_the_connect_instructions_lead_to_the_task(backend, user):
    with launch.create_job("visit", 1, backend) as job:
        (task,) = job.tasks
        task.run("touch landmark; echo landmark; sleep 600", block=False)
        until(lambda: output(task))
        with user.terminal(task.connect_instructions) as terminal:
            if isinstance(backend, (launch.Ssh, launch.Aws)):
                terminal.type("ls\n")
            terminal.wait_for("landmark")
