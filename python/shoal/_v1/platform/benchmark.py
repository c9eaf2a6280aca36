"""The base class of benchmarks."""

import re
import statistics
import time
from typing import Any


class Benchmark:
    """Given --benchmarks=REGEX, tf.test.main runs the benchmark* methods of its subclasses."""

    def report_benchmark(
        self,
        iters: int | None = None,
        cpu_time: float | None = None,
        wall_time: float | None = None,
        throughput: float | None = None,
        extras: dict[str, Any] | None = None,
        name: str | None = None,
        metrics: Any = None,
    ) -> None:
        """Prints one result. Times are in seconds."""
        figures = {"iters": iters, "wall_time": wall_time, "cpu_time": cpu_time}
        figures |= {"throughput": throughput, "metrics": metrics, **(extras or {})}
        text = ", ".join(f"{key}: {value}" for key, value in figures.items() if value is not None)
        print(f"Benchmark [{type(self).__name__}{'.' + name if name else ''}] {text}", flush=True)

    def run_op_benchmark(
        self,
        sess: Any,
        op_or_tensor: Any,
        feed_dict: Any = None,
        burn_iters: int = 2,
        min_iters: int = 10,
        name: str | None = None,
        extras: dict[str, Any] | None = None,
        mbs: float = 0,
    ) -> dict[str, Any]:
        """Runs a step `min_iters` times, and reports and returns its median `wall_time`."""
        seconds = []
        for _ in range(burn_iters + min_iters):
            start = time.perf_counter()
            sess.run(op_or_tensor, feed_dict=feed_dict)
            seconds.append(time.perf_counter() - start)
        median = statistics.median(seconds[burn_iters:])
        result: dict[str, Any] = {"iters": min_iters, "wall_time": median, "extras": extras or {}}
        result |= {"name": name, "throughput": mbs / median}
        self.report_benchmark(**result)
        return result


def benchmark_config() -> Any:
    """TensorFlow's settings for a benchmark, which keep its optimiser from dropping the work."""
    from shoal._wire.config_pb2 import ConfigProto

    return ConfigProto(graph_options={"rewrite_options": {"dependency_optimization": "OFF"}})


def _subclasses(cls: type) -> list[type]:
    children: list[type] = cls.__subclasses__()
    return [found for child in children for found in (child, *_subclasses(child))]


def run_benchmarks(pattern: str) -> int:
    """Runs the benchmarks whose "module.Class.method" matches, and gives their number."""
    count = 0
    for cls in _subclasses(Benchmark):
        for method in (name for name in dir(cls) if name.startswith("benchmark")):
            if pattern == "all" or re.search(pattern, f"{cls.__module__}.{cls.__name__}.{method}"):
                getattr(cls(), method)()
                count += 1
    return count
