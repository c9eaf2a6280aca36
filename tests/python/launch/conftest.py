"""Every test here has a user of its own, for whom nothing leads beyond loopback."""

import contextlib
import os
import urllib.request

import pytest

from shoal.launch._backends.aws import _public_key
from shoal.launch._life_cycle import dismiss_supervisor
from shoal.launch._state import Record
from shoal.launch._tools import LaunchError
from support.beds import ec2 as ec2_bed
from support.beds import kubernetes
from support.beds.daemons import reserve_port
from support.beds.sshd import Sshd

pytest.register_assert_rewrite("support.launching")

from support.launching import User  # noqa: E402

# `scripts/test --schedulers` installs what these need.
collect_ignore = [] if os.environ.get("SHOAL_TEST_SCHEDULERS") else ["schedulers"]

_OUTSIDE = ("AWS_", "KUBE", "SBATCH_", "SLURM_", "SRUN_", "TF_CONFIG", "TMUX", "XDG_", "SHOAL_AWS_")


@pytest.fixture
def beds():
    """Ends the test's servers, after its jobs."""
    with contextlib.ExitStack() as cleanup:
        yield cleanup


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch, beds):
    user = User(tmp_path)
    for name in list(os.environ):
        if name.startswith(_OUTSIDE) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name, value in {
        "HOME": user.home,
        "SHOAL_STATE_DIR": user.state,
        "SHOAL_TMUX_SOCKET": tmp_path / "tmux",
        "KUBECONFIG": os.devnull,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{reserve_port(beds)}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": ec2_bed.REGION,
        "AWS_MAX_ATTEMPTS": 1,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(user.work)
    yield user
    if user.processes():
        for folder in user.state.glob("jobs/*/"):
            with contextlib.suppress(LaunchError):
                dismiss_supervisor(Record.read(folder)).stop()
    user.end_processes()


@pytest.fixture
def sshd(user, beds, monkeypatch):
    server = Sshd(user.root / "sshd", beds)
    monkeypatch.setenv("SHOAL_SSH_CONFIG", str(server.config))
    return server


@pytest.fixture(scope="module")
def running_kubernetes(tmp_path_factory):
    with kubernetes.cluster(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture
def cluster(user, running_kubernetes, monkeypatch):
    """Kubernetes, for the tests in schedulers/."""
    monkeypatch.setenv("KUBECONFIG", str(running_kubernetes.config))
    return running_kubernetes


@pytest.fixture(scope="session")
def ec2_endpoint(tmp_path_factory):
    with ec2_bed.mock(tmp_path_factory.mktemp("ec2")) as endpoint:
        yield endpoint


@pytest.fixture
def ec2(user, sshd, ec2_endpoint, monkeypatch):
    """A client of an empty mock, whose instances are all the sshd."""
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", ec2_endpoint)
    monkeypatch.setenv("SHOAL_AWS_USER", sshd.user)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(f"{ec2_endpoint}/moto-api/reset", data=b"").close()
    client = boto3.client("ec2", endpoint_url=ec2_endpoint)
    ec2_bed.check_that_addresses_are_loopback(client)
    user.state.mkdir(exist_ok=True)
    sshd.authorized_keys.write_bytes(_public_key())
    return client
