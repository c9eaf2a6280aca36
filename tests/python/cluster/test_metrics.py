"""A task's figures, as a real Prometheus scrapes them."""

import contextlib
import json
import os
import shutil
import time
import urllib.parse
import urllib.request

import shoal.v1 as tf
from shoal._cli import _admin
from support.beds.daemons import daemon, reserve_port, until
from support.waiting import eventually, start

AWKWARD = 'a "name" \\ with\na line} é'
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def report(address):
    return json.loads(_admin.ask([("", address)], 10)[0].answer)


def test_prometheus_scrapes_steps_memory_tables_and_backups(tasks, tmp_path):
    cluster, settings = tasks.free_cluster(ps=2, worker=1), {"SHOAL_METRICS": "0"}
    for task in range(2):
        tasks.serve(cluster, "ps", task, SHOAL_BACKUP="bounded", **settings)
    session = tasks.session("grpc://" + tasks.serve(cluster, "worker", **settings).address)
    with tf.device("/job:ps/task:0"):
        step = tf.train.get_or_create_global_step().assign_add(1)
        table = tf.get_embedding_variable("table", 2)
        grow = tf.scatter_add(table, tf.constant([1, 2, 3], tf.int64), 1.0)
        fill = tf.FIFOQueue(99, tf.int32, shared_name=AWKWARD).enqueue(1)
    session.run(tf.global_variables_initializer())
    for _ in range(9):
        session.run([step, grow, fill])

    ports = [report(address)["metrics_port"] for address in cluster["ps"] + cluster["worker"]]
    job = {"job_name": "shoal", "static_configs": [{"targets": [f"127.0.0.1:{x}" for x in ports]}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    (tmp_path / "config").write_text(json.dumps(config))
    with contextlib.ExitStack() as cleanup:
        address = f"127.0.0.1:{reserve_port(cleanup)}"

        def query(text):
            url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": text})
            with contextlib.suppress(OSError), DIRECT.open(url) as reply:
                return json.load(reply)["data"]["result"]

        def values(text):
            return sorted(float(each["value"][1]) for each in query(text) or ())

        flags = [f"--config.file={tmp_path}/config", f"--storage.tsdb.path={tmp_path}/data"]
        command = [shutil.which("prometheus"), *flags, f"--web.listen-address={address}"]
        cleanup.enter_context(daemon(command, tmp_path / "log", lambda: True))
        until(lambda: values("up") == [1, 1, 1], "three scrapes")
        assert values("shoal_global_step") == [9] and values("shoal_table_rows") == [3]
        assert values("shoal_backup_protected") == [1, 1]
        assert values("shoal_step_seconds_count") == [0, 0, 10]
        assert 0 < values("histogram_quantile(0.5, sum by (le) (shoal_step_seconds_bucket))")[0] < 9
        assert values('shoal_memory_bytes{task="/job:ps/task:0"}')[0] > 0
        (queue,) = query("shoal_queue_elements")
        assert (queue["metric"]["name"], queue["value"][1]) == (AWKWARD, "9")


def test_there_is_no_page_unless_it_is_asked_for_and_a_taken_port_is_named(tasks):
    cluster = tasks.free_cluster(ps=2)
    plain = tasks.serve(cluster, "ps")
    assert report(plain.address)["metrics_port"] is None
    with open(f"/proc/{plain.popen.pid}/maps") as maps:
        assert not [line for line in maps if "prometheus" in line or "curl" in line]
    flags = ["--cluster", json.dumps(cluster), "--job", "ps", "--task", 1]
    second = tasks.command("shoal", "serve", *flags, "--metrics", plain.address.split(":")[1])
    assert second.status() == 1 and "cannot serve metrics on 127.0.0.1:" in second.output


def test_a_steps_time_is_put_down_to_input_or_to_the_ps(tasks):
    cluster = tasks.free_cluster(ps=1, worker=1)
    tasks.serve(cluster, "ps")
    session = tasks.session(tasks.here(cluster, "worker").target)

    def slowly():
        time.sleep(0.5)
        yield 1

    with tf.device("/job:worker"):
        element = tf.data.Dataset.from_generator(slowly, tf.int32).make_one_shot_iterator()
        wait_for_input = element.get_next()
    with tf.device("/job:ps"):
        queue = tf.FIFOQueue(1, tf.int32, shared_name="queue")
        take, put = queue.dequeue(), queue.enqueue(1)
    session.run(wait_for_input)
    first = report(cluster["worker"][0])["steps"]["seconds"]
    assert first["input"] > 0.4 and first["ps"] == 0
    waiting = start(session, take)
    eventually(lambda: report(cluster["ps"][0])["blocked_steps"])
    time.sleep(0.5)
    session.run(put)
    waiting.result(60)
    second = report(cluster["worker"][0])["steps"]["seconds"]
    assert second["input"] == first["input"] and second["ps"] > 0.4


STOCK_WORKER = """
import json, sys, numpy as np, tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
server = tf.train.Server(json.loads(sys.argv[1]), "worker", 0)
fed = tf.placeholder(tf.float32, [1 << 18])
with tf.device("/job:ps/task:0"):
    variable = tf.Variable(fed)
tf.Session(server.target).run(variable.initializer, {fed: np.ones(1 << 18)})
print("has sent")
server.join()
"""


def test_stock_workers_are_counted_and_are_not_unreachable_despite_a_token(tasks, monkeypatch):
    monkeypatch.setenv("SHOAL_TOKEN", "secret")
    cluster = tasks.free_cluster(ps=1, worker=1)
    ps = tasks.serve(cluster, "ps", SHOAL_ALLOW_GRPC="127.0.0.1")
    python = os.environ["SHOAL_ORACLE_PYTHON"]
    tasks.command(python, "-I", "-u", "-c", STOCK_WORKER, json.dumps(cluster)).line_with("has sent")
    eventually(lambda: report(ps.address)["bytes_received"] > 1 << 20)
    status = tasks.command("shoal", "status", "--json", ps.address)
    assert status.status() == 0
    assert [row["health"] for row in json.loads(status.output)] == ["ok", "stock"]
