"""EC2, against the mock."""

import base64
import json
import os

import boto3
import pytest

import shoal.v1 as tf
from shoal import launch
from shoal.launch._backends.ec2 import Fleet, Instance
from support.beds.ec2 import failing_at_first, instances, refusing_endpoint
from support.launching import check_the_status_of_a_job_by_its_name, check_what_tasks_are_given


def ids(client, *states):
    return {instance["InstanceId"] for instance in instances(client, *states)}


def groups(client):
    found = client.describe_security_groups()["SecurityGroups"]
    return [group for group in found if group["GroupName"] != "default"]


def assert_nothing_is_left(client):
    assert not ids(client, "pending", "running", "stopped")
    assert not groups(client) and not client.describe_key_pairs()["KeyPairs"]


def test_what_tasks_are_given(user, ec2):
    check_what_tasks_are_given(user, ["--on", "aws"])


def test_the_status_of_a_job_by_its_name(user, ec2):
    check_the_status_of_a_job_by_its_name(user, ["--on", "aws"])


def test_instances_are_made_reported_reused_and_removed(user, ec2):
    tags = [{"Key": key, "Value": "train"} for key in ("Name", "shoal:job")]
    ec2.run_instances(
        ImageId="ami-00000000",
        MinCount=1,
        MaxCount=1,
        TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
    )
    colleagues = ids(ec2)
    job = ["launch", "--on", "aws", "--name", "train", "--ssh-from", "127.0.0.0/8"]

    warning = user.shoal(*job, "true").err.splitlines()[-1]
    (first,) = [item for item in instances(ec2) if item["InstanceId"] not in colleagues]
    for text in (warning, user.shoal("jobs").out):
        assert (
            "costing money" in text and first["InstanceId"] in text and "shoal down train" in text
        )
    (image,) = ec2.describe_images(ImageIds=[first["ImageId"]])["Images"]
    assert image["Name"].startswith("debian-12-") and image["Name"].endswith("-20250101")
    setup = ec2.describe_instance_attribute(InstanceId=first["InstanceId"], Attribute="userData")
    assert b"python3-pip" in base64.b64decode(setup["UserData"]["Value"])
    assert "costing money" in user.refusal("launch", "--name", "train", "true")

    ec2.stop_instances(InstanceIds=[first["InstanceId"]])
    user.shoal(*job, "--workers", 2, "true")
    assert len(ids(ec2) - colleagues) == 2 and first["InstanceId"] in ids(ec2)
    (group,) = groups(ec2)
    rules = {
        (rule["IpProtocol"], rule.get("FromPort"), source.get("CidrIp") or source["GroupId"])
        for rule in group["IpPermissions"]
        for source in rule["IpRanges"] + rule["UserIdGroupPairs"] + rule["Ipv6Ranges"]
    }
    assert rules == {("tcp", 22, "127.0.0.0/8"), ("-1", None, group["GroupId"])}

    user.shoal("down", "train")
    assert ids(ec2) == colleagues
    assert not groups(ec2) and not ec2.describe_key_pairs()["KeyPairs"] and not user.jobs()


def test_every_page_of_a_reply_is_read(ec2, monkeypatch):
    monkeypatch.setattr("shoal.launch._backends.ec2._PAGE_SIZE", 5)
    job = launch.create_job("many", 1, launch.Aws())
    tagging = [{"ResourceType": "instance", "Tags": instances(ec2)[0]["Tags"]}]
    for _ in range(6):
        ec2.run_instances(ImageId="ami-00000000", MinCount=1, MaxCount=1, TagSpecifications=tagging)
    job.stop()
    assert_nothing_is_left(ec2)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"image": "ami-99999999"}, "AWS: .*InvalidAMIID"),
        ({"instance_type": "c5.tiny"}, "AWS: .*InvalidInstanceType"),
        ({"user": "nobody-at-all", "timeout": 0.5}, "after 0.5 s, cannot reach i-"),
        ({"python": "python0", "image": "ami-00000000"}, "python0: command not found"),
    ],
)
def test_a_failed_start_leaves_nothing(user, ec2, settings, cause):
    with pytest.raises(launch.LaunchError, match=cause):
        launch.create_job("doomed", 2, launch.Aws(**settings))
    assert_nothing_is_left(ec2)
    assert not list(user.state.glob("jobs/*/"))


def test_a_failed_start_spares_the_instances_that_it_reused(ec2):
    launch.create_job("kept", 1, launch.Aws())
    before = ids(ec2)
    with pytest.raises(launch.LaunchError, match=r"python0.*costing money"):
        launch.create_job("kept", 2, launch.Aws(python="python0", image="ami-00000000"))
    with pytest.raises(launch.LaunchError, match=r"not a m5\.large"):
        launch.create_job("kept", 1, launch.Aws(instance_type="m5.large"))
    assert ids(ec2) == before and len(groups(ec2)) == 1


def test_waiting_for_an_instance_has_a_deadline(ec2, monkeypatch):
    listed = Fleet.instances

    def never_running(fleet, *states):
        found = listed(fleet, *states)
        return [Instance(**{**vars(instance), "state": "pending"}) for instance in found]

    monkeypatch.setattr(Fleet, "instances", never_running)
    with pytest.raises(launch.LaunchError, match=r"not all of i-\w+ are running after 0.2 s"):
        launch.create_job("slow", 1, launch.Aws(timeout=0.2))
    assert_nothing_is_left(ec2)


@pytest.mark.parametrize(
    ("unset", "cause"),
    [
        (("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "Unable to locate credentials"),
        (("AWS_DEFAULT_REGION",), "You must specify a region"),
        ((), "Could not connect to the endpoint"),
    ],
)
def test_an_account_that_cannot_be_used_gets_one_line(user, sshd, unset, cause):
    env = {name: value for name, value in os.environ.items() if name not in unset}
    assert cause in user.refusal("launch", "--on", "aws", "true", env=env)
    assert not user.jobs()


def test_keys_that_are_refused_get_one_line(user, sshd, beds, monkeypatch):
    endpoint = beds.enter_context(refusing_endpoint())
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    assert "InvalidClientTokenId" in user.refusal("launch", "--on", "aws", "true")
    assert not user.jobs()


SAVER = """
import pathlib, sys, tensorflow as tf
tf.Variable(7, name="weight")
with tf.train.MonitoredSession() as session:
    saver = tf.get_collection(tf.GraphKeys.SAVERS)[0]
    for path in ["run", sys.argv[1]]:
        pathlib.Path(path).mkdir(exist_ok=True)
        session.run_step_fn(lambda step_context: saver.save(step_context.session, path + "/model"))
pathlib.Path("notes").write_text("changed")
"""


def test_down_brings_the_results_home_or_keeps_the_instances(user, ec2, sshd):
    for name in ("notes", "data"):
        user.write(name, "as it was")
    far = sshd.home / "far away"
    for program in ([user.write("train.py", SAVER), far], ["true"]):
        user.shoal("launch", "--on", "aws", "--name", "train", "--exclude", "notes", *program)
    (instance,) = ids(ec2)
    sshd.stop()
    assert "--discard" in user.refusal("down", "--force", "train")
    assert ids(ec2) == {instance} and user.jobs()
    sshd.start()
    home = user.work / "shoal-results/train" / instance
    assert str(home) in user.shoal("down", "train").err
    assert sorted(path.name for path in home.iterdir()) == ["elsewhere", "notes", "run"]
    for folder in (home / "run", home / f"elsewhere{far}"):
        assert tf.train.load_variable(folder / "model", "weight") == 7
    assert (user.work / "notes").read_text() == "as it was"
    assert_nothing_is_left(ec2)


def test_down_discards_the_results_if_it_is_told_to(user, ec2):
    user.shoal("launch", "--on", "aws", "touch", "result")
    ec2.stop_instances(InstanceIds=list(ids(ec2)))
    assert "is stopped" in user.refusal("down", "touch")
    user.shoal("down", "touch", "--discard")
    assert_nothing_is_left(ec2)


def test_keys_in_the_environment_work_with_a_profile_that_has_only_a_region(user, ec2, monkeypatch):
    (user.home / "config").write_text("[profile place]\nregion = us-east-1\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(user.home / "config"))
    monkeypatch.setenv("AWS_PROFILE", "place")
    user.shoal("launch", "--on", "aws", "true")
    user.shoal("down", "true")
    assert_nothing_is_left(ec2)


def test_throttling_and_an_unknown_new_instance_are_waited_out(user, ec2, beds, monkeypatch):
    errors = {
        "RunInstances": "RequestLimitExceeded",
        "TerminateInstances": "InvalidInstanceID.NotFound",
    }
    endpoint = beds.enter_context(failing_at_first(os.environ["AWS_ENDPOINT_URL"], errors))
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    assert "which answers RequestLimitExceeded" in user.shoal("launch", "--on", "aws", "true").err
    assert "which answers InvalidInstanceID.NotFound" in user.shoal("down", "true").err
    assert_nothing_is_left(ec2)


@pytest.mark.parametrize("flag", ["--python=python3.12", "--wheel=shoal-1-cp313-cp313-any.whl"])
def test_a_python_that_the_image_lacks_costs_nothing(user, ec2, flag):
    user.write("shoal-1-cp313-cp313-any.whl", "")
    before = ids(ec2, "terminated")
    assert "Debian 12 has" in user.refusal("launch", "--on", "aws", flag, "true")
    assert ids(ec2, "running", "terminated") == before


def test_disks_a_profile_and_another_type_for_the_ps(user, ec2):
    boto3.client("iam").create_instance_profile(InstanceProfileName="trainer")
    flags = ["--ps-instance-type", "r5.large", "--disk-size", 77, "--instance-profile", "trainer"]
    for _ in range(2):
        user.shoal("launch", "--on", "aws", "--chief", "--ps", 1, "--workers", 1, *flags, "true")
    found = {each["InstanceId"]: each for each in instances(ec2)}
    hosts = json.loads((user.state / "jobs/true/job.json").read_text())["hosts"]
    is_large = [found[host["instance"]]["InstanceType"] == "r5.large" for host in hosts]
    assert is_large == [False, True, False] and len(found) == 3
    pairs = ec2.describe_iam_instance_profile_associations()["IamInstanceProfileAssociations"]
    assert all(x["IamInstanceProfile"]["Arn"].endswith("/trainer") for x in pairs)
    # Of each request's instances, moto gives the profile to the first alone.
    requests = ec2.describe_instances(InstanceIds=list(found))["Reservations"]
    assert len(requests) == 2
    assert {x["InstanceId"] for x in pairs} == {x["Instances"][0]["InstanceId"] for x in requests}
    assert [disk["Size"] for disk in ec2.describe_volumes()["Volumes"]].count(77) == 3
