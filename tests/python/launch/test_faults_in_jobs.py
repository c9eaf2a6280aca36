"""A launched job whose tasks are killed or terminated, or whose disk fills, ends truthfully."""

import os
import signal
import subprocess

import pytest

from support.beds.daemons import PATIENCE, until

# Trains to step 20, and to step 40 once the file `go` is there. Its argument adds to what it does.
TRAINER = """
import json, os, pathlib, signal, sys, time
import tensorflow as tf

config = json.loads(os.environ["TF_CONFIG"])
role, quirk = config["task"]["type"], sys.argv[1]
server = tf.train.Server(config["cluster"], role, 0)
if quirk == "exits-quietly":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
if role == "ps":
    server.join()
with tf.device("/job:ps/task:0"):
    step = tf.train.get_or_create_global_step()
    advance = step.assign_add(1)
with tf.train.MonitoredTrainingSession(server.target) as session:
    print("found", session.run(step))
    while session.run(advance) < 20:
        pass
    print("waiting")
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    while session.run(advance) < 40:
        pass
if quirk == "fails-afterwards" and "SHOAL_RESTARTS" not in os.environ:
    sys.exit(3)
"""


def start(user, *flags, quirk="none"):
    job = ["--chief", "--ps", 1, "--name", "job", *flags, user.write("train.py", TRAINER), quirk]
    launcher = user.start("launch", *job)
    user.wait_for_log("job", "chief-0", "waiting")
    return launcher


def pid_of(user, task):
    return int((user.run_folder("job", task) / "pid").read_text())


def finish(user, launcher):
    (user.work / "go").touch()
    out, err = launcher.communicate(timeout=2 * PATIENCE)
    return launcher.returncode, out + err


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_restarted_chief_keeps_the_model(user, number):
    launcher = start(user, "--native-ps", "--max-restarts", 1)
    os.kill(pid_of(user, "chief-0"), number)
    status, output = finish(user, launcher)
    assert status == 0 and "found 20" in output, output


def test_so_does_one_that_fails_after_its_session(user):
    status, output = finish(user, start(user, "--max-restarts", 1, quirk="fails-afterwards"))
    assert status == 0 and "found 40" in output, output


@pytest.mark.parametrize("flags", [[], ["--native-ps"]])
def test_a_terminated_ps_is_restarted(user, flags):
    launcher = start(user, *flags, "--max-restarts", 1)
    os.kill(ps := pid_of(user, "ps-0"), signal.SIGTERM)
    until(lambda: ps not in user.processes(), "the ps to end")
    status, output = finish(user, launcher)
    assert status == 0 and "restart 1 of 1" in output, output


@pytest.mark.parametrize(("quirk", "expected"), [("none", 143), ("exits-quietly", 1)])
def test_a_terminated_ps_with_no_restart_left_fails_the_job(user, quirk, expected):
    launcher = start(user, quirk=quirk)
    os.kill(ps := pid_of(user, "ps-0"), signal.SIGTERM)
    until(lambda: ps not in user.processes(), "the ps to end")
    status, output = finish(user, launcher)
    assert status == expected and "ps-0 failed" in output, output


def test_a_chief_that_is_stopped_has_not_succeeded_whatever_its_status(user):
    launcher = start(user, quirk="exits-quietly")
    with open(f"/proc/{pid_of(user, 'chief-0')}/stat") as stat:
        keeper = int(stat.read().rpartition(")")[2].split()[1])
    os.kill(keeper, signal.SIGTERM)
    assert launcher.wait(PATIENCE) == 143


FILLER = """
import os, sys, time
while not os.path.exists("go"):
    time.sleep(0.02)
try:
    while True:
        os.write(1, b"x" * 4095 + b"\\n")
except OSError:
    open("full", "w").close()
    time.sleep(int(sys.argv[1]))
os._exit(0 if "SHOAL_RESTARTS" in os.environ else 7)
"""

ON_A_SMALL_DISK = """
mount -t tmpfs -o size=1m none "$SHOAL_STATE_DIR"
launch() {
  rm -f go full
  shoal launch --detach --name chatty "$@" > /dev/null
  touch go
  until [ -e full ]; do sleep 0.05; done
}
for restarts in 0 1; do
  launch --max-restarts $restarts filler.py 0
  shoal logs --follow chatty > /dev/null
  shoal jobs
  shoal down chatty
done
launch filler.py 600
shoal down chatty
shoal jobs
"""


def test_a_full_disk_hides_no_ending_and_stops_no_restart_or_removal(user):
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode != 0:
        pytest.skip("NOT TESTED: mount namespaces cannot be made here")
    user.write("filler.py", FILLER)
    user.state.mkdir()
    command = ["unshare", "-Urm", "sh", "-ec", ON_A_SMALL_DISK]
    done = subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE)
    assert done.returncode == 0, done.stderr
    failed, succeeded, none = [line for line in done.stdout.splitlines() if "STATE" not in line]
    assert "failed (7)" in failed and "succeeded" in succeeded and none == "There are no jobs."
    user.assert_nothing_runs()


def test_a_ps_may_exit_once_nobody_needs_it(user):
    program = """
import pathlib, sys, time
if sys.argv[1] == "ps":
    pathlib.Path("gone").touch()
while not pathlib.Path("gone").exists():
    time.sleep(0.02)
time.sleep(0.5 * (sys.argv[1] != "ps"))
"""
    done = user.shoal(
        "launch", "--ps", 1, "--max-restarts", 1, user.write("a.py", program), "{job_name}"
    )
    assert "restart" not in done.out
    user.assert_nothing_runs()
