"""Runs each program of this folder under `shoal run`, on the default link and on TCP.

The programs use TensorFlow's API alone, and pass on stock TensorFlow too: `python NAME.py`.
"""

import os
import pathlib
import shlex
import subprocess
import sys

import pytest

FOLDER = pathlib.Path(__file__).parent
PROGRAMS = sorted(p.stem for p in FOLDER.glob("*.py") if p.stem not in ("harness", "test_programs"))
RUNNER = [sys.executable, "-m", "shoal", "run"]


@pytest.mark.parametrize("transport", ["default", "tcp"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_program_passes(program, transport, tmp_path):
    env = dict(os.environ, RUNNER=shlex.join(RUNNER), TMPDIR=str(tmp_path))
    env.pop("SHOAL_TRANSPORT", None)
    if transport != "default":
        env["SHOAL_TRANSPORT"] = transport
    command = [*RUNNER, str(FOLDER / f"{program}.py")]
    # The harness ends a program that hangs, and its children with it.
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"PASS {program}:" in done.stdout
