"""What is particular to hosts that ssh reaches."""

import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from shoal import launch
from shoal.launch._backends.wheel import Wheel
from support.beds.daemons import until
from support.beds.sshd import make_key

ON_ALPHA = ["launch", "--on", "ssh", "--hosts", "alpha"]

WHERE = """
import pathlib
import tensorflow as tf

resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
server = tf.train.Server(resolver.cluster_spec(), "worker", 0)
with tf.device("/job:ps/task:0"):
    total = tf.Variable(40) + 2
with tf.Session(server.target) as session:
    session.run(tf.global_variables_initializer())
    print("total", session.run(total))
print(*{line.split()[-1] for line in open("/proc/self/maps") if "shoal" in line}, sep="\\n")
"""


def test_shoal_is_installed_once_where_it_is_missing(user, sshd):
    sshd.start(has_shoal=False)
    job = ["--hosts", "beta", "--ps", 1, "--native-ps", user.write("where.py", WHERE)]
    lines = user.shoal(*ON_ALPHA, *job).out.splitlines()
    (environment,) = (sshd.home / ".cache/shoal/environments").iterdir()
    assert "[worker-0] total 42" in lines
    libraries = [Path(line.split()[-1]) for line in lines if ".so" in line]
    assert "libshoal.so" in {path.name for path in libraries}
    assert all(path.is_relative_to(environment) for path in libraries)

    (environment / "venv" / "mark").touch()
    user.shoal(*ON_ALPHA, "true")
    assert (environment / "venv" / "mark").exists()


def test_a_host_that_has_shoal_gets_none_unless_a_wheel_is_given(user, sshd):
    user.shoal(*ON_ALPHA, "true")
    assert not (sshd.home / ".cache/shoal").exists()
    wheel = Wheel(None)
    job = ["--wheel", wheel.path(), "--", "-c", "import shoal; print(shoal.__path__[0])"]
    assert Path(user.shoal(*ON_ALPHA, *job).out.split()[-1]).resolve().is_relative_to(sshd.home)

    foreign = user.work / "shoal-0.1.0-cp27-cp27m-win32.whl"
    foreign.write_bytes(wheel.path().read_bytes())
    assert "not a supported wheel" in user.refusal(*ON_ALPHA, "--wheel", foreign, "true")


def test_the_working_folder_is_copied_and_what_the_job_writes_stays(user, sshd):
    for name in ("kept", ".git/HEAD", "env/pyvenv.cfg", "data/big", "data/small", "old.log"):
        user.write(name, "")
    os.mkfifo(user.work / "pipe")
    job = ["--exclude", "*.log", "--exclude", "./data/big", "sh", "-c", "echo ran >>result"]
    for _ in range(2):
        user.shoal(*ON_ALPHA, *job)
    copy = sshd.home / "shoal-jobs" / "sh"
    names = {str(path.relative_to(copy)) for path in copy.rglob("*")}
    assert names == {"kept", "data", "data/small", "result"}
    assert (copy / "result").read_text() == "ran\nran\n"
    user.shoal("down", "sh")
    assert (copy / "result").exists()
    assert not list((sshd.home / ".local/state/shoal/hosted").iterdir())


@pytest.mark.parametrize("fault", ["unknown key", "changed key", "no login", "down", "no python"])
def test_a_host_that_cannot_be_used_gets_one_line(user, sshd, fault):
    flags, expected = [], "cannot reach alpha: its host key is unknown or has changed"
    if fault == "unknown key":
        sshd.known_hosts.write_text("")
        sshd.config.write_text(sshd.config.read_text() + "StrictHostKeyChecking no\n")
    elif fault == "changed key":
        sshd.known_hosts.write_text(f"[127.0.0.1]:{sshd.port} {make_key(user.root / 'other')}")
    elif fault == "no login":
        sshd.authorized_keys.write_text("")
        expected = "Permission denied"
    elif fault == "down":
        sshd.stop()
        expected = "Connection refused"
    else:
        flags, expected = ["--python", "python0"], "python0: command not found"
    line = user.refusal(*ON_ALPHA, *flags, "true")
    assert "alpha" in line and expected in line
    assert not user.jobs()


def test_a_lost_connection_loses_neither_the_command_nor_its_output(user, sshd):
    with launch.create_job("patient", 1, launch.Ssh(["alpha"])) as job:
        (task,) = job.tasks
        script = "echo before; until [ -e gate ]; do sleep 0.05; done; echo after; exit 4"
        run = task.run(script, block=False)
        until(lambda: Path(run.stdout).read_text())
        sshd.stop()
        (client,) = [pid for pid, line in user.processes().items() if line.startswith("ssh\0")]
        os.kill(client, signal.SIGKILL)
        Path(task.folder, "gate").touch()
        with pytest.raises(launch.LaunchError, match="cannot reach alpha"):
            task.wait_until_ready(timeout=0.1)
        assert run.poll() is None
        sshd.start()
        assert run.wait() == 4 and Path(run.stdout).read_text() == "before\nafter\n"


def test_down_keeps_a_job_that_it_cannot_reach_unless_forced(user, sshd):
    user.shoal(*ON_ALPHA, "--detach", "sleep", 600)
    sshd.stop()
    assert "cannot reach alpha" in user.refusal("down", "sleep")
    assert user.jobs()["sleep"]["state"] == "unwatched"
    assert "may be left" in user.shoal("down", "--force", "sleep").err
    assert not user.jobs()


def test_a_host_has_a_user_a_port_and_an_address(sshd):
    hosts = [f"{sshd.user}@alpha:{sshd.port}=127.0.0.9", "beta"]
    with launch.create_job("spelt", 3, launch.Ssh(hosts, python=sys.executable)) as job:
        assert [task.ip for task in job.tasks] == ["127.0.0.9", "127.0.0.1", "127.0.0.9"]


@pytest.mark.parametrize("host", ["-oProxyCommand=x", "a b", "a;b", "a:0", "a:65536", "a=", ""])
def test_what_is_not_a_host_is_refused(sshd, host):
    with pytest.raises(launch.LaunchError, match="is not a host"):
        launch.create_job("misspelt", 1, launch.Ssh([host]))


def test_a_file_of_hosts_reads_the_same_however_it_was_saved(user, sshd):
    (user.work / "hosts").write_bytes("# ours\r\nalpha \r\n\r\n\tbeta # é".encode("utf-8-sig"))
    job = ["launch", "--dry-run", "--on", "ssh", "--workers", 2, "--hosts"]
    assert user.shoal(*job, "@hosts", "true").out == user.shoal(*job, "alpha,beta", "true").out
    user.write("hosts", "alpha slots=4\n")
    assert "'alpha slots=4' is not a host" in user.refusal(*job, "@hosts", "true")


def test_a_dozen_tasks_start_on_a_host_whose_connections_are_shared(user, sshd):
    with tempfile.TemporaryDirectory() as short:
        shared = f"Host *\n  ControlMaster auto\n  ControlPath {short}/master\n"
        sshd.config.write_text(sshd.config.read_text() + "\n" + shared)
        script = "touch $0; until [ $(ls | wc -l) = 12 ]; do sleep 0.2; done"
        user.shoal(*ON_ALPHA, "--workers", 12, "sh", "-c", script, "{task_index}")
