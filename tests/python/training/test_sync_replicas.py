import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shoal.v1 as tf

# A job that hangs fails with DeadlineExceededError.
CONFIG = {"operation_timeout_in_ms": 30_000}


class Replica:
    """Its gradient is what is fed: `slope` for the weight, and `rows` at `ids` for the table."""

    def __init__(self, servers, task, aggregate, resource=False, averages=None):
        self.target, self.is_chief, self.graph = servers[task].target, task == 0, tf.Graph()
        device = tf.train.replica_device_setter(2, worker_device=f"/job:worker/task:{task}")
        with self.graph.as_default(), tf.device(device):
            self.step = tf.train.get_or_create_global_step()
            self.weight = tf.Variable(0.0, use_resource=resource)
            self.table = tf.Variable(np.zeros([6], np.float32), use_resource=resource)
            self.slope = tf.placeholder_with_default(1.0, [])
            self.ids = tf.placeholder_with_default([0], [None])
            self.rows = tf.placeholder_with_default([1.0], [None])
            found = tf.nn.embedding_lookup(self.table, self.ids)
            loss = -self.weight * self.slope - tf.reduce_sum(found * self.rows)
            self.optimizer = tf.train.SyncReplicasOptimizer(
                tf.train.GradientDescentOptimizer(1.0),
                aggregate,
                len(servers),
                averages,
                [self.weight],
            )
            self.train = self.optimizer.minimize(loss, self.step)

    def session(self, *hooks, num_tokens=-1):
        sync = self.optimizer.make_session_run_hook(self.is_chief, num_tokens)
        with self.graph.as_default():
            return tf.train.MonitoredTrainingSession(
                self.target, self.is_chief, hooks=[sync, *hooks], config=tf.ConfigProto(**CONFIG)
            )


def replicas(count, aggregate, **options):
    servers, _ = tf.test.create_local_cluster(count, 2)
    return [Replica(servers, task, aggregate, **options) for task in range(count)]


def at_once(function, *arguments):
    with ThreadPoolExecutor(len(arguments[0])) as threads:
        return list(threads.map(function, *arguments))


@pytest.mark.parametrize("resource", [False, True])
def test_ids_may_repeat_and_come_in_any_order(resource):
    pair = replicas(2, 2, resource=resource)
    batches = [([4, 1, 4, 0], [1, 2, 4, 8]), ([1, 5, 4, 1, 1], [10, 20, 40, 80, 160])]
    with pair[0].session(num_tokens=0) as chief, pair[1].session() as other:

        def hand_in(replica, session, batch):
            return session.run(replica.train, {replica.ids: batch[0], replica.rows: batch[1]})

        assert at_once(hand_in, pair, [chief, other], batches) == [1, 1]
        assert chief.run(pair[0].table).tolist() == [8, (2 + 250) / 2, 0, 0, (5 + 40) / 2, 20]
        assert at_once(hand_in, pair, [chief, other], [([], []), ([2], [3])]) == [2, 2]
        assert chief.run(pair[0].table)[2] == 3


def test_a_backup_workers_late_gradient_is_dropped():
    trio = replicas(3, 2)
    with trio[0].session(num_tokens=0) as a, trio[1].session() as b, trio[2].session() as late:

        def hand_in(replica, session, slope):
            return session.run(replica.train, {replica.slope: slope})

        assert at_once(hand_in, trio[:2], [a, b], [1, 3]) == [1, 1]
        assert hand_in(trio[2], late, 1000) == 1
        assert at_once(hand_in, trio[1:], [b, late], [10, 30]) == [2, 2]
        assert a.run(trio[0].weight) == 2 + 20


@pytest.mark.parametrize(("workers", "aggregate"), [(2, 2), (3, 2), (2, 3), (4, 4)])
def test_a_job_ends_on_every_worker_at_its_last_step(workers, aggregate):
    def work(replica):
        with replica.session(tf.train.StopAtStepHook(last_step=40)) as session:
            while not session.should_stop():
                session.run(replica.train)

    for _ in range(3):
        job, threads_before = replicas(workers, aggregate), threading.active_count()
        at_once(work, job)
        assert 40 <= tf.Session(job[0].target, job[0].graph).run(job[0].step) <= 42
        assert threading.active_count() == threads_before


@pytest.mark.parametrize("steps", [(30, 3), (3, 10**6)])
def test_a_job_ends_whichever_worker_stops_first(steps):
    def work(replica, count):
        done = 0
        with replica.session(num_tokens=0) as session:
            while done < count:
                session.run(replica.train)
                done += 1
        return done

    chief, other = at_once(work, replicas(2, 2), steps)
    assert chief == steps[0] and other < 10**6


def test_the_supervisors_way_works_and_ends():
    def work(replica):
        optimizer = replica.optimizer
        with replica.graph.as_default():
            first_tokens = optimizer.get_init_tokens_op(0)
            start = optimizer.chief_init_op if replica.is_chief else optimizer.local_step_init_op
            supervisor = tf.train.Supervisor(
                is_chief=replica.is_chief,
                local_init_op=start,
                ready_for_local_init_op=optimizer.ready_for_local_init_op,
            )
        with supervisor.managed_session(replica.target, tf.ConfigProto(**CONFIG)) as session:
            if replica.is_chief:
                session.run(first_tokens)
                supervisor.start_queue_runners(session, [optimizer.get_chief_queue_runner()])
            while session.run(replica.train) < (20 if replica.is_chief else 5):
                pass
            return session.run(replica.weight)

    assert at_once(work, replicas(2, 2))[0] == 20


def test_averages_follow_each_update():
    averages = tf.train.ExponentialMovingAverage(0.5)
    (alone,) = replicas(1, 1, averages=averages)
    with alone.session(num_tokens=0) as session:
        for _ in range(2):
            session.run(alone.train)
        assert session.run(averages.average(alone.weight)) == 1.25


def test_misuse_is_refused():
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.AdamOptimizer(), 3, 1, replica_id=0)
    loss = tf.square(tf.Variable(1.0))
    with pytest.raises(ValueError, match="minimize first"):
        optimizer.get_init_tokens_op()
    with pytest.raises(ValueError, match="Global step"):
        optimizer.minimize(loss)
    optimizer.minimize(loss, tf.train.get_or_create_global_step())
    assert optimizer.get_slot_names() == ["m", "v"]
    with pytest.raises(ValueError, match="Too few tokens"):
        optimizer.get_init_tokens_op(1)


def accumulate(tf, reduction):
    dense = tf.ConditionalAccumulator(tf.float32, [2], reduction_type=reduction)
    sparse = tf.SparseConditionalAccumulator(tf.float32, [4, 1], reduction_type=reduction)
    rows = tf.IndexedSlices(tf.constant([[4.0], [8.0]]), tf.constant([1, 3]), tf.constant([4, 1]))
    with tf.Session() as session:
        session.run([dense.set_global_step(2), sparse.set_global_step(2)])
        for step, value in ((1, 100.0), (2, 1.0), (3, 2.0)):
            session.run(dense.apply_grad([value, -value], step))
            session.run(sparse.apply_grad([0, 1], [[value], [value]], [4, 1], step))
        session.run(sparse.apply_indexed_slices_grad(rows, 2))
        counts = session.run([dense.num_accumulated(), sparse.num_accumulated()])
        taken = session.run([dense.take_grad(1), sparse.take_indexed_slices_grad(2)])
        return counts, taken, dense.name, sparse.name


@pytest.mark.parametrize("reduction", ["MEAN", "SUM"])
def test_accumulators_match_stock(stock, reduction):
    stock.check(accumulate, reduction, rtol=1e-6)
