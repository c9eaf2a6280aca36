"""`shoal keep`, by whose status and report Kubernetes and the launcher judge a pod."""

import json
import os
import socket

import pytest

from support.beds.daemons import PATIENCE, reserve_port, until


def report(user):
    return json.loads((user.work / "report").read_text())


@pytest.mark.parametrize(("ending", "own", "status"), [("exit 7", 7, 7), ("kill -9 $$", 1, 137)])
def test_a_task_with_no_restart_left_does_not_look_like_a_killed_pod(user, ending, own, status):
    script = f'echo "${{SHOAL_RESTARTS-none}}"; {ending}'
    flags = ["--max-restarts", 1, "--report", "report"]
    done = user.shoal("keep", *flags, "sh", "-c", script, status=own)
    assert done.out == "none\n1\n" and f"status {status}; restart 1 of 1" in done.err
    assert report(user) == {"restarts": 1, "status": status}


def test_earlier_pods_count_as_restarts_but_use_none_up(user):
    env = os.environ | {"SHOAL_EARLIER_PODS": "3"}
    script = "echo $SHOAL_RESTARTS; [ $SHOAL_RESTARTS = 4 ]"
    assert user.shoal("keep", "--max-restarts", 1, "sh", "-c", script, env=env).out == "3\n4\n"


def test_a_pod_that_is_ended_has_neither_succeeded_nor_given_up(user):
    script = "trap 'echo saved; exit 0' TERM; echo ready; sleep 600 & wait"
    keeper = user.start("keep", "--max-restarts", 1, "--report", "report", "sh", "-c", script)
    assert keeper.stdout.readline() == "ready\n"
    keeper.terminate()
    assert keeper.communicate(timeout=PATIENCE)[0] == "saved\n" and keeper.returncode == 143
    assert report(user) == {"restarts": 0, "status": None}
    user.assert_nothing_runs()


def test_a_ps_that_exits_while_it_is_needed_has_failed(user, beds):
    port = reserve_port(beds)
    config = {"cluster": {"ps": [f"127.0.0.1:{port}"]}, "task": {"type": "ps", "index": 0}}
    keeper = user.start("keep", "true", env=os.environ | {"TF_CONFIG": json.dumps(config)})

    def call():
        with socket.socket() as caller:
            caller.connect_ex(("127.0.0.1", port))
        return keeper.poll() is not None

    until(call, "the keeper to end")
    assert keeper.returncode == 1 and "the job still needs it" in keeper.stderr.read()


def test_a_missing_command_is_named(user):
    assert "cannot run 'absent'" in user.refusal("keep", "absent", status=127)
    assert "there is no command" in user.shoal("keep", "--", status=2).err
