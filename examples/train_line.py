"""Two workers fit a line, whose slope and intercept live on a parameter server.

train_line.cc is the same job in C++. Run it with: python examples/train_line.py
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import shoal.v1 as tf

STEPS = 500
BATCH = 32


class Model:
    """Each worker builds a graph of its own. Variables with the same name are the same variable."""

    def __init__(self, task: int) -> None:
        self.graph = tf.Graph()
        placer = tf.train.replica_device_setter(1, worker_device=f"/job:worker/task:{task}")
        with self.graph.as_default(), tf.device(placer):
            self.slope = tf.Variable(0.0, name="slope")
            self.intercept = tf.Variable(0.0, name="intercept")
            self.x = tf.placeholder(tf.float32, [BATCH])
            self.y = tf.placeholder(tf.float32, [BATCH])
            loss = tf.reduce_mean(tf.square(self.slope * self.x + self.intercept - self.y))
            self.train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
            self.initialize = tf.global_variables_initializer()


def work(server: tf.train.Server, task: int) -> None:
    model = Model(task)
    random = np.random.default_rng(task)
    with tf.Session(server.target, model.graph) as session:
        for _ in range(STEPS):
            x = random.uniform(-1, 1, BATCH)
            session.run(model.train, {model.x: x, model.y: 3 * x + 2})


def main() -> None:
    # In a real job each task is a process that makes its own Server from a shared ClusterSpec.
    workers, _ps = tf.test.create_local_cluster(num_workers=2, num_ps=1)
    model = Model(0)
    with tf.Session(workers[0].target, model.graph) as session:
        session.run(model.initialize)
        with ThreadPoolExecutor() as threads:
            list(threads.map(work, workers, range(2)))
        slope, intercept = session.run([model.slope, model.intercept])
    print(f"y = {slope:.2f} x + {intercept:.2f}")


if __name__ == "__main__":
    main()
