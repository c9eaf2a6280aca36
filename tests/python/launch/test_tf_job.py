"""The `tmux` and `aws` modules of old launch scripts."""

import json
import pickle
import subprocess
from pathlib import Path

import pytest

from shoal.launch._tf_job import redirect
from support.beds.daemons import until
from support.beds.ec2 import instances
from support.launching import AWKWARD

SELF_STARTER = """
import importlib, os, sys, time
import tensorflow as tf

if sys.argv[1] == "count":
    counter = tf.Variable(0)
    advance = counter.assign_add(1)
    with tf.Session() as session:
        session.run(counter.initializer)
        for _ in range(3000):
            print(os.environ["MODE"], session.run(advance))
            time.sleep(0.2)
else:
    (machine,) = importlib.import_module(sys.argv[1]).tf_job("counter", 1).tasks
    machine.upload(__file__)
    if sys.argv[1] == "aws":
        os.remove(__file__)  # The stand-in instance could see it.
    machine.run(f"source ~/settings && python {__file__} count")
    print(machine.last_stdout, machine.connect_instructions, sep="\\n")
"""


@pytest.mark.parametrize("module", ["tmux", "aws"])
def test_a_script_that_uploads_and_starts_itself(user, request, module):
    home = user.home
    if module == "aws":
        request.getfixturevalue("ec2")
        sshd = request.getfixturevalue("sshd")
        sshd.start(has_shoal=False)
        home = sshd.home
    (home / "settings").write_text("export MODE=step\n")
    done = user.shoal("run", user.write("start.py", SELF_STARTER), module)
    log, instructions = done.out.splitlines()
    assert instructions.startswith("tmux" if module == "tmux" else "ssh")
    assert ("costing money" in done.err) == (module == "aws")
    seen = len(until(lambda: Path(log).read_text().splitlines()))
    until(lambda: f"step {seen + 2}\n" in Path(log).read_text())

    if module == "tmux":
        line = user.refusal("run", "start.py", module)
        assert line.startswith("shoal: the job 'counter' is running")
    end = "kill_job" if module == "tmux" else "terminate_job"
    user.shoal("run", "-c", f"import {module}; {module}.{end}('counter')")
    user.assert_nothing_runs()
    assert not user.jobs()


def test_a_tmux_task_is_one_shell(user):
    script = """
import json, sys, tmux
job = tmux.tf_job("run-7-worker", 2)
task = job.tasks[1]
assert (task.id, task.ip, task.job, job.name) == (1, "127.0.0.1", job, "run-7-worker")
assert task.run("sleep 0.3; mkdir inner; cd inner; plain=1; export A=2; unset HOME") is None
task.run("greet() { echo \\"it's $1\\"; }; exit 3")
task.tf_env_setup({"ps": ["a:1"], "worker": ["b:1", "c:1"]}, {"type": "worker", "index": 1})
exported = "$LOGDIR $TF_CONFIG_BASE16 $TF_PICKLE_BASE16"
task.run("echo ${PWD##*/} $plain $A ${HOME-none} " + exported + "; greet me")
print(json.dumps([task.last_stdout, job.logdir, task.connect_instructions]))
"""
    log, logdir, instructions = json.loads(user.shoal("run", "-c", script).out)
    until(lambda: "it's me" in Path(log).read_text())
    *state, as_json, as_pickle = Path(log).read_text().splitlines()[0].split()
    assert state == ["inner", "1", "2", "none", logdir] and Path(logdir).name == "run-7"
    task = {"type": "worker", "index": 1}
    cluster = {"ps": ["a:1"], "worker": {1: "c:1"}}
    assert pickle.loads(bytes.fromhex(as_pickle)) == {"cluster": cluster, "task": task}
    assert json.loads(bytes.fromhex(as_json))["cluster"]["worker"] == {"1": "c:1"}
    assert instructions.endswith("attach -t run-7-worker:1")


def test_aws_tasks_are_reused_and_their_commands_go_on(user, ec2):
    first = """
import aws
job = aws.tf_job("shared", 1, instance_type="m5.large")
job.wait_until_ready()
(task,) = job.tasks
assert (task.last_stdout, task.port) == (None, 3000) and task.ip == task.public_ip == "127.0.0.1"
task.upload("note", "letter")
assert task.run_sync("cat ~/letter; echo oh >&2; false") == ("dear", "oh\\n")
task.run("sleep 600")
"""
    user.write("note", "dear")
    user.shoal("run", "-c", first)
    second = "import aws; aws.tf_job('shared', 1).tasks[0].run('cat letter', mirror_output=True)"
    assert user.shoal("run", "-c", second).out == "dear"
    assert [instance["InstanceType"] for instance in instances(ec2)] == ["m5.large"]
    assert "sleep\x00600\x00" in user.processes().values()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("/my/x.py", "{}"),
        ("'/my/x.py'", "{}"),
        ('"it\'s /my/x.py"', "it's {}"),
        ("--file=/my/x.py;", "--file={}"),
        ("/my/x.pyc", "/my/x.pyc"),
        ("/not/my/x.py", "/not/my/x.py"),
    ],
)
def test_the_path_of_an_uploaded_file_becomes_that_of_its_copy(words, expected):
    command = redirect(f"printf %s {words}", {"/my/x.py": AWKWARD})
    assert subprocess.check_output(["bash", "-c", command], text=True) == expected.format(AWKWARD)
