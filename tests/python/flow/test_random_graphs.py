"""Random graphs, scattered over three tasks, give what one task gives with no rewriting at all.

For a longer run, set RANDOM_GRAPHS to the number of graphs.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PROGRAM = Path(__file__).with_name("random_graphs.py")
COUNT = int(os.environ.get("RANDOM_GRAPHS", "24"))


def reports(tasks, python=sys.executable, module="shoal.v1", count=COUNT, **settings):
    command = [python, PROGRAM, module, str(tasks), "0", str(count)]
    done = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=120 + 5 * count
    )
    found = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, len(found)) == (0, count), f"seed {len(found)}: {done.stderr[-3000:]}"
    return found


@pytest.fixture(scope="module")
def on_one_task():
    return reports(1, SHOAL_OPTIMIZE="0")


def assert_agree(found, expected, value_tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        seed = f"seed {ours['seed']}"
        np.testing.assert_allclose(
            ours["values"], theirs["values"], 0, value_tolerance, False, seed
        )
        # The order in which gradients are summed follows their devices.
        np.testing.assert_allclose(ours["gradients"], theirs["gradients"], 1e-9, 1e-9, False, seed)


@pytest.mark.parametrize("optimize", ["1", "0"])
@pytest.mark.parametrize(
    ("transport", "link"), [("auto", "in-process"), ("shm", "shared-memory"), ("tcp", "tcp")]
)
def test_three_tasks_agree_with_one(on_one_task, transport, link, optimize):
    found = reports(3, SHOAL_TRANSPORT=transport, SHOAL_OPTIMIZE=optimize)
    assert_agree(found, on_one_task, value_tolerance=0)
    assert all(report["links"] == ["direct", link] for report in found)
    for crossing in ("crossed_in_loop", "crossed_dead"):
        assert sum(report[crossing] for report in found) >= COUNT / 6
        assert not any(report[crossing] for report in on_one_task)


def test_stock_agrees(on_one_task, oracle_python):
    count = COUNT // 6
    found = reports(1, oracle_python, "tensorflow.compat.v1", count, PYTHONPATH="")
    answered = [report for report in found if "error" not in report]
    assert len(answered) >= 0.8 * count, found
    expected = [on_one_task[report["seed"]] for report in answered]
    assert_agree(answered, expected, value_tolerance=1e-9)
