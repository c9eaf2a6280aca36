"""Debian's Slurm on two nodes, which counts memory too. Both nodes are this machine."""

import re
import subprocess

import pytest

from support.beds import slurm
from support.beds.daemons import until
from support.launching import (
    SLEEPER,
    check_that_a_failure_ends_the_job,
    check_the_status_of_a_job_by_its_name,
    check_what_tasks_are_given,
)

ON_SLURM = ["launch", "--on", "slurm"]


@pytest.fixture(autouse=True)
def slurm_cluster(user, tmp_path_factory, beds, monkeypatch):
    bed = slurm.cluster(tmp_path_factory.mktemp("slurm"), node_count=2, counted="CPU_Memory")
    for name, value in beds.enter_context(bed).items():
        monkeypatch.setenv(name, value)


def granted(kind):
    """The CPUs and megabytes of each component of the job, or of the step that has its tasks."""
    lines = subprocess.check_output(["scontrol", "-o", "show", kind], text=True).splitlines()
    found = (re.search(r"TRES=cpu=(\d+),mem=(\d+)M", x) for x in lines if ".batch " not in x)
    return [(int(each[1]), int(each[2])) for each in found]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--cpu 2 --memory 100Mi", [(6, 300)]),
        ("--cpu 2 --memory 100Mi --ps-cpu 3 --ps-memory 600Mi", [(4, 200), (3, 600)]),
        ("--cpu 3 --memory 300Mi --ps-cpu 1 --ps-memory 20Mi", [(6, 600), (1, 20)]),
        ("--sbatch=--mem=300 --ps-sbatch=--mem=50", [(2, 300), (1, 50)]),
    ],
)
def test_each_role_gets_its_resources(user, flags, expected):
    job = ["--detach", "--chief", "--ps", 1, "--workers", 1, user.write("sleeper.py", SLEEPER)]
    user.shoal(*ON_SLURM, *flags.split(), *job)
    for task in ("chief-0", "ps-0", "worker-0"):
        user.wait_for_log("sleeper", task, "asleep")
    assert granted("job") == granted("step") == expected
    user.shoal("down", "sleeper")
    assert not subprocess.check_output(["squeue", "--noheader"])
    user.assert_nothing_runs()


def test_the_ps_runs_in_its_own_component_and_can_be_attached_to(user):
    script = "echo $SLURM_CPUS_PER_TASK on $SLURMD_NODENAME; exec sleep 600"
    job = ["--ps-cpu", 3, "--ps-sbatch=--nodelist=n2", "--cpu", 2, "--chief", "--ps", 1]
    user.shoal(*ON_SLURM, "--detach", *job, "--workers", 1, "sh", "-c", script)
    for task, cpus, node in [("chief-0", 2, "n1"), ("ps-0", 3, "n2"), ("worker-0", 2, "n1")]:
        user.wait_for_log("sh", task, f"{cpus} on {node}")
        with user.terminal(f"shoal attach sh {task}") as terminal:
            terminal.type("echo on $SLURMD_NODENAME\n")
            terminal.wait_for(f"on {node}")
    user.shoal("down", "sh")


@pytest.mark.parametrize(
    "check",
    [
        check_what_tasks_are_given,
        check_that_a_failure_ends_the_job,
        check_the_status_of_a_job_by_its_name,
    ],
)
def test_a_job_of_two_components_is_as_any_other(user, check):
    check(user, [*ON_SLURM[1:], "--ps-memory", "200Mi"])
    until(lambda: not subprocess.check_output(["squeue", "--noheader"]), "the job to leave")


def test_a_ps_that_can_never_start_is_explained(user):
    job = [*ON_SLURM, "--detach", "--ps", 1]
    assert "not available" in user.refusal(*job, "--ps-memory", "1Ti", "true")
    user.shoal(*job, "--ps-sbatch=--begin=now+1day", "true")
    until(lambda: "BeginTime" in user.shoal("jobs").out)
    user.shoal("down", "true")
    assert not subprocess.check_output(["squeue", "--noheader"])
