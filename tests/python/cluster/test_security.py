"""Tokens, gRPC under a token, where a task listens, the file root and the limits."""

import hashlib
import hmac
import json
import os
import socket

import pytest

import shoal.v1 as tf

TOKEN = "correct horse"
CHALLENGE = b"\x89SHOAL?\n"
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


def serve(tasks, *flags, host="127.0.0.1", **env):
    cluster = json.dumps({"ps": [f"{host}:0"]})
    ps = tasks.command("shoal-server", "--cluster", cluster, "--job", "ps", *flags, **env)
    ps.address = ps.served_address()
    return ps


def connect(ps):
    return socket.create_connection(("127.0.0.1", ps.address.rpartition(":")[2]), timeout=60)


def receive(connection, size):
    try:
        return connection.recv(size, socket.MSG_WAITALL)
    except ConnectionResetError:
        return b""


def proof(role, challenges):
    return hmac.new(TOKEN.encode(), role + challenges, hashlib.sha256).digest()


def test_tasks_and_clients_with_the_token_work_together(tasks, link, monkeypatch, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf" + TOKEN.encode() + b"\r\n")
    ps = serve(tasks, "--token-file", tmp_path / "token")
    monkeypatch.setenv("SHOAL_TOKEN", TOKEN)
    worker = tasks.serve({"ps": [ps.address], "worker": ["localhost:0"]}, "worker")
    with tf.device("/job:ps"):
        doubled = tf.constant(21) * 2
    session = tasks.session(f"grpc://{worker.address}")
    assert session.run(doubled) == 42
    assert link in {device.link for device in session.list_devices()}


@pytest.mark.parametrize(
    ("servers", "clients", "words"),
    [
        (TOKEN, "guess", "its token is not this process's"),
        (TOKEN, None, "it has a token, and this process has none"),
        (None, TOKEN, "this process has a token, and the other end has none"),
    ],
)
def test_tokens_that_differ_fail_at_once(tasks, link, monkeypatch, servers, clients, words):
    ps = serve(tasks, **({"SHOAL_TOKEN": servers} if servers else {}))
    if clients:
        monkeypatch.setenv("SHOAL_TOKEN", clients)
    with pytest.raises(tf.errors.UnauthenticatedError, match=words) as caught:
        tasks.session(f"grpc://{ps.address}").run(tf.constant(1))
    assert TOKEN not in caught.value.message + ps.line_with("closed a connection")


def test_a_proof_cannot_be_replayed_and_a_stranger_gets_none(tasks):
    ps, ours = serve(tasks, SHOAL_TOKEN=TOKEN), CHALLENGE + bytes(32)
    with connect(ps) as first:
        first.sendall(ours)
        both = ours + receive(first, 40)
        first.sendall(proof(b"caller", both))
        assert receive(first, 32) == proof(b"listener", both)
    with connect(ps) as second:
        second.sendall(ours)
        assert ours + receive(second, 40) != both
        second.sendall(proof(b"caller", both))
        assert receive(second, 64) == bytes(32)


def test_a_listener_cannot_pass_by_echoing_the_callers_proof(tasks):
    with socket.create_server(("127.0.0.1", 0)) as impostor:
        impostor.settimeout(60)
        source = "tf.Session('grpc://127.0.0.1:%d' % args[0]).run(tf.constant(1))"
        client = tasks.program(source, impostor.getsockname()[1], SHOAL_TOKEN=TOKEN)
        with impostor.accept()[0] as connection:
            assert receive(connection, 40).startswith(CHALLENGE)
            connection.sendall(CHALLENGE + bytes(32))
            connection.sendall(receive(connection, 32))
            assert receive(connection, 1) == b""
    assert "its token is not" in client.line_with("UnauthenticatedError")


def test_a_caller_with_a_token_does_not_fall_back_to_grpc(tasks):
    with socket.create_server(("127.0.0.1", 0)) as stock_like:
        stock_like.settimeout(60)
        source = "tf.Session('grpc://127.0.0.1:%d' % args[0]).run(tf.constant(1))"
        client = tasks.program(source, stock_like.getsockname()[1], SHOAL_TOKEN=TOKEN)
        with stock_like.accept()[0] as connection:
            connection.sendall(HTTP2_PREFACE[-9:])
            assert "stock TensorFlow" in client.line_with("UnauthenticatedError")
        assert client.status() == 1
        stock_like.setblocking(False)
        with pytest.raises(BlockingIOError):
            stock_like.accept()


@pytest.mark.parametrize(
    ("allowed", "is_served"),
    [
        ("", False),
        ("127.0.0.2, 127.0.0.128/25, ::1", False),
        ("127.0.0.2,127.0.0.1", True),
        ("127.0.0.0/31", True),
        ("localhost", True),
    ],
)
def test_under_a_token_grpc_is_served_only_to_listed_hosts(tasks, allowed, is_served):
    ps = serve(tasks, "--allow-grpc", allowed, SHOAL_TOKEN=TOKEN)
    with connect(ps) as connection:
        connection.sendall(HTTP2_PREFACE)
        settings_frame = receive(connection, 9)
    assert settings_frame[3:4] == (b"\4" if is_served else b"")
    assert is_served or "--allow-grpc" in ps.line_with("closed a connection")


@pytest.mark.parametrize(
    ("flags", "env", "words"),
    [
        (["--token-file", "/no/such/file"], {}, "cannot read the token file '/no/such/file'"),
        (["--token-file", os.devnull], {}, "holds no token"),
        (["--token-file", os.devnull], {"SHOAL_TOKEN": TOKEN}, "not both"),
        ([], {"SHOAL_TOKEN": " "}, "SHOAL_TOKEN is empty"),
        (["--allow-grpc", "127.0.0.0/33"], {}, "'127.0.0.0/33' is not"),
        (["--allow-hosts", "w0,w 1"], {}, "--allow-hosts: 'w 1' is not"),
        (["--bind", "localhost:1"], {}, "without a port"),
        (["--file-root", os.devnull], {}, "no directory"),
        ([], {"SHOAL_MAX_CONNECTIONS": "0"}, "positive number"),
    ],
)
def test_a_bad_setting_stops_the_server_from_starting(tasks, flags, env, words):
    cluster = '{"ps": ["localhost:0"]}'
    ps = tasks.command("shoal-server", "--cluster", cluster, "--job", "ps", *flags, **env)
    assert ps.status() == 2
    assert words in ps.output


def test_a_flag_overrides_its_variable(tasks, tmp_path):
    flags = ("--bind", "127.0.0.1", "--file-root", tmp_path, "--memory-limit", "1G")
    bad = {"SHOAL_BIND": "nowhere", "SHOAL_FILE_ROOT": os.devnull, "SHOAL_MEMORY_LIMIT": "lots"}
    tasks.session(f"grpc://{serve(tasks, *flags, **bad).address}").run(save(f"{tmp_path}/model"))
    assert (tmp_path / "model.index").exists()


def test_the_cluster_file_may_lie_outside_the_root(tasks, tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "cluster.json").write_text('{"ps": ["localhost:0"]}')
    flags = ("--cluster", tmp_path / "cluster.json", "--job", "ps")
    assert tasks.command("shoal-server", *flags, SHOAL_FILE_ROOT=tmp_path / "root").served_address()


REACH = """
import socket
servers = [tf.train.Server({"ps": [args[0] + ":0"]}) for _ in range(2)]
port = int(servers[0].target.rpartition(":")[2])
print("reached", [socket.socket().connect_ex((ip, port)) == 0 for ip in ("127.0.0.1", args[1])])
"""


@pytest.mark.parametrize(
    ("address", "env", "reached"),
    [
        ("localhost", {}, [True, False]),
        ("{ip}", {}, [True, True]),
        ("{ip}", {"SHOAL_TOKEN": TOKEN}, [True, True]),
        ("{ip}", {"SHOAL_BIND": "127.0.0.1"}, [True, False]),
        ("localhost", {"SHOAL_BIND": "{ip}"}, [False, True]),
    ],
)
def test_where_a_task_listens(tasks, network, address, env, reached):
    host = network.add_host()
    env = {name: value.format(ip=host.ip) for name, value in env.items()}
    program = tasks.program(REACH, address.format(ip=host.ip), host.ip, host=host, **env)
    assert program.status() == 0, program.output
    assert f"reached {reached}" in program.output


def test_connections_beyond_the_limit_are_closed_and_the_task_goes_on(tasks, link):
    ps = serve(tasks, SHOAL_MAX_CONNECTIONS="24")
    session = tasks.session(f"grpc://{ps.address}")
    assert session.run(tf.constant(1)) == 1
    crowd = [connect(ps) for _ in range(24)]
    assert receive(crowd[-1], 1) == b""
    assert "SHOAL_MAX_CONNECTIONS" in ps.line_with("closed a connection")
    assert session.run(tf.constant(2)) == 2
    for connection in crowd:
        connection.close()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_memory_is_not_shared_with_another_user(tasks):
    source = """
import os
def links():
    worker = tf.train.Server({"ps": args, "worker": ["localhost:0"]}, "worker")
    return sorted({device.link for device in tf.Session(worker.target).list_devices()})
print("before", links())
os.setuid(65534)
print("after", links())
"""
    client = tasks.program(source, serve(tasks, SHOAL_TOKEN=TOKEN).address, SHOAL_TOKEN=TOKEN)
    assert "shared-memory" in client.line_with("before")
    after = client.line_with("after")
    assert "tcp" in after
    assert "shared-memory" not in after


def test_a_rank_beyond_the_limit_is_refused():
    sizes = tf.placeholder(tf.int32, [None])
    rank = tf.rank(tf.fill(sizes, 0.0))
    with tf.Session() as session:
        assert session.run(rank, {sizes: [1] * 254}) == 254
        with pytest.raises(tf.errors.InvalidArgumentError, match="254"):
            session.run(rank, {sizes: [1] * 255})


def test_a_cluster_file_may_not_nest_without_end(tasks, tmp_path):
    path = tmp_path / "cluster.json"
    path.write_text('{"ps": ' + "[" * 100_000 + "]" * 100_000 + "}")
    ps = tasks.command("shoal-server", "--cluster", path, "--job", "ps")
    assert ps.status() == 2
    assert "nested too deeply" in ps.output


def test_loops_may_not_nest_without_end():
    value = tf.constant(1)
    for depth in range(257):
        value = tf.raw_ops.Enter(data=value, frame_name=f"loop{depth}")
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match="256 deep"):
        session.run(value)


@pytest.fixture
def confined(tasks, tmp_path):
    """A session on a task whose root holds links that lead out, beside a folder with a secret."""
    root, outside = tmp_path / "root", tmp_path / "rootless"
    root.mkdir()
    outside.mkdir()
    (outside / "secret").write_text("hidden")
    (outside / "way_in").symlink_to(root)
    (root / "way_out").symlink_to(outside)
    (root / "shortcut").symlink_to(outside / "secret")
    (root / "dangling").symlink_to(outside / "new")
    yield tasks.session(f"grpc://{serve(tasks, '--file-root', root).address}"), root
    assert sorted(os.listdir(outside)) == ["secret", "way_in"]
    assert (outside / "secret").read_text() == "hidden"


def save(prefix):
    return tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["x"], shape_and_slices=[""], tensors=[1])


def test_files_in_the_root_work(confined):
    session, root = confined
    weights = tf.Variable([1.0, 2.0])
    saver = tf.train.Saver(sharded=True)
    session.run(weights.initializer)
    saved = saver.save(session, f"{root}/model")
    session.run(weights.assign([0, 0]))
    saver.restore(session, saved)
    assert session.run(weights).tolist() == [1, 2]
    matches = tf.raw_ops.MatchingFiles(
        pattern=[f"{root}/*.index", f"{root}/s*", f"{root}/way_out/*"]
    )
    assert session.run(matches).tolist() == [f"{root}/model.index".encode()]


def test_no_op_reaches_outside_the_root(confined):
    session, root = confined
    session.run(save(f"{root}/inside"))
    raw, secrets = tf.raw_ops, ["shortcut", "way_out/secret", "../rootless/secret"]
    new_names = ["way_out/new", "way_out/folder/new", "../rootless/new", "none/../way_out/new"]
    attempts = [raw.ReadFile(filename=f"{root}/{path}") for path in secrets]
    for path in [*secrets, "dangling"]:
        attempts.append(raw.PrintV2(input="text", output_stream=f"file://{root}/{path}"))
    for prefix in (f"{root}/{path}" for path in new_names):
        attempts += [
            save(prefix),
            raw.MergeV2Checkpoints(
                checkpoint_prefixes=[f"{root}/inside"], destination_prefix=prefix
            ),
            raw.RestoreV2(
                prefix=prefix, tensor_names=["x"], shape_and_slices=[""], dtypes=[tf.int32]
            ),
        ]
    for attempt in attempts:
        with pytest.raises(tf.errors.PermissionDeniedError, match="leads outside"):
            session.run(attempt)
