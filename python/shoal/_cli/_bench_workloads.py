"""The workloads of `shoal bench`. Each checks its result."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import shoal.v1 as tf
from shoal._cli._clusters import Jobs
from shoal._cli._figures import median_seconds

_PARTITIONS = 1000
_time = functools.partial(median_seconds, most_runs=20_000, budget=0.7)


@dataclasses.dataclass
class Measurement:
    workload: str
    link: str
    seconds: float
    """The median of one step."""
    bytes: int
    """What one step updates or reads."""


def _require(is_right: Any, what: str) -> None:
    if not is_right:
        raise ArithmeticError(f"{what} gave a wrong result")


def _add(session: Any, tasks: list[str], floats: int) -> tuple[float, int]:
    with tf.device(tasks[0]):
        variable = tf.Variable(tf.zeros([floats]))
        update = variable.assign_add(tf.ones([floats])).op
        extremes = tf.reduce_min(variable), tf.reduce_max(variable)
    session.run(variable.initializer)
    calls = itertools.count()
    seconds = _time(lambda: (session.run(update), next(calls)))
    _require(set(session.run(extremes)) == {next(calls)}, f"the add on {tasks[0]}")
    return seconds, 4 * floats


def _read(session: Any, tasks: list[str], floats: int, parts: int = 1) -> tuple[float, int]:
    """Fetches `parts` variables of `floats` each, dealt over the tasks, as one array."""
    variables = []
    for part, task in zip(range(parts), itertools.cycle(tasks)):
        with tf.device(task):
            variables.append(tf.Variable(tf.fill([floats], float(part))))
    whole = tf.concat(variables, 0)
    session.run(tf.variables_initializer(variables))
    seconds = _time(lambda: session.run(whole))
    rows = session.run(whole).reshape(parts, floats)
    _require((rows == np.arange(parts)[:, None]).all(), "the read")
    return seconds, rows.nbytes


def _start_cluster() -> None:
    workers, ps = tf.test.create_local_cluster(num_workers=1, num_ps=10)
    with tf.Graph().as_default(), tf.Session(workers[0].target) as session:
        with tf.device(tf.train.replica_device_setter(ps_tasks=len(ps))):
            parts = [tf.Variable(float(task)) for task in range(len(ps))]
        session.run(tf.variables_initializer(parts))
        _require(session.run(parts) == list(range(len(ps))), "the new cluster")
    for server in workers + ps:
        server.stop()


# None needs no cluster but its own.
WORKLOADS: dict[str, Callable[[Any, list[str]], tuple[float, int]] | None] = {
    "add_128mb": functools.partial(_add, floats=32_000_000),
    "read_4kb": functools.partial(_read, floats=1_000),
    "read_1mb": functools.partial(_read, floats=250_000),
    "read_64mb": functools.partial(_read, floats=16_000_000),
    "partitions_1": functools.partial(_read, floats=1, parts=_PARTITIONS),
    "partitions_512": functools.partial(_read, floats=512, parts=_PARTITIONS),
    "partitions_32k": functools.partial(_read, floats=32 * 1024, parts=_PARTITIONS),
    "start_cluster": None,
}


class Bench:
    """Runs workloads on the job "ps" or, if there is none, on all tasks."""

    def __init__(self, target: str, jobs: Jobs, timeout: float) -> None:
        self._target = target
        chosen = {"ps": jobs["ps"]} if jobs.get("ps") else jobs
        self._tasks = [f"/job:{job}/task:{task}" for job in chosen for task in chosen[job]]
        config = tf.ConfigProto(
            device_filters=self._tasks, operation_timeout_in_ms=math.ceil(timeout * 1000)
        )
        with tf.Session(target, tf.Graph(), config) as session:
            links = {device.link for device in session.list_devices()}
        self._links = ", ".join(sorted(links - {"direct"}))

    def measure(self, name: str) -> Measurement:
        workload = WORKLOADS[name]
        if workload is None:
            return Measurement(name, "", _time(_start_cluster, most_runs=20), 0)
        # Its variables are its own, and go with the session.
        config = tf.ConfigProto(isolate_session_state=True)
        with tf.Graph().as_default(), tf.Session(self._target, config=config) as session:
            return Measurement(name, self._links, *workload(session, self._tasks))
