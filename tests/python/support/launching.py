"""A user of the launcher, and the checks that every backend of `shoal launch` must pass."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
from pathlib import Path

from support.beds.daemons import PATIENCE, until

DIGITS = Path(__file__).parents[3] / "examples" / "train_digits.py"
AWKWARD = "a b 'c' \"d\" $HOME $(id) `id` \\ ; #{e} %j é\nf;"

REPORTER = """
import json, os, pathlib, sys, time

config = json.loads(os.environ["TF_CONFIG"])
token = pathlib.Path(os.environ["SHOAL_TOKEN_FILE"])
print(json.dumps({
    "argv": sys.argv[1:],
    "config": config,
    "env": {name: os.environ[name] for name in ("SHOAL_JOB_NAME", "NOTE")},
    "neighbour": pathlib.Path(__file__).with_name("neighbour").read_text(),
    "token": [token.stat().st_mode & 0o777, token.read_text()[::-1]],
}))
pathlib.Path(f"seen-{config['task']['type']}-{config['task']['index']}").touch()
while config["task"]["type"] != "chief" or len(list(pathlib.Path().glob("seen-*"))) < 4:
    time.sleep(0.05)
"""

# Leaves a process in a session of its own, says so, and then waits or ends as its argument says.
SLEEPER = """
import subprocess, sys, time

subprocess.Popen(["sleep", "600"], start_new_session=True)
print("asleep")
if sys.argv[1:] == ["worker", "1"]:
    print(*range(100), sep="\\n")
    print("the cause", file=sys.stderr, end="")
    sys.exit(7)
time.sleep(600)
"""

# The worker fails after the chief's end, which does not count. The evaluator outlasts both.
LATE_EVALUATOR = """
import json, os, pathlib, sys, time

config, trained = json.loads(os.environ["TF_CONFIG"]), pathlib.Path(sys.argv[1])
role = config["task"]["type"]
if role == "chief":
    sys.exit(trained.touch())
while role == "ps" or not trained.exists():
    time.sleep(0.05)
time.sleep(1 if role == "worker" else 2)
print(list(config["cluster"]), config["task"])
sys.exit(3 if role == "worker" else int(sys.argv[2]))
"""


COUNTER = """
import json, os, sys, time, tensorflow as tf

config = json.loads(os.environ["TF_CONFIG"])
server = tf.train.Server(config["cluster"], config["task"]["type"], 0)
if config["task"]["type"] == "ps":
    server.join()
if "SHOAL_RESTARTS" not in os.environ:
    sys.exit(1)
with tf.device("/job:ps"):
    advance = tf.train.get_or_create_global_step().assign_add(1)
with tf.train.MonitoredTrainingSession(server.target) as session:
    for _ in range(60_000):
        if session.run(advance) == 1:
            print("counting")
        time.sleep(0.01)
"""


class Terminal:
    """A shell command on a pseudo-terminal."""

    def __init__(self, command):
        self._fd, theirs = os.openpty()
        self._screen = b""
        self._process = subprocess.Popen(
            ["sh", "-c", f"exec {command}"],
            env={**os.environ, "TERM": "xterm"},
            preexec_fn=lambda: os.login_tty(theirs),
        )
        os.close(theirs)

    def type(self, text):
        os.write(self._fd, text.encode())

    def wait_for(self, text):
        while text.encode() not in self._screen:
            assert select.select([self._fd], [], [], PATIENCE)[0], self._screen
            try:
                self._screen += os.read(self._fd, 4096)
            except OSError:
                raise AssertionError(f"it ended without {text!r}: {self._screen}") from None

    def close(self):
        os.close(self._fd)
        self._process.terminate()
        self._process.wait(PATIENCE)


class User:
    """Has a home folder, a working folder and launcher state, all under `root`."""

    def __init__(self, root):
        self.root, self.home, self.work = root, root / "home", root / "my work"
        self.state = root / "state $x 'y' \"z\" #{w} %j"
        self.home.mkdir()
        self.work.mkdir()
        self._started = []

    def write(self, name, text):
        (self.work / name).parent.mkdir(exist_ok=True)
        (self.work / name).write_text(text)
        return name

    def start(self, *words, **options):
        pipe = subprocess.PIPE
        command = ["shoal", *map(str, words)]
        self._started.append(
            subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, **options)
        )
        return self._started[-1]

    def shoal(self, *words, status=0, **options):
        process = self.start(*words, **options)
        process.out, process.err = process.communicate(timeout=2 * PATIENCE)
        assert process.returncode == status, process.err[-3000:] + process.out[-1000:]
        return process

    def refusal(self, *words, status=1, **options):
        """The one line with which a command fails."""
        (line,) = self.shoal(*words, status=status, **options).err.splitlines()
        return line

    def terminal(self, command):
        return contextlib.closing(Terminal(command))

    def jobs(self):
        return {job["name"]: job for job in json.loads(self.shoal("jobs", "--json").out)}

    def run_folder(self, job, task):
        return self.state / "jobs" / job / "tasks" / task / "0"

    def wait_for_log(self, job, task, text):
        log = self.run_folder(job, task) / "stdout"
        until(lambda: log.exists() and text in log.read_text(), f"{text!r} from {task}")

    def processes(self):
        """The command lines, by id, of all that this user has started here or on a test bed."""
        home = re.compile(rb"(^|\0)HOME=%s/" % re.escape(os.fsencode(self.root)))
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if home.search((folder / "environ").read_bytes()):
                    found[int(folder.name)] = (folder / "cmdline").read_text(errors="replace")
            except OSError:
                continue
        return found

    def assert_nothing_runs(self):
        # tmux's server and Slurm's helpers take a moment to follow the tasks.
        assert not [line for line in self.processes().values() if re.match(r"sleep|.*\.py\0", line)]
        until(lambda: not self.processes(), "every process to end")

    def end_processes(self):
        for process in self._started:
            process.kill()
            process.communicate()
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def check_what_tasks_are_given(user, flags):
    program = user.write(f"{AWKWARD}/report.py", REPORTER)
    user.write(f"{AWKWARD}/neighbour", "beside it")
    placeholders = ["--role={job_name}/{task_index}", "{chief_hosts} {ps_hosts} {worker_hosts}"]
    literals = [AWKWARD, "", '{"json": {other}}', "--ps", "9"]
    roles = ["--chief", "--ps", 1, "--workers", 2, "--name", AWKWARD, "--env", f"NOTE={AWKWARD}"]
    done = user.shoal("launch", *flags, *roles, user.work / program, *placeholders, *literals)

    lines = re.findall(r"^\[(\S+)\] +(.*)", done.out, re.MULTILINE)
    reports = {task: json.loads(text) for task, text in lines}
    assert sorted(reports) == ["chief-0", "ps-0", "worker-0", "worker-1"]
    cluster = reports["ps-0"]["config"]["cluster"]
    assert [len(cluster[role]) for role in ("chief", "ps", "worker")] == [1, 1, 2]
    assert len({address for addresses in cluster.values() for address in addresses}) == 4
    hosts = " ".join(",".join(cluster[role]) for role in ("chief", "ps", "worker"))
    token = reports["ps-0"]["token"][1][::-1]
    for task, report in reports.items():
        role, index = task.split("-")
        assert report == {
            "argv": [f"--role={role}/{index}", hosts, *literals],
            "config": {"cluster": cluster, "task": {"type": role, "index": int(index)}},
            "env": {"SHOAL_JOB_NAME": AWKWARD, "NOTE": AWKWARD},
            "neighbour": "beside it",
            "token": [0o600, token[::-1]],
        }
    assert len(token) >= 32 and token not in done.out + done.err
    files = [path for path in user.root.rglob("*") if path.is_file()]
    assert [path.name for path in files if token.encode() in path.read_bytes()] == ["token"]
    user.assert_nothing_runs()
    assert user.jobs()[AWKWARD]["state"] == "succeeded"


def check_that_a_failure_ends_the_job(user, flags):
    program = [user.write("sleeper.py", SLEEPER), "{job_name}", "{task_index}"]
    done = user.shoal("launch", *flags, "--ps", 1, "--workers", 2, *program, status=7)
    heading, last_lines = done.err.split("Its last lines:\n")
    assert "worker-1 failed with status 7" in heading
    assert last_lines.split()[:21] == [*map(str, range(81, 100)), "the", "cause"]
    assert "[worker-1] the cause\n" in done.out
    user.assert_nothing_runs()


def check_that_ctrl_c_ends_the_job(user, flags):
    launcher = user.start("launch", *flags, "--ps", 1, user.write("sleeper.py", SLEEPER))
    assert ["asleep" in launcher.stdout.readline() for _ in range(2)] == [True, True]
    launcher.send_signal(signal.SIGINT)
    assert launcher.wait(PATIENCE) == 130
    user.assert_nothing_runs()


def check_a_detached_job(user, flags):
    launch = ["launch", *flags, "--detach", "--name", "nap", "--ps", 1]
    assert user.shoal(*launch, user.write("sleeper.py", SLEEPER)).out == "nap\n"
    for task in ("ps-0", "worker-0"):
        user.wait_for_log("nap", task, "asleep")
    token = (user.state / "jobs" / "nap" / "token").read_text()
    before = user.processes()
    assert not [line for line in before.values() if token in line]
    assert "`shoal down nap`" in user.refusal(*launch, "sleeper.py")
    assert {pid for pid, line in before.items() if "sleep" in line} <= user.processes().keys()
    assert user.jobs()["nap"]["state"] == "running"
    assert user.shoal("logs", "nap").out == "[ps-0]     asleep\n[worker-0] asleep\n"
    assert user.shoal("logs", "nap", "worker:0").out == "asleep\n"
    user.shoal("down", "nap")
    user.assert_nothing_runs()
    assert not user.jobs()


def check_that_training_survives_a_killed_ps(user, flags):
    checkpoints = user.root / "checkpoints"
    job = ["--chief", "--ps", 1, "--workers", 1, "--max-restarts", 1, "--name", "digits"]
    program = [DIGITS, "--steps", 5000, "--checkpoint-dir", checkpoints]
    launcher = user.start("launch", *flags, *job, *program)

    def task_of(role):
        for pid, line in user.processes().items():
            wanted = f'"type": "{role}"'.encode()
            if DIGITS.name in line and wanted in Path(f"/proc/{pid}/environ").read_bytes():
                return pid
        return None

    # The worker is held back, and the chief is paused, so that neither can finish before the kill.
    os.kill(worker := until(lambda: task_of("worker")), signal.SIGSTOP)
    chief, ps = until(lambda: task_of("chief")), until(lambda: task_of("ps"))
    latest = checkpoints / "checkpoint"
    until(lambda: latest.exists() and re.search("ckpt-[1-9]", latest.read_text()), "a checkpoint")
    os.kill(chief, signal.SIGSTOP)
    os.kill(ps, signal.SIGKILL)
    for pid in (worker, chief):
        os.kill(pid, signal.SIGCONT)

    out, err = launcher.communicate(timeout=2 * PATIENCE)
    assert launcher.returncode == 0, err
    assert re.search(r"\[ps-0\] +shoal: status 137; restart 1 of 1", out)
    assert re.search(r"\[chief-0\].*Going back to .*ckpt-[1-9]", out)
    assert float(re.search(r"\[chief-0\] +Held-out accuracy: ([\d.]+)%", out)[1]) > 94
    user.assert_nothing_runs()


def check_that_the_job_waits_for_its_evaluator(user, flags):
    roles = ["--chief", "--ps", 1, "--workers", 1, "--evaluator"]
    for status in (0, 6):
        (user.root / "trained").unlink(missing_ok=True)
        program = [user.write("late.py", LATE_EVALUATOR), user.root / "trained", status]
        done = user.shoal("launch", *flags, *roles, *program, status=status)
        assert (
            "[evaluator-0] ['chief', 'ps', 'worker'] {'type': 'evaluator', 'index': 0}" in done.out
        )
        assert ("evaluator-0 failed with status 6" in done.err) == bool(status)
        user.assert_nothing_runs()


def check_the_status_of_a_job_by_its_name(user, flags):
    job = ["--name", "counter", "--detach", "--ps", 1, "--max-restarts", 1, "--metrics", 0]
    user.shoal("launch", *flags, *job, user.write("counter.py", COUNTER))
    user.wait_for_log("counter", "worker-0", "counting")
    ps, worker = json.loads(user.shoal("status", "counter", "--json").out)
    assert ps["global_step"] > 0 and ps["steps_per_second"] >= 0 and ps["metrics_port"]
    assert (ps["restarts"], worker["restarts"]) == (0, 1) and worker["time_shares"]
    watcher = user.start("status", "counter", "--watch")
    lines = (line for line in watcher.stdout if "steps per second" in line)
    assert next(lines) != next(lines)
    user.shoal("down", "counter")
    watcher.communicate(timeout=PATIENCE)
    assert "there is no job 'counter'" in user.refusal("status", "counter")
    user.assert_nothing_runs()


CHECKS = [
    check_the_status_of_a_job_by_its_name,
    check_that_the_job_waits_for_its_evaluator,
    check_what_tasks_are_given,
    check_that_a_failure_ends_the_job,
    check_that_ctrl_c_ends_the_job,
    check_a_detached_job,
    check_that_training_survives_a_killed_ps,
]
