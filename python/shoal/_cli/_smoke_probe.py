"""The checks and measurements of `shoal smoke`."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Iterator

import numpy as np

import shoal.v1 as tf
from shoal._cli import _clusters
from shoal._cli._figures import median_seconds

_BULK_BYTES = 16_000_000


@dataclasses.dataclass
class Report:
    """What became of one task. The figures count only if there is no failure."""

    task: str
    address: str
    failure: str = ""
    link: str = ""
    round_trip_seconds: float = math.nan
    bytes_per_second: float = math.nan


class _Probe:
    """A session that sees one task. Its inputs are fed, so every op really runs there."""

    def __init__(self, target: str, report: Report, timeout: float) -> None:
        self.report = report
        with tf.Graph().as_default() as graph, tf.device(report.task):
            self._small = tf.placeholder(tf.float32, [2, 2])
            self._square = tf.matmul(self._small, self._small)
            self._bulk = tf.placeholder(tf.float32, [None])
            self._last = self._bulk[-1]
        config = tf.ConfigProto(
            device_filters=[report.task], operation_timeout_in_ms=math.ceil(timeout * 1000)
        )
        self.session = tf.Session(target, graph, config)

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            self.report.failure = error.message

    def check(self) -> None:
        with self._noting_failure():
            square = self.session.run(self._square, {self._small: [[1, 2], [3, 4]]}).tolist()
            if square != [[7, 10], [15, 22]]:
                self.report.failure = f"it gave {square} as the square of [[1, 2], [3, 4]]"

    def measure(self) -> None:
        with self._noting_failure():
            prefix = self.report.task.replace("/task:", "/replica:0/task:") + "/"
            devices = self.session.list_devices()
            self.report.link = next(d.link for d in devices if d.name.startswith(prefix))

            small = np.ones([2, 2], np.float32)
            square = self.session.make_callable(self._square, [self._small])
            self.report.round_trip_seconds = median_seconds(lambda: square(small), 1000)

            bulk = np.ones(_BULK_BYTES // 4, np.float32)
            last = self.session.make_callable(self._last, [self._bulk])
            self.report.bytes_per_second = _BULK_BYTES / median_seconds(lambda: last(bulk), 9)


def probe_cluster(jobs: _clusters.Jobs, timeout: float) -> list[Report]:
    """Joins the cluster as a task that it does not list, and leaves no state on it."""
    with _clusters.guest(jobs, "smoke") as server, contextlib.ExitStack() as stack:
        probes = []
        for job, tasks in jobs.items():
            for task, address in tasks.items():
                probes.append(
                    _Probe(server.target, Report(f"/job:{job}/task:{task}", address), timeout)
                )
                stack.callback(probes[-1].session.close)

        # All at once, so that many absent tasks cost one timeout.
        checks = [threading.Thread(target=probe.check, daemon=True) for probe in probes]
        for check in checks:
            check.start()
        for check in checks:
            check.join()
        for probe in probes:
            if not probe.report.failure:
                probe.measure()
        return [probe.report for probe in probes]
