"""Names reach the terminal as text: neither their control characters nor their markup act."""

import json
import os
import subprocess

import pytest

import shoal.v1 as tf
from shoal._v1.platform.terminal import print_error, printable

NAME = "a\x1b[2J\u202e\r\nb[red]:smile:é"
SHOWN = r"a\x1b[2J\u202e\r\nb[red]:smile:é"


def output_of(*words, **env):
    command = ["shoal", *map(str, words)]
    done = subprocess.run(command, env={**os.environ, **env}, capture_output=True, timeout=120)
    text = (done.stdout + done.stderr).decode()
    assert text.replace("\n", "").isprintable(), text
    return text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (NAME, SHOWN),
        ("\0\t\x7f\x9b\u2028", r"\x00\t\u007f\u009b\u2028"),
        (os.fsdecode(b"\xff"), r"\xff"),
        ("名前\u3000a\\b", "名前\u3000a\\b"),
    ],
)
def test_only_control_characters_are_escaped(text, shown):
    assert printable(text) == shown


def test_an_error_keeps_its_indented_lines(capsys):
    print_error("no 'a\nb'\n  Cause: \x07")
    assert capsys.readouterr().err == "no 'a\\nb'\n  Cause: \\x07\n"


def test_status_escapes_the_name_of_a_queue(tasks):
    server = tasks.here(tasks.free_cluster(ps=1), "ps")
    tasks.session(server.target).run(tf.FIFOQueue(1, tf.int32, shared_name=NAME).size())
    assert f"queue '{SHOWN}' holds 0" in output_of("status", server.target)


def test_the_launcher_escapes_the_name_of_a_job(tmp_path):
    state = {"SHOAL_STATE_DIR": str(tmp_path)}
    assert SHOWN in output_of("launch", "--name", NAME, "--", "-c", "pass", **state)
    assert SHOWN in output_of("jobs", **state)
    assert SHOWN in output_of("logs", NAME, "absent", **state)
    assert not output_of("down", NAME, **state)


@pytest.mark.parametrize(
    "words", [[NAME], ["run", NAME], ["smoke", "--cluster", json.dumps({NAME: ["localhost:0"]})]]
)
def test_errors_escape_what_they_quote(words):
    assert SHOWN in output_of(*words)


def test_the_log_escapes_what_it_quotes(tmp_path):
    program = """
import sys, tensorflow as tf
open(sys.argv[1] + "/checkpoint", "w").write('model_checkpoint_path: "absent"')
tf.train.latest_checkpoint(sys.argv[1])
"""
    (tmp_path / NAME).mkdir()
    log = output_of("run", "-c", program, tmp_path / NAME)
    assert r"a\x1b[2J\xe2\x80\xae\r\nb[red]:smile:é" in log
