import os
import pathlib
import re
import subprocess
import sys
import time

EXAMPLES = pathlib.Path(__file__).parents[3] / "examples"


def command(name, *arguments):
    return [sys.executable, str(EXAMPLES / name), *map(str, arguments)]


def output_of(name, *arguments):
    done = subprocess.run(command(name, *arguments), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def tasks_with(steps):
    """The command lines of the digit example's tasks that were given this number of steps."""
    found = []
    for path in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        try:
            words = path.read_text(errors="replace").split("\0")
        except OSError:
            continue
        if str(EXAMPLES / "train_digits.py") in words and {"--job", str(steps)} <= set(words):
            found.append(words)
    return found


def wait_for_tasks(steps, count):
    deadline = time.monotonic() + 60
    while len(tasks_with(steps)) != count:
        assert time.monotonic() < deadline, tasks_with(steps)
        time.sleep(0.05)


def test_line():
    assert output_of("train_line.py") == "y = 3.00 x + 2.00\n"


def test_clicks_learns_and_resumes(tmp_path):
    small = ["--users", 1000, "--items", 5000, "--steps", 200, "--checkpoint-dir", tmp_path]
    for total in (200, 400):
        report = output_of("train_clicks.py", *small)
        steps, auc = re.fullmatch(r"After (\d+) steps.* AUC is (.*)\n", report).groups()
        assert int(steps) == total and float(auc) > 0.75


def test_a_growing_table_beats_a_hashed_one_of_its_memory():
    report = output_of("grow_a_table.py", "--ids", 20_000, "--steps", 200)
    hashed, growing = map(float, re.findall(r"AUC (.*)", report))
    assert growing > hashed + 0.02 > 0.7


def test_the_demo_trains_evaluates_and_scores_with_its_export(tmp_path):
    demo = ["shoal", "run", EXAMPLES / "census/demo.py", "--steps", "400", "--folder", tmp_path]
    done = subprocess.run(demo, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    step, auc, accuracy = re.findall(r"step (\d+): AUC (.*), accuracy (.*)%", done.stdout)[-1]
    assert int(step) >= 400 and "400/400" in done.stdout and float(auc) > 0.88
    assert f"The export is right for {accuracy}% of 6,512 held-out people" in done.stdout


def test_digits_learns_and_leaves_nothing_behind():
    report = output_of("train_digits.py", "--steps", 1501)
    assert float(re.search(r"Held-out accuracy: ([\d.]+)%", report)[1]) > 94
    assert "1501/1501" in report and re.search(r"[\d,]+ steps per second", report)
    assert not tasks_with(1501)


def test_digits_tasks_end_with_a_parent_that_is_killed():
    steps = 10**9 + os.getpid()
    with subprocess.Popen(command("train_digits.py", "--steps", steps)) as parent:
        try:
            wait_for_tasks(steps, 4)
        finally:
            parent.kill()
    wait_for_tasks(steps, 0)
