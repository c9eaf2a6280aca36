"""Debian's Slurm, on one node."""

import re
import subprocess

import pytest

from support.beds import slurm
from support.launching import CHECKS, SLEEPER

ON_SLURM = ["launch", "--on", "slurm"]


@pytest.fixture(autouse=True)
def cluster(user, tmp_path_factory, beds, monkeypatch):
    for name, value in beds.enter_context(slurm.cluster(tmp_path_factory.mktemp("slurm"))).items():
        monkeypatch.setenv(name, value)


def known_to_slurm(field):
    return re.findall(
        rf"\b{field}=(\S+)", subprocess.check_output(["scontrol", "show", "job"], text=True)
    )


@pytest.mark.parametrize("check", CHECKS)
def test_as_the_other_backends(user, check):
    check(user, ON_SLURM[1:])
    assert not subprocess.check_output(["squeue", "--noheader"])


def test_ranks_give_roles_and_slurm_records_the_status(user):
    script = (
        'echo "$0 $SLURM_PROCID"; touch $0; until [ -e ps ]; do sleep 0.1; done; sleep 1; exit 6'
    )
    job = ["--sbatch=--time=5", "--ps", 1, "sh", "-c", script, "{job_name}"]
    lines = user.shoal(*ON_SLURM, *job, status=6).out.splitlines()
    assert sorted(lines) == ["[ps-0]     ps 0", "[worker-0] worker 1"]
    assert known_to_slurm("ExitCode") == ["6:0"] and known_to_slurm("TimeLimit") == ["00:05:00"]


def test_a_refusal_gets_one_line(user):
    assert "invalid partition" in user.refusal(*ON_SLURM, "--sbatch=--partition=none", "true")
    assert not user.jobs()


def test_a_job_that_waits_in_the_queue_can_be_ended(user):
    user.shoal(*ON_SLURM, "--detach", "--sbatch=--hold", "true")
    assert "has not started" in user.refusal("attach", "true", "worker")
    user.shoal("down", "true")
    assert known_to_slurm("JobState") == ["CANCELLED"]


def test_a_job_that_slurm_cancels_has_failed(user):
    launcher = user.start(*ON_SLURM, user.write("sleeper.py", SLEEPER))
    assert "asleep" in launcher.stdout.readline()
    with user.terminal("shoal attach sleeper worker") as terminal:
        terminal.type("echo on $SLURMD_NODENAME in ${PWD##*/}\n")
        terminal.wait_for("on n1 in my work")
    subprocess.run(["scancel", *known_to_slurm("JobId")], check=True)
    assert "CANCELLED" in launcher.communicate()[1] and launcher.returncode != 0
    user.assert_nothing_runs()
