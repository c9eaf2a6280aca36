"""The state in fixtures/ was written by a release. Every later one must open it; never edit it."""

import json
import shutil
from pathlib import Path

import pytest

from shoal import launch
from support.beds.ec2 import instances


@pytest.fixture(autouse=True)
def state(user):
    shutil.copytree(Path(__file__).parent / "fixtures" / "1", user.state, dirs_exist_ok=True)


def edit(user, name, **changes):
    path = user.state / "jobs" / name / "job.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def test_jobs_and_logs(user):
    jobs = user.jobs()
    assert {name: (job["backend"], job["state"], job["status"]) for name, job in jobs.items()} == {
        "my job": ("local", "failed", 3),
        "cloud": ("aws", "succeeded", 0),
        "library": ("local", "idle", None),
    }
    assert jobs["my job"]["tasks"] == ["ps-0", "worker-0"]
    assert "us-east-1 and costing money" in jobs["cloud"]["costs"]
    assert user.shoal("logs", "my job").out == "[ps-0]     ps\n[worker-0] worker\n"
    assert user.shoal("logs", "library", "0").out == "one\ntwo\n"
    assert Path(launch.open_job("library").tasks[0].last_stderr).read_text() == "two\n"


def test_down_finds_the_instances_by_their_tags(user, ec2):
    owner = json.loads((user.state / "jobs/cloud/job.json").read_text())["resources"]["owner"]
    tags = [{"Key": "shoal:job", "Value": "cloud"}, {"Key": "shoal:owner", "Value": owner}]
    tagging = [{"ResourceType": "instance", "Tags": tags}]
    ec2.run_instances(ImageId="ami-00000000", MinCount=1, MaxCount=1, TagSpecifications=tagging)
    for name in user.jobs():
        user.shoal("down", name)
    assert not instances(ec2) and not user.jobs()


def test_added_keys_are_passed_over(user):
    edit(user, "library", novelty=1, settings={"novelty": 1}, tasks=[{"name": "0", "novelty": 1}])
    assert user.jobs()["library"]["tasks"] == ["0"]


def test_a_later_version_or_a_damaged_record_is_named_and_left_alone(user):
    edit(user, "cloud", version=2)
    (user.state / "jobs/library/job.json").write_text('{"version": 1, "na')
    listing = user.shoal("jobs", status=1)
    assert "my job" in listing.out and len(listing.err.splitlines()) == 2
    for command in (["down", "cloud"], ["launch", "--name", "cloud", "--replace", "true"]):
        assert "version 2, which needs a later release" in user.refusal(*command)
    assert "library/job.json is damaged" in user.refusal("logs", "library")
    assert (user.state / "jobs/cloud/job.json").exists()


def test_down_in_another_aws_account_does_not_forget_the_instances(user, ec2):
    resources = json.loads((user.state / "jobs/cloud/job.json").read_text())["resources"]
    edit(user, "cloud", resources={**resources, "account": "111122223333"})
    assert "in the AWS account 111122223333" in user.refusal("down", "cloud")
    assert user.jobs()["cloud"]["costs"]
