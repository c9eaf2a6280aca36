"""s3:// paths, against a real server. Settings are read once, so each case is a process."""

import collections
import http.server
import itertools
import json
import os
import pathlib
import random
import re
import secrets
import subprocess
import sys
import threading

import numpy as np
import pytest

import shoal.v1 as tf
from support.beds import s3
from support.beds.daemons import until

CENSUS = pathlib.Path(__file__).parents[3] / "examples" / "census"
PRELUDE = """
import os, sys, numpy as np, pytest, tensorflow as tf
root, gfile = sys.argv[1], tf.io.gfile
def write(path, data):
    with gfile.GFile(path, "wb") as file:
        file.write(data)
def read(path):
    with gfile.GFile(path, "rb") as file:
        return file.read()
"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with s3.server(tmp_path_factory.mktemp("s3")) as made:
        yield made


class Store:
    def __init__(self, client, folder):
        self.client, self.folder, self.prefix = client, folder, secrets.token_hex(4)
        self.root, self.endpoint = f"s3://bucket/{self.prefix}", client.meta.endpoint_url

    def environment(self, **changes):
        own = {name: x for name, x in os.environ.items() if not name.startswith(("AWS_", "S3_"))}
        env = own | s3.variables(self.endpoint) | changes
        return {name: str(value) for name, value in env.items() if value is not None}

    def shoal(self, *words, status=0, **changes):
        done = subprocess.run(
            ["shoal", *map(str, words)], env=self.environment(**changes), cwd=self.folder,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=200,
        )  # fmt: skip
        assert done.returncode == status and s3.SECRET not in done.stdout, done.stdout[-3000:]
        return done.stdout

    def run(self, source, **options):
        return self.shoal("run", "-c", PRELUDE + source, self.root, **options)

    def names(self):
        pages = self.client.get_paginator("list_objects_v2")
        listed = pages.paginate(Bucket="bucket", Prefix=self.prefix + "/").search("Contents[].Key")
        return [key[len(self.prefix) + 1 :] for key in listed if key and not key.endswith("/")]

    def download(self):
        for key in self.names():
            (path := self.folder / "copy" / key).parent.mkdir(parents=True, exist_ok=True)
            self.client.download_file("bucket", f"{self.prefix}/{key}", str(path))
        return self.folder / "copy"


@pytest.fixture
def store(client, tmp_path):
    return Store(client, tmp_path)


GFILE = r"""
odd = "a b+c%41&é=?#.txt"
gfile.makedirs(root + "/empty/inner")
write(f"{root}/dir/{odd}", b"one\r\ntwo\n")
write(root + "/dir/none", b"")
with gfile.GFile(f"{root}//dir/./{odd}", "a") as file:
    file.write("three")
    file.flush()
    assert read(f"{root}/dir/{odd}").endswith(b"three")
with gfile.GFile(f"{root}/dir/{odd}") as file:
    assert list(file) == ["one\n", "two\n", "three"]
    file.seek(5)
    assert file.read(3) == "two"
assert read(root + "/dir/none") == b"" and gfile.stat(f"{root}/dir/{odd}").length == 14
assert sorted(gfile.listdir(root)) == ["dir", "empty"]
assert gfile.listdir(root + "/empty/inner") == []
assert gfile.isdir(root + "/dir") and not gfile.isdir(root + "/dir/none")
assert gfile.exists(root + "/empty") and not gfile.exists(root + "/di")
assert gfile.glob(root + "/*/n*") == [root + "/dir/none"]
gfile.rename(root + "/dir", root + "/moved")
gfile.copy(f"{root}/moved/{odd}", root + "/copy")
gfile.remove(root + "/moved/none")
assert [files for _, _, files in gfile.walk(root) if files] == [["copy"], [odd]]
for failing in (read, gfile.remove, gfile.listdir, gfile.rmtree):
    with pytest.raises(tf.errors.NotFoundError, match="/absent"):
        failing(root + "/absent")
with pytest.raises(tf.errors.InvalidArgumentError, match="'..'"):
    read(root + "/../other")
gfile.rmtree(root)
assert not gfile.exists(root)
"""


def test_gfile_works_as_on_a_disk(store):
    store.run(GFILE)
    assert not store.names()


def test_listings_are_paged(store):
    store.run("""
import concurrent.futures
with concurrent.futures.ThreadPoolExecutor(4) as threads:
    list(threads.map(lambda i: write(f"{root}/{i:04}", b"x"), range(1010)))
assert gfile.glob(root + "/*") == [f"{root}/{i:04}" for i in range(1010)]
""")


RECORDS = """
random = np.random.default_rng(0)
records = [random.bytes(100_000) for _ in range(700)]
with tf.io.TFRecordWriter(root + "/written") as writer:
    for record in records:
        writer.write(record)
gfile.rename(root + "/written", root + "/records")
write(root + "/words.txt", b"red\\ngreen\\n")
batch = tf.data.TFRecordDataset(tf.data.Dataset.list_files(root + "/rec*")).batch(1000)
table = tf.contrib.lookup.index_table_from_file(root + "/words.txt")
wanted = [batch.make_one_shot_iterator().get_next(), table.lookup(tf.constant("green"))]
wanted.append(tf.read_file(root + "/words.txt"))
with tf.train.MonitoredSession() as session:
    found, number, text = session.run(wanted)
assert found.tolist() == records and (number, text) == (1, b"red\\ngreen\\n")
"""


def test_large_files_go_in_parts_and_passing_faults_are_tried_again(store):
    seen, draw = collections.Counter(), random.Random(0)

    def choose(method, path):
        seen[method, path] += 1
        faults = ["refuse", "hang up"] + ["cut short"] * (method == "GET")
        return draw.choice(faults) if seen[method, path] % 3 == 1 else None

    with s3.relay(store.endpoint, choose) as endpoint:
        store.run(RECORDS, AWS_ENDPOINT_URL=endpoint)
    parts = [path for method, path in seen if "partNumber" in path]
    assert [sum(name in path for path in parts) for name in ("written", "records")] == [5, 2]


SAVER = """
weights = tf.get_variable("weights", [1000, 4], initializer=tf.zeros_initializer())
table = tf.get_embedding_variable("table", 1, initializer=tf.zeros_initializer())
add = [tf.scatter_add(x, tf.constant([7], tf.int64), 1.0) for x in (weights, table)]
saver = tf.train.Saver(sharded=True, max_to_keep=1, incremental_save_restore=True)
session = tf.Session()
"""


def test_checkpoints_deltas_and_events(store):
    store.run(f"""{SAVER}
session.run(tf.global_variables_initializer())
writer = tf.summary.FileWriter(root)
for step in range(3):
    session.run(add)
    saver.save(session, root + "/model", step)
    writer.add_summary(tf.Summary(value=[dict(tag="x", simple_value=step)]), step)
session.run(add)
saver.incremental_save(session)
writer.flush()
(events,) = gfile.glob(root + "/events*")
assert [event.step for event in tf.train.summary_iterator(events)][1:] == [0, 1, 2]
assert tf.train.latest_checkpoint(root) == root + "/model-2"
session.run(tf.global_variables_initializer())
saver.restore(session, root + "/model-2")
assert session.run([weights[7, 0], table.sparse_read(7)[0]]) == [4, 4]
""")
    stems = {re.split(r"\.(data|index|meta|out)", key)[0] for key in store.names()}
    assert stems == {"checkpoint", "events", "model-2", "model-2.delta-1"}
    assert "model-2.delta-1" in store.shoal("checkpoint", store.root, "--verify")
    store.shoal("checkpoint", store.root, "--merge", store.root + "/merged")
    copy = store.download()
    assert tf.train.latest_checkpoint(copy) == str(copy / "model-2")
    assert tf.train.load_variable(copy / "merged", "weights")[7, 0] == 4


def test_a_kill_at_any_moment_leaves_the_last_checkpoint_whole(store):
    """The store's state before each change is what a kill then would leave."""
    found, moments, turn = [], itertools.count(), threading.Lock()

    def look(method, _):
        if method not in ("PUT", "DELETE", "POST") or "checkpoint" not in store.names():
            return
        # Shards are written side by side, and each look needs the store's folder to itself.
        with turn:
            store.folder = store.folder.with_name(f"{store.prefix}-{next(moments)}")
            latest = tf.train.latest_checkpoint(store.download())
            weights, rows = (tf.train.load_variable(latest, x) for x in ("weights", "table-values"))
            found.append((weights[7, 0], rows[0, 0]))

    with s3.relay(store.endpoint, look) as endpoint:
        saves = "for step in [1, 1, 2]: session.run(add), saver.save(session, root + '/m', step)"
        program = f"{SAVER}\nsession.run(tf.global_variables_initializer())\n{saves}"
        store.run(program, AWS_ENDPOINT_URL=endpoint, AWS_MAX_ATTEMPTS=1)
    assert found == sorted(found) and set(found) == {(1, 1), (2, 2), (3, 3)}


def test_a_store_that_fails_is_not_taken_for_an_empty_one(store):
    asks = "tf.train.latest_checkpoint(root)"
    with s3.relay(store.endpoint, lambda *_: "refuse") as endpoint:
        said = store.run(asks, status=1, AWS_ENDPOINT_URL=endpoint, AWS_MAX_ATTEMPTS=2)
    assert "UnavailableError" in said and "answered 503" in said
    said = store.run(asks, status=1, AWS_SECRET_ACCESS_KEY="mistaken-secret")
    assert "PermissionDeniedError" in said and "mistaken-secret" not in said
    assert "no AWS credentials were found" in store.run(asks, status=1, AWS_ACCESS_KEY_ID=None)


class Issuer(http.server.BaseHTTPRequestHandler):
    """The services that give a pod, a container or an instance its credentials."""

    def respond(self):
        keys = {"AccessKeyId": s3.KEY_ID, "SecretAccessKey": s3.SECRET}
        keys["Expiration"] = "2999-01-01T00:00:00Z"
        form = self.rfile.read(int(self.headers["Content-Length"] or 0))
        proof = self.headers["Authorization"] or self.headers["X-aws-ec2-metadata-token"]
        answer = "role" if self.path.endswith("credentials/") else json.dumps(keys)
        if self.path.endswith("api/token"):
            answer = proof = "proof"
        if b"WebIdentityToken=proof" in form:
            fields = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
            answer, proof = f"<Credentials>{fields}</Credentials>", "proof"
            answer = f"<R><{STS_RESULT}>{answer}</{STS_RESULT}></R>"
        self.send_response(200 if proof == "proof" else 401)
        self.end_headers()
        self.wfile.write(answer.encode())


STS_RESULT = "AssumeRoleWithWebIdentityResult"


@pytest.mark.parametrize("source", ["profile", "web identity", "container", "instance"])
def test_the_usual_sources_of_credentials(store, source):
    (store.folder / "token").write_text("proof\n")
    lines = ["\ufeff[default]", "aws_access_key_id = other", "[team]", "# Ours."]
    lines += [f"aws_access_key_id={s3.KEY_ID}", f"aws_secret_access_key = {s3.SECRET}"]
    (store.folder / "keys").write_text("\r\n".join(lines))
    with s3.serving(Issuer) as issuer:
        settings = {
            "profile": {"AWS_PROFILE": "team", "AWS_SHARED_CREDENTIALS_FILE": "keys"},
            "web identity": {
                "AWS_WEB_IDENTITY_TOKEN_FILE": "token",
                "AWS_ENDPOINT_URL_STS": issuer,
            },
            "container": {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": issuer,
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "token",
            },
            "instance": {
                "AWS_EC2_METADATA_SERVICE_ENDPOINT": issuer,
                "AWS_EC2_METADATA_DISABLED": "false",
            },
        }
        unset = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
        store.run("write(root + '/x', b'x')", **unset, **settings[source])
    assert store.names() == ["x"]


def test_a_file_root_covers_buckets(store):
    program = """
for path in [root + "/in/x", root + "/inner", "local"]:
    write(path, b"x")
    try:
        print(tf.Session().run(tf.read_file(path)).decode(), end="")
    except tf.errors.PermissionDeniedError:
        print("-", end="")
"""
    assert store.run(program, SHOAL_FILE_ROOT=store.root + "/in") == "x--"
    assert store.run(program, SHOAL_FILE_ROOT=store.folder) == "--x"


def score(tf, folder, example):
    with tf.Session() as session:
        predict = tf.saved_model.loader.load(session, ["serve"], folder).signature_def["predict"]
        feeds = {predict.inputs["examples"].name: [example]}
        return float(session.run(predict.outputs["logistic"].name, feeds)[0, 0])


def test_the_demo_job_lives_in_the_store_and_survives_a_killed_ps(store, stock):
    example = store.run(f"""
import pathlib
sys.path.insert(0, {str(CENSUS)!r})
import demo
people = demo.write_csv_files(pathlib.Path("data"))
for name in os.listdir("data"):
    gfile.copy(f"data/{{name}}", f"{{root}}/data/{{name}}")
print(demo.as_example(people[0]).hex())
""")
    job = ["--chief", "--workers", "1", "--ps", "2", "--evaluator", "--max-restarts", "1"]
    flags = ["--data", f"{store.root}/data", "--model-dir", f"{store.root}/model", "--steps=2500"]
    command = [sys.executable, "-m", "shoal", "launch", *job, CENSUS / "train.py", *flags]
    env, log = store.environment(SHOAL_STATE_DIR=store.folder / "state"), store.folder / "log"
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output) as launcher:
        try:
            until(lambda: "model/checkpoint" in store.names() or launcher.poll() is not None)
            os.kill(int((store.folder / "state/jobs/train/tasks/ps-1/0/pid").read_text()), 9)
            assert launcher.wait(200) == 0, log.read_text()[-3000:]
        finally:
            launcher.terminate()
    said = log.read_text()
    assert "task:1 came back empty" in said and s3.SECRET not in said
    assert float(re.findall(r" auc = ([\d.]+)", said)[-1]) > 0.88
    (export,) = (store.download() / "model/export/census").iterdir()
    example = bytes.fromhex(example)
    ours = score(tf, str(export), example)
    np.testing.assert_allclose(stock.run(score, str(export), example), ours, rtol=1e-4)
