"""TF_CONFIG, in the forms that platforms write."""

import json

import pytest

import shoal.v1 as tf

FREE, OTHER = "localhost:0", "localhost:1"


def config(cluster, kind, index=0, **extra):
    return {"cluster": cluster, "task": {"type": kind, "index": index}, **extra}


FORMS = {
    "chief": (config({"chief": [FREE], "ps": [OTHER]}, "chief"), "chief/task:0"),
    "master": (config({"master": [FREE], "ps": [OTHER]}, "master"), "master/task:0"),
    "master-for-chief": (config({"chief": [FREE]}, "master"), "chief/task:0"),
    "chief-for-master": (config({"master": [FREE]}, "chief"), "master/task:0"),
    "evaluator": (config({"ps": [OTHER], "evaluator": [FREE]}, "evaluator"), "evaluator/task:0"),
    "unlisted-evaluator": (config({"ps": [OTHER]}, "evaluator"), "evaluator/task:0"),
    "sparse": (config({"ps": [OTHER], "worker": {"3": FREE}}, "worker", 3), "worker/task:3"),
    "sparse-key": (
        {
            "sparseCluster": {"ps": [OTHER], "worker": {"1": FREE}},
            "task": {"type": "worker", "index": 1},
        },
        "worker/task:1",
    ),
    "lone-ps": (config({"ps": [FREE], "worker": {}}, "ps", 2), "ps/task:2"),
    "string-index": (config({"ps": [OTHER, FREE]}, "ps", "1"), "ps/task:1"),
    "null-job": (config({"ps": None, "worker": [FREE]}, "worker"), "worker/task:0"),
    "extra-keys": (
        {
            "cluster": {"ps": [FREE]},
            "task": {"type": "ps", "trial": "7", "cloud": "x"},
            "job": {"args": ["--a"], "scale_tier": 1},
            "environment": "cloud",
        },
        "ps/task:0",
    ),
    "empty": ({}, "localhost/task:0"),
    "no-cluster": ({"environment": "cloud"}, "localhost/task:0"),
    "empty-cluster": (config({}, "master"), "master/task:0"),
    "null-cluster": (config(None, "worker"), "worker/task:0"),
}


@pytest.mark.parametrize(("value", "name"), FORMS.values(), ids=FORMS)
def test_a_server_finds_its_task(tasks, value, name):
    server = tasks.command("shoal-server", TF_CONFIG=json.dumps(value))
    assert server.line_with("serving").startswith(f"serving /job:{name} at grpc://localhost:")


def test_smoke_makes_its_own_cluster_when_there_is_none(tasks):
    value = {"task": {"type": "master", "index": 0}, "environment": "cloud"}
    smoke = tasks.command("shoal", "smoke", TF_CONFIG=json.dumps(value))
    assert smoke.status() == 0 and "3 of 3" in smoke.output, smoke.output


def test_the_resolver_agrees_with_stock(stock):
    def resolve(tf, texts):
        import os
        from unittest import mock

        def attempt(function, *arguments):
            try:
                return repr(function(*arguments))
            except ValueError:
                return "ValueError"

        answers = []
        for text in texts:
            with mock.patch.dict(os.environ, TF_CONFIG=text):
                kind = tf.distribute.cluster_resolver.TFConfigClusterResolver
                for resolver in (kind(), kind("ps", 0, "grpc")):
                    place = [resolver.task_type, resolver.task_id, resolver.rpc_layer]
                    cluster = sorted(resolver.cluster_spec().as_dict().items())
                    answers.append([repr(place), repr(cluster), attempt(resolver.master)])
        return answers

    beyond_stock = ("lone-ps", "null-job", "null-cluster", "sparse-key")  # It misreads these.
    values = [value for name, (value, _) in FORMS.items() if name not in beyond_stock]
    values.append(config({"ps": [FREE], "worker": {}}, "ps"))
    values += [config({"ps": [FREE, OTHER]}, "ps", rpc_layer="grpc"), {"session_master": "x"}]
    stock.check(resolve, list(map(json.dumps, values)))


@pytest.mark.parametrize(
    "text", ["", '{"cluster": null, "task": null}', '\ufeff{"cluster": {"ps": null}}']
)
def test_the_resolver_takes_nothing_for_no_cluster(monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    assert not resolver.cluster_spec() and resolver.task_type is None and resolver.master() == ""


def test_the_resolver_finds_a_lone_ps(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps(FORMS["lone-ps"][0]))
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    assert resolver.cluster_spec().task_address("ps", resolver.task_id) == resolver.master() == FREE


def test_the_resolver_finds_a_sparse_cluster(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps(FORMS["sparse-key"][0]))
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec()
    assert cluster.as_dict() == {"ps": [OTHER], "worker": {1: FREE}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"clusters": {"worker": ["a:1"]}, "task": {"type": "worker"}}', 'under "clusters"'),
        ('{"cluster": {"ps": ["a:1"], "ps": ["b:1"]}}', '"ps" appears twice'),
        ('{"task": {"type": "ps", "index": -1}}', "whole number"),
        ("{'cluster': {}}", "not valid JSON"),
    ],
)
def test_the_resolver_refuses_what_would_lose_a_task(monkeypatch, text, cause):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(ValueError, match=f"bad TF_CONFIG.*{cause}"):
        tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec()
