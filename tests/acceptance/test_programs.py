"""Runs each program of this folder on shoal.v1, and on stock TensorFlow with Shoal's servers.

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
# These use Estimator or tf.layers, which later releases than 2.15 lack.
NEED_2_15 = [program for program in PROGRAMS if program.startswith(("data_", "model_"))]
# These start no server, so they would run on TensorFlow alone.
LOCAL = ["model_estimator_custom"]
WITNESS = FOLDER.parent / "python" / "support" / "witness.py"


def check_passes(program, runner, childrens_runner, **settings):
    env = {name: value for name, value in os.environ.items() if name != "SHOAL_TRANSPORT"}
    env.update(settings, RUNNER=shlex.join(childrens_runner))
    command = [*runner, str(FOLDER / f"{program}.py")]
    # The harness ends a program that hangs, and its children with it.
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"PASS {program}:" in done.stdout


@pytest.mark.parametrize("transport", ["default", "tcp"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_program_passes(program, transport, tmp_path):
    settings = {} if transport == "default" else {"SHOAL_TRANSPORT": transport}
    check_passes(program, RUNNER, RUNNER, TMPDIR=str(tmp_path), **settings)


def check_passes_on_stock(oracle, program, jobs, tmp_path):
    python = os.environ.get(f"{oracle}_WITH_SHOAL") or os.environ[f"{oracle}_PYTHON"]
    record = tmp_path / "servers"
    witness = [str(WITNESS), *(["--serve-local"] if program in LOCAL else []), str(record)]
    options = ["--frontend", "tensorflow", *([] if jobs == "all" else ["--only-jobs", jobs])]
    # The children are plain interpreters, which have only what they inherit.
    check_passes(
        program,
        [python, "-m", "shoal", "run", *options, *witness],
        [python, *witness],
        TMPDIR=str(tmp_path),
        TF_CPP_MIN_LOG_LEVEL="2",
        ACCEPTANCE_DEADLINE="300",
    )
    servers = [line.split() for line in record.read_text().splitlines()]
    assert servers
    for engine, job, _ in servers:
        assert engine == ("shoal" if jobs == "all" or job in jobs.split(",") else "stock"), servers


@pytest.mark.parametrize(
    "jobs", ["all", "ps", pytest.param("worker,master,chief", marks=pytest.mark.stock_ps)]
)
@pytest.mark.parametrize("program", [p for p in PROGRAMS if p not in NEED_2_15])
def test_program_passes_on_stock_with_shoal_servers(program, jobs, tmp_path):
    check_passes_on_stock("SHOAL_ORACLE", program, jobs, tmp_path)


@pytest.mark.parametrize("program", NEED_2_15)
def test_program_passes_on_stock_2_15_with_shoal_servers(program, tmp_path):
    check_passes_on_stock("SHOAL_ORACLE_2_15", program, "all", tmp_path)
