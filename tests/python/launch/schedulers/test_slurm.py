"""Debian's Slurm, on one node."""

import os
import re
import shutil
import subprocess

import pytest

from support.beds import slurm
from support.beds.daemons import daemon, until
from support.launching import CHECKS, SLEEPER

ON_SLURM = ["launch", "--on", "slurm"]


@pytest.fixture(autouse=True)
def slurm_cluster(user, tmp_path_factory, beds, monkeypatch):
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


def test_a_file_system_that_remembers_missing_files_misleads_nobody(user, beds, monkeypatch):
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("NOT TESTED: this user cannot mount with FUSE")
    real, mounted = user.root / "server", user.root / "mounted"
    for folder in (real, mounted):
        folder.mkdir()
    command = ["bindfs", "-f", "-o", "negative_timeout=600", real, mounted]
    beds.enter_context(daemon(command, user.root / "bindfs.log", mounted.is_mount))
    monkeypatch.setenv("SHOAL_STATE_DIR", str(mounted))
    # The node sees the server's own files, as another NFS client would.
    sbatch = user.root / "bin" / "sbatch"
    sbatch.parent.mkdir()
    sbatch.write_text(f"""#!/bin/bash
        sed -i s,{mounted},{real},g "${{@: -1}}"
        exec {shutil.which("sbatch")} "$@"
    """)
    sbatch.chmod(0o700)
    monkeypatch.setenv("PATH", f"{sbatch.parent}:{os.environ['PATH']}")
    user.shoal(*ON_SLURM, "sleep", 1)
    assert "worker-0 failed" in user.shoal(*ON_SLURM, "sh", "-c", "sleep 1; exit 5", status=5).err


@pytest.mark.parametrize(
    "setting", ["SQUEUE_PARTITION=none", "SQUEUE_STATES=all", "SCANCEL_PARTITION=none"]
)
def test_the_shells_filters_hide_no_job(user, monkeypatch, setting):
    monkeypatch.setenv(*setting.split("="))
    user.shoal(*ON_SLURM, "--detach", user.write("sleeper.py", SLEEPER))
    user.wait_for_log("sleeper", "worker-0", "asleep")
    assert user.jobs()["sleeper"]["state"] == "running"
    user.shoal("down", "sleeper")
    assert known_to_slurm("JobState") != ["RUNNING"]
    user.shoal(*ON_SLURM, "--detach", "--sbatch=--hold", "true")
    user.shoal("down", "true")
    assert known_to_slurm("JobState")[-1] == "CANCELLED"


def test_a_job_is_launched_from_inside_an_allocation(user):
    allocation = ["salloc", "--mem=1", "--cpus-per-task=2"]
    launch = ["shoal", *ON_SLURM, "--sbatch=--mem-per-cpu=0", "sh", "-c", "echo $SLURM_JOB_ID"]
    assert user.shoal("run", *allocation, *launch).out == "[worker-0] 2\n"


def test_a_job_that_cannot_start_says_why(user):
    launcher = user.start(*ON_SLURM, "--workers", 9, "true")
    until(lambda: user.jobs().get("true", {}).get("waits_for"))
    assert "Slurm holds the job: Partition" in user.shoal("jobs").out
    user.shoal("down", "true")
    assert "Slurm holds the job: Partition" in launcher.communicate()[1]


def test_the_cluster_that_took_the_job_is_the_one_that_is_asked(user, monkeypatch):
    """Several clusters need an accounting database, so scripts stand in for that part."""
    folder = user.root / "bin"
    folder.mkdir()
    bodies = {
        "sbatch": 'echo "$({} "$@");far"',
        "scontrol": '[ "$1" = --clusters=far ] && shift && exec {} "$@"',
    }
    for tool, body in (bodies | {"scancel": bodies["scontrol"]}).items():
        (folder / tool).write_text("#!/bin/sh\n" + body.format(shutil.which(tool)))
        (folder / tool).chmod(0o700)
    env = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    user.shoal(*ON_SLURM, "--detach", "--sbatch=--hold", "true", env=env)
    user.shoal("down", "true", env=env)
    assert known_to_slurm("JobState") == ["CANCELLED"]
