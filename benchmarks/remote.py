"""Times `(x + y) * 3` on resident floats: on a Shoal server, as a plain pass, in NumPy and JAX.

    python benchmarks/remote.py [--jax jax-env/bin/python]

The contenders take turns, and each one's result is checked. Shoal's server is another process, and
its time includes the round trip. The plain pass writes to an array that it already has. Exits 1 if
Shoal takes over 1.3 times as long as the plain pass, or 5 ms to compile.
"""

import argparse
import contextlib
import ctypes
import os
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

SIZE = 32_000_000
REPEATS = 5
MAX_RATIO, MAX_COMPILE_MS = 1.3, 5


def inputs():
    random = np.random.default_rng(0)
    return random.random(SIZE, np.float32), random.random(SIZE, np.float32)


def milliseconds(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e3


def one_turn(action):
    action()
    return statistics.median(milliseconds(action) for _ in range(REPEATS))


def check(name, found, x, y):
    if not np.array_equal(found, (x + y) * 3):
        sys.exit(f"{name} gave a wrong result")


def start(cleanup, *command):
    process = cleanup.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    )
    cleanup.callback(process.kill)
    return process


def plain_pass(cleanup, x, y):
    library = cleanup.enter_context(tempfile.TemporaryDirectory()) + "/plain_pass.so"
    source = pathlib.Path(__file__).with_name("plain_pass.cc")
    flags = ["-O3", "-march=native", "-std=c++20", "-pthread", "-shared", "-fPIC"]
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
    function, out = ctypes.CDLL(library).AddAndScale, np.empty_like(x)
    function.argtypes = [np.ctypeslib.ndpointer(np.float32)] * 3 + [ctypes.c_size_t] * 2

    def run():
        function(x, y, out, SIZE, len(os.sched_getaffinity(0)))

    run()
    check("the plain pass", out, x, y)
    return lambda: one_turn(run)


def peak_growth_mb(pid, action):
    """How far a process's resident memory rises during `action`."""

    def read(field):
        status = pathlib.Path(f"/proc/{pid}/status").read_text()
        return int(re.search(field + r":\s*(\d+)", status)[1]) * 1024 / 1e6

    pathlib.Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = read("VmRSS")
    action()
    return read("VmHWM") - before


def shoal_server(cleanup, x, y, compile_ms):
    from shoal import remote

    server = start(cleanup, "shoal", "serve", "--cluster", '{"w": ["127.0.0.1:0"]}', "--job", "w")
    client = cleanup.enter_context(remote.Client(server.stdout.readline().split()[-1]))
    arguments = client.upload(x), client.upload(y)
    arguments[1].wait()

    builder = remote.Builder("add-and-scale")
    a, b = (builder.parameter(argument.type) for argument in arguments)
    computation = builder.build((a + b) * 3)
    times = [milliseconds(lambda: client.compile(computation).wait()) for _ in range(21)]
    compile_ms["Shoal"] = times[0]
    executable = client.compile(computation)

    def run():
        executable.execute(*arguments).wait()

    growth = peak_growth_mb(server.pid, run)
    print(f"Shoal, over {client.link}: later compilations take {np.median(times[1:]):.2f} ms.")
    print(f"Its server grows by {growth:.0f} MB for a result of {x.nbytes / 1e6:.0f} MB.")
    check("Shoal", executable.execute(*arguments).download(), x, y)
    return lambda: one_turn(run)


def serve_jax():
    """Runs under JAX's Python: prints the time to compile, and then a turn's for each line read."""
    import jax

    jax.config.update("jax_platforms", "cpu")
    x, y = inputs()
    a, b = jax.device_put(x), jax.device_put(y)
    lowered, compiled = jax.jit(lambda a, b: (a + b) * 3).lower(a, b), []
    compile_ms = milliseconds(lambda: compiled.append(lowered.compile()))
    check("JAX", np.asarray(compiled[0](a, b)), x, y)
    print(jax.__version__, compile_ms, flush=True)
    for _ in sys.stdin:
        print(one_turn(lambda: compiled[0](a, b).block_until_ready()), flush=True)


def jax_process(cleanup, python, compile_ms):
    process = start(cleanup, python, __file__, "--serve-jax")
    if not (greeting := process.stdout.readline()):
        sys.exit(f"{python} could not run JAX")
    version, compile_time = greeting.split()
    compile_ms[f"JAX {version}"] = float(compile_time)

    def turn():
        print(file=process.stdin, flush=True)
        return float(process.stdout.readline())

    return {f"JAX {version}": turn}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jax", metavar="PYTHON", help="an interpreter that has JAX")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--serve-jax", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve_jax:
        return serve_jax()

    (x, y), compile_ms = inputs(), {}
    with contextlib.ExitStack() as cleanup:
        turns = {
            "Plain pass": plain_pass(cleanup, x, y),
            "Shoal": shoal_server(cleanup, x, y, compile_ms),
            f"NumPy {np.__version__}": lambda: one_turn(lambda: (x + y) * 3),
            **(jax_process(cleanup, args.jax, compile_ms) if args.jax else {}),
        }
        rounds = [{name: turn() for name, turn in turns.items()} for _ in range(args.rounds)]

    print(f"{'':<16}{'ms':>8}{'x plain pass':>14}{'first compile ms':>18}")
    ratios = {}
    for name in turns:
        ratios[name] = statistics.median(times[name] / times["Plain pass"] for times in rounds)
        taken = statistics.median(times[name] for times in rounds)
        compiling = f"{compile_ms[name]:.2f}" if name in compile_ms else ""
        print(f"{name:<16}{taken:>8.2f}{ratios[name]:>14.2f}{compiling:>18}")
    return int(ratios["Shoal"] > MAX_RATIO or compile_ms["Shoal"] >= MAX_COMPILE_MS)


if __name__ == "__main__":
    sys.exit(main())
