"""What the graphs of a peer on another host may do with a task's files."""

import json
import os

import pytest

TOKEN = "correct horse"

# Runs file ops on one device, and prints what came of each.
TRY_FILES = """
target, device, home = args
raw = tf.raw_ops

def save(prefix):
    return raw.SaveV2(prefix=prefix, tensor_names=["x"], shape_and_slices=[""], tensors=[1])

def restore(prefix):
    return raw.RestoreV2(prefix=prefix, tensor_names=["x"], shape_and_slices=[""], dtypes=["int32"])

def merge(source, destination):
    return raw.MergeV2Checkpoints(checkpoint_prefixes=[source], destination_prefix=destination)

def first_line(path):
    names = tf.FIFOQueue(1, tf.string)
    with tf.control_dependencies([names.enqueue(path)]):
        return tf.TextLineReader().read(names)

with tf.device(device):
    attempts = {
        "read data": raw.ReadFile(filename=home + "/data.csv"),
        "save": save(home + "/run/model"),
        "save again": save(home + "/run/model"),
        "restore": restore(home + "/run/model"),
        "save in an empty folder": save(home + "/empty/model"),
        "merge": merge(home + "/empty/model", home + "/run/merged"),
        "read a dot-folder": raw.ReadFile(filename=home + "/.keys/id"),
        "read a dot-file": raw.ReadFile(filename=home + "/.netrc"),
        "read a dot-file with a reader": first_line(home + "/.netrc"),
        "read a dot-file as a vocabulary": raw.GenerateVocabRemapping(
            new_vocab_file=home + "/.netrc", old_vocab_file=home + "/data.csv",
            new_vocab_offset=0, num_new_vocab=1),
        "read by a link": raw.ReadFile(filename=home + "/shortcut/id"),
        "read by a detour": raw.ReadFile(filename=home + "/run/../.keys/id"),
        "read a dot-folder that is a link": raw.ReadFile(filename=home + "/.linked/model.index"),
        "read the environment": raw.ReadFile(filename="/proc/self/environ"),
        "read a device": raw.ReadFile(filename="/dev/null"),
        "append": raw.PrintV2(input="text", output_stream=f"file://{home}/profile"),
        "save in a dot-folder": save(home + "/.keys/model"),
        "restore from a dot-folder": restore(home + "/.keys/model"),
        "merge out of a dot-folder": merge(home + "/.keys/model", home + "/run/taken"),
        "replace another program's index": save(home + "/search"),
    }
    listing = raw.MatchingFiles(pattern=[home + "/*/id", home + "/.n*"])
session = tf.Session(target)
refused = []
for name, attempt in attempts.items():
    try:
        session.run(attempt)
    except (tf.errors.PermissionDeniedError, tf.errors.NotFoundError):
        refused.append(name)
print("result", json.dumps([list(attempts), refused, len(session.run(listing))]))
"""
ALLOWED = ["read data", "save", "save again", "restore", "save in an empty folder", "merge"]
PRIVATE = {".keys/id": "key", ".netrc": "password", "profile": "ls\n", "search.index": "of words"}


@pytest.fixture
def home(tmp_path):
    (tmp_path / ".keys").mkdir()
    (tmp_path / "empty").mkdir()
    for name, text in {**PRIVATE, "data.csv": "1,2"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "shortcut").symlink_to(".keys")
    (tmp_path / ".linked").symlink_to("run")
    return tmp_path


def result_of(process):
    return json.loads(process.line_with("result [").removeprefix("result"))


def assert_restricted(process, home):
    tried, refused, num_listed = result_of(process)
    assert [name for name in tried if name not in refused] == ALLOWED
    assert num_listed == 0
    assert {name: (home / name).read_text() for name in PRIVATE} == PRIVATE
    assert os.listdir(home / ".keys") == ["id"]
    assert (home / "empty").is_dir()


@pytest.fixture
def hosts(network):
    return network.add_host(), network.add_host()


@pytest.fixture
def cluster(hosts):
    home, away = hosts
    return {"ps": [f"{home.ip}:2222"], "worker": [f"{home.ip}:2223", f"{away.ip}:2223"]}


@pytest.mark.parametrize(
    "master", ["the task itself", "a task on the task's host", "a task on the peer's host"]
)
def test_a_peer_on_another_host_is_restricted(tasks, hosts, cluster, home, master):
    server = tasks.serve(cluster, "ps", host=hosts[0])
    if master != "the task itself":
        task = int("peer" in master)
        server = tasks.serve(cluster, "worker", task, host=hosts[task])
    arguments = (f"grpc://{server.address}", "/job:ps", str(home))
    assert_restricted(tasks.program(TRY_FILES, *arguments, host=hosts[1]), home)


def stock_program(tasks, python, source, *arguments, **where):
    prelude = "import json, sys, tensorflow.compat.v1 as tf\ntf.disable_v2_behavior()\n"
    source = f"{prelude}args = json.loads(sys.argv[1])\n{source}"
    return tasks.command(python, "-c", source, json.dumps(arguments), PYTHONPATH="", **where)


@pytest.mark.parametrize("master", ["shoal", "stock"])
def test_a_stock_peer_is_restricted(tasks, hosts, cluster, home, oracle_python, master):
    tasks.serve(cluster, "ps", host=hosts[0])
    tasks.serve(cluster, "worker", host=hosts[0])
    source = f"server = tf.train.Server({cluster}, 'worker', 1)\n" + TRY_FILES
    target = "grpc://" + cluster["worker"][master == "stock"]
    peer = stock_program(tasks, oracle_python, source, target, "/job:ps", str(home), host=hosts[1])
    assert_restricted(peer, home)


def test_a_stock_peer_that_is_served_despite_a_token_is_restricted(
    tasks, hosts, cluster, home, oracle_python
):
    env = {"SHOAL_TOKEN": TOKEN, "SHOAL_ALLOW_GRPC": hosts[1].ip}
    ps = tasks.serve(cluster, "ps", host=hosts[0], **env)
    arguments = (f"grpc://{ps.address}", "/job:ps", str(home))
    assert_restricted(
        stock_program(tasks, oracle_python, TRY_FILES, *arguments, host=hosts[1]), home
    )


@pytest.mark.parametrize("who", ["the owner", "a holder of the token"])
def test_the_owner_and_holders_of_the_token_are_not(tasks, hosts, cluster, home, who):
    env = {"SHOAL_TOKEN": TOKEN} if "token" in who else {}
    tasks.serve(cluster, "ps", host=hosts[0], **env)
    master = tasks.serve(cluster, "worker", host=hosts[0], **env)
    arguments = (f"grpc://{master.address}", "/job:ps", str(home))
    _, refused, num_listed = result_of(
        tasks.program(TRY_FILES, *arguments, host=hosts[bool(env)], **env)
    )
    assert (refused, num_listed) == ([], 3)


def test_a_file_root_replaces_the_restriction(tasks, hosts, cluster, home):
    ps = tasks.serve(cluster, "ps", host=hosts[0], SHOAL_FILE_ROOT=str(home))
    peer = tasks.program(TRY_FILES, f"grpc://{ps.address}", "/job:ps", str(home), host=hosts[1])
    assert result_of(peer)[1] == ["read the environment", "read a device"]


TRAIN = """
cluster, folder = args
server = tf.train.Server(cluster, "worker", 1)
with tf.device("/job:ps"):
    weights = tf.Variable([1.0, 2.0])
own = tf.Variable(3.0)
session = tf.Session(server.target, config=tf.ConfigProto(device_filters=["/job:ps"]))
session.run(tf.global_variables_initializer())
for saver in tf.train.Saver(max_to_keep=1), tf.train.Saver(sharded=True, max_to_keep=1):
    for step in (1, 2, 2):
        saved = saver.save(session, folder + "/model", step)
    session.run(weights.assign([0, 0]))
    saver.restore(session, saved)
    print("restored", session.run(weights))
"""


def test_savers_work_from_another_host(tasks, hosts, cluster, tmp_path):
    tasks.serve(cluster, "ps", host=hosts[0])
    chief = tasks.program(TRAIN, cluster, str(tmp_path), host=hosts[1])
    assert chief.status() == 0, chief.output
    assert chief.output.count("restored [1. 2.]") == 2
    assert not [path for path in tmp_path.iterdir() if path.is_dir() or "model-1" in path.name]


BRING_A_CLUSTER = """
master, *others = args
for other in others:
    cluster = tf.train.ClusterSpec({"ring": [master, other]}).as_cluster_def()
    with tf.Graph().as_default(), tf.device("/job:ring/task:1"):
        try:
            session = tf.Session("grpc://" + master, config=tf.ConfigProto(cluster_def=cluster))
            print("outcome", session.run(tf.Variable(7).assign(7)))
        except tf.errors.OpError as error:
            print("outcome", type(error).__name__, " ".join(error.message.split()))
"""


def test_a_master_is_no_way_into_a_task_that_would_refuse_its_client(tasks, hosts, oracle_python):
    home, away = hosts
    servers = [
        tasks.serve({"alone": [address]}, "alone", host=home, SHOAL_ALLOW_HOSTS=allowed)
        for address, allowed in [(f"{home.ip}:0", away.ip)] * 2 + [("localhost:0", "")]
    ]
    addresses = [server.address for server in servers]
    client = stock_program(tasks, oracle_python, BRING_A_CLUSTER, *addresses, host=away)
    assert client.line_with("outcome") == "outcome 7"
    refusal = client.line_with("outcome")
    assert "PermissionDeniedError" in refusal
    assert f"SHOAL_ALLOW_HOSTS={away.ip}" in refusal
