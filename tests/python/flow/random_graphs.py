"""Builds and runs seeded random graphs that have one right result, wherever their nodes are placed.

    random_graphs.py MODULE TASKS FIRST_SEED COUNT

prints a line of JSON for each graph. MODULE is shoal.v1 or tensorflow.compat.v1.
"""

import importlib
import json
import random
import sys
from typing import NamedTuple

import numpy as np

MAX_DEPTH = 3


class Known(NamedTuple):
    """What a statement may use. Each use of a register waits for `token`, and gives the next."""

    vectors: list
    integers: list
    token: object


class Program:
    """The seed alone decides what is computed; a second generator scatters it over the tasks."""

    def __init__(self, tf, seed, tasks):
        self.tf, self.tasks = tf, tasks
        self.random, self.placement = random.Random(seed), random.Random(-seed - 1)
        kinds = (False, True)
        # Weights are only read, counters only added to, and registers used in a fixed order.
        self.weights = [self.variable(self.numbers(3, 2), kind) for kind in kinds]
        self.counters = [self.variable(np.int64(0), kind) for kind in kinds]
        self.registers = [self.variable(self.numbers(2), kind) for kind in kinds]
        with self.somewhere():
            self.x = tf.placeholder(tf.float64, self.random.choice([[2], [None]]))
            self.n = tf.placeholder(tf.int32, [])
            start = Known([self.x, tf.cos(self.x)], [self.n], tf.constant(0))
        end = self.block(start, 0)
        with self.somewhere():
            loss = tf.reduce_sum(tf.add_n(end.vectors))
        colocate = self.placement.random() < 0.5
        gradients = tf.gradients(
            loss, [self.x, *self.weights], colocate_gradients_with_ops=colocate
        )
        self.values = [end.token, *end.vectors]
        self.gradients = [tf.convert_to_tensor(g) for g in gradients if g is not None]

    def numbers(self, *shape):
        return np.reshape([self.random.uniform(-1, 1) for _ in range(int(np.prod(shape)))], shape)

    def somewhere(self):
        return self.tf.device(f"/job:worker/task:{self.placement.randrange(self.tasks)}")

    def variable(self, value, use_resource):
        with self.somewhere():
            return self.tf.Variable(value, use_resource=use_resource)

    def vector(self, known):
        return self.random.choice(known.vectors[-3:] + known.vectors)

    def results(self, known):
        """Two vectors and the token, as a branch or a loop's body gives them."""
        vectors = [known.vectors[-1], self.vector(known)]
        return [self.tf.reshape(v, [2]) if v.shape != [2] else v for v in vectors] + [known.token]

    def block(self, known, depth):
        simple = [self.compute, self.compute, self.weigh, self.count, self.exchange, self.wait]
        nested = [self.branch, self.branch, self.loop, self.loop, self.scan]
        for _ in range(self.random.randint(3, 6) if depth == 0 else self.random.randint(0, 3)):
            with self.somewhere():
                if depth < MAX_DEPTH and self.random.random() < 0.6 - 0.12 * depth:
                    *vectors, token = self.random.choice(nested)(known, depth + 1)
                else:
                    *vectors, token = self.random.choice(simple)(known)
            known = Known(known.vectors + vectors, known.integers, token)
        return known

    # Each statement gives some new vectors, and then the token.

    def compute(self, known):
        tf, a, b = self.tf, self.vector(known), self.vector(known)
        shift = self.numbers(2)
        choices = [
            lambda: tf.sin(a + b),
            lambda: tf.tanh(a * b + shift),
            lambda: tf.constant(shift),
        ]
        return self.random.choice(choices)(), known.token

    def weigh(self, known):
        tf, weights = self.tf, self.random.choice(self.weights)
        if self.random.random() < 0.5:
            row = tf.reduce_sum(weights, 0)
        else:
            row = tf.gather(weights, [self.random.choice(known.integers) % 3])[0]
        with self.somewhere():
            return tf.tanh(self.vector(known) * row), known.token

    def count(self, known):
        amount = self.tf.cast(self.random.choice(known.integers) + 1, self.tf.int64)
        added = self.random.choice(self.counters).assign_add(amount, use_locking=True)
        with self.somewhere(), self.tf.control_dependencies([added]):
            return (known.token + 1,)

    def exchange(self, known):
        tf, register = self.tf, self.random.choice(self.registers)
        with tf.control_dependencies([known.token]):
            old = tf.stop_gradient(tf.sin(register.read_value()))
        with self.somewhere():
            written = register.assign(tf.stop_gradient(old + tf.reshape(self.vector(known), [2])))
        with self.somewhere(), tf.control_dependencies([written]):
            return old, known.token + 1

    def wait(self, known):
        with self.tf.control_dependencies([self.vector(known), self.random.choice(known.integers)]):
            return self.tf.cos(self.vector(known)), known.token

    def branch(self, known, depth):
        tf = self.tf
        if self.random.random() < 0.5:
            predicate = tf.equal(self.random.choice(known.integers) % 2, self.random.randrange(2))
        else:
            predicate = tf.reduce_sum(self.vector(known)) > self.random.uniform(-1, 1)

        def side():
            return self.results(self.block(known, depth))

        return tf.cond(predicate, side, side)

    def loop(self, known, depth):
        limit = (self.random.choice(known.integers) + self.random.randrange(4)) % 4

        def proceed(i, *_):
            with self.somewhere():
                return i < limit

        def body(i, a, b, token):
            inside = Known([*known.vectors, a, b], [*known.integers, i], token)
            results = self.results(self.block(inside, depth))
            with self.somewhere():
                return [i + 1, *results]

        parallel = self.random.choice([1, 2, 10])
        first = [0, *self.results(known)]
        return self.tf.while_loop(proceed, body, first, parallel_iterations=parallel)[1:]

    def scan(self, known, depth):
        tf = self.tf

        def step(state, row):
            inside = Known([*known.vectors, row, *state[:2]], known.integers, state[2])
            results = self.results(self.block(inside, depth))
            # An array goes where its first value is: give each value a node of its own.
            with self.somewhere():
                return [tf.identity(result) for result in results]

        rows = tf.stack(self.results(known)[:2])
        first, second, tokens = tf.scan(step, rows, self.results(known))
        return first[0], second[1], tokens[1]


def _coverage(metadata):
    """Whether a loop's live tensors crossed between tasks, and whether a dead branch's did."""
    ran = [node for device in metadata.step_stats.dev_stats for node in device.node_stats]
    names = [node.node_name for node in ran]
    looped = dead = False
    for partition in metadata.partition_graphs:
        ops = {node.name: node.op for node in partition.node}
        sent = [node.input[0].partition(":")[0] for node in partition.node if node.op == "_Send"]
        for name in sent:
            if ops[name] in ("Sin", "Cos", "Tanh"):
                looped |= names.count(name) > 1
                dead |= "cond" in name and name not in names
    return {"crossed_in_loop": looped, "crossed_dead": dead}


def run_graph(tf, target, tasks, seed):
    report = {"seed": seed, "values": [], "gradients": []}
    config = tf.ConfigProto(operation_timeout_in_ms=30_000, isolate_session_state=True)
    if not tf.__name__.startswith("shoal"):
        # Stock's optimiser breaks some of these graphs (seed 6): a branch's result comes out dead.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), tf.Session(target, config=config) as session:
        program = Program(tf, seed, tasks)
        session.run(tf.global_variables_initializer())
        for n in range(3):
            feeds = {program.x: program.numbers(2), program.n: n}
            fetches = [program.values, program.gradients]
            if n == 1:
                metadata = tf.RunMetadata()
                options = tf.RunOptions(
                    trace_level=tf.RunOptions.FULL_TRACE, output_partition_graphs=True
                )
                values, gradients = session.run(fetches, feeds, options, metadata)
                report.update(_coverage(metadata))
            else:
                values, gradients = session.run(fetches, feeds)
            values += session.run(program.counters + program.registers)
            report["values"] += [float(x) for value in values for x in np.ravel(value)]
            report["gradients"] += [float(x) for value in gradients for x in np.ravel(value)]
        report["links"] = sorted({getattr(device, "link", "") for device in session.list_devices()})
    return report


def main(module, tasks, first_seed, count):
    tf = importlib.import_module(module)
    tf.disable_v2_behavior()
    if int(tasks) == 1:
        servers = [tf.train.Server({"worker": ["localhost:0"]})]
    else:
        servers, _ = tf.test.create_local_cluster(int(tasks), 0)
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        try:
            report = run_graph(tf, servers[0].target, int(tasks), seed)
        except tf.errors.InvalidArgumentError as error:
            if module == "shoal.v1":
                raise
            # Stock gives some sparse gradients a dense shape with no rows (seed 18), and fails.
            report = {"seed": seed, "error": error.message[:1000]}
        print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
