"""Workers count while ps on hosts of their own are killed, frozen and cut off at random.

BACKUP_FAULTS and BACKUP_SEED choose another run; with `-s` it prints what it saw.
"""

import collections
import json
import os
import pathlib
import random
import signal
import sys
import time

import pytest

FAULTS = int(os.environ.get("BACKUP_FAULTS", 6))
SEED = int(os.environ.get("BACKUP_SEED", 1))
WORKERS = pathlib.Path(__file__).with_name("counting_workers.py")
PEER_TIMEOUT = 1.0


@pytest.mark.parametrize("mode", ["exact", "bounded"])
def test_each_total_lies_between_the_confirmed_and_the_attempted(tasks, network, monkeypatch, mode):
    monkeypatch.setenv("SHOAL_PEER_TIMEOUT", str(PEER_TIMEOUT))
    *hosts, workers_host = [network.add_host() for _ in range(4)]
    cluster = {"ps": [f"{x.ip}:2222" for x in hosts], "worker": [f"{workers_host.ip}:2222"]}

    def serve(task):
        return tasks.serve(cluster, "ps", task, host=hosts[task], SHOAL_BACKUP=mode)

    ps = [serve(task) for task in range(3)]
    workers = tasks.command(sys.executable, WORKERS, json.dumps([cluster, mode]), host=workers_host)
    draw, seen = random.Random(SEED), collections.Counter()
    for number in range(FAULTS):
        workers.line_with("adding")
        time.sleep(draw.uniform(0.05, 0.5))
        fault = ["kill", "freeze", "kill", "cut", "freeze and kill"][number % 5]
        task, seconds = draw.randrange(3), PEER_TIMEOUT * draw.choice([0.1, 0.4, 0.9, 1.5, 2.5])
        if fault == "cut":
            network.cut(hosts[task])
            time.sleep(seconds)
            network.heal(hosts[task])
        if "freeze" in fault:
            ps[task].freeze()
            time.sleep(seconds)
        if "kill" in fault:
            ps[task].kill()
            ps[task] = serve(task)
        ps[task].thaw()
        time.sleep(draw.uniform(0, 0.2))
        workers.popen.send_signal(signal.SIGUSR2 if "kill" in fault else signal.SIGUSR1)
        steps, lost = map(int, workers.line_with("checked").split()[1:])
        seen.update({fault: 1, "steps": steps, "lost steps": lost})
    print(f"\n{mode}: {dict(seen)}")
    assert seen["steps"] > FAULTS and "Traceback" not in workers.output, workers.output
    assert all(process.popen.poll() is None for process in ps)
