"""A wide-and-deep click model with tables partitioned over three ps tasks.

Ftrl on the wide table, Adagrad on the item table, Adam on the user table and the
dense layers. The first steps must match numpy weight for weight; then two workers
train at once and the held-out AUC must be good.
"""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

USERS, ITEMS, CROSSES, DIM, HIDDEN, BATCH, BAG = 50, 101, 64, 4, 8, 128, 3
workers, _ = tf.test.create_local_cluster(num_workers=2, num_ps=3)
rng = np.random.RandomState(5)
START = {
    name: (rng.randn(*shape) * scale).astype(np.float32)
    for name, shape, scale in [
        ("wide", [CROSSES, 1], 0),
        ("user", [USERS, DIM], 0.2),
        ("item", [ITEMS, DIM], 0.2),
        ("w1", [2 * DIM, HIDDEN], 0.5),
        ("b1", [HIDDEN], 0.1),
        ("w2", [HIDDEN, 1], 0.5),
    ]
}
TRUTH = rng.randn(USERS) * 1.5, rng.randn(ITEMS) * 2, rng.randn(CROSSES) * (np.arange(CROSSES) < 32)


def clicks(rng, count):
    """A user, a bag of 1 to 3 items, two crossed features, a label."""
    user, item = rng.randint(USERS, size=count), rng.randint(ITEMS, size=[count, BAG])
    present = np.arange(BAG) <= rng.randint(BAG, size=[count, 1])
    cross = rng.randint(CROSSES, size=[count, 2])
    odds = (
        TRUTH[0][user] + (TRUTH[1][item] * present).sum(1) / present.sum(1) + TRUTH[2][cross].sum(1)
    )
    return (
        user,
        item,
        present,
        cross,
        (rng.rand(count) < 1 / (1 + np.exp(-odds))).astype(np.float32),
    )


class Replica:
    def __init__(self, index):
        setter = tf.train.replica_device_setter(
            ps_tasks=3, worker_device="/job:worker/task:%d" % index
        )
        with tf.Graph().as_default(), tf.device(setter):
            v = {
                name: tf.get_variable(
                    name,
                    initializer=tf.constant(value),
                    use_resource=name == "user",
                    partitioner=tf.fixed_size_partitioner(3) if len(value) > 10 else None,
                )
                for name, value in START.items()
            }
            assert len({part.device for part in v["item"]}) == 3
            self.user, self.label = (
                tf.placeholder(tf.int64, [None]),
                tf.placeholder(tf.float32, [None]),
            )
            self.item, self.cross = tf.sparse_placeholder(tf.int64), tf.sparse_placeholder(tf.int64)
            deep = tf.concat(
                [
                    tf.nn.embedding_lookup(v["user"], self.user, partition_strategy="div"),
                    tf.nn.embedding_lookup_sparse(
                        v["item"], self.item, None, "div", combiner="mean"
                    ),
                ],
                1,
            )
            wide = tf.nn.embedding_lookup_sparse(v["wide"], self.cross, None, "div", combiner="sum")
            logits = tf.squeeze(
                tf.matmul(tf.nn.relu(tf.matmul(deep, v["w1"]) + v["b1"]), v["w2"]) + wide, 1
            )
            self.chance = tf.sigmoid(logits)
            self.loss = tf.reduce_mean(
                tf.nn.sigmoid_cross_entropy_with_logits(labels=self.label, logits=logits)
            )
            groups = [
                (tf.train.FtrlOptimizer(0.5, l1_regularization_strength=0.01), list(v["wide"])),
                (tf.train.AdagradOptimizer(0.5), list(v["item"])),
                (tf.train.AdamOptimizer(0.02), list(v["user"]) + [v["w1"], v["b1"], v["w2"]]),
            ]
            first = groups[0][0]
            pairs = first.compute_gradients(self.loss, gate_gradients=first.GATE_GRAPH)
            gradient = {variable.name: g for g, variable in pairs}
            assert all(
                isinstance(gradient[p.name], tf.IndexedSlices)
                for n in ("wide", "user", "item")
                for p in v[n]
            )
            self.update = tf.group(
                *[o.apply_gradients([(gradient[p.name], p) for p in ps]) for o, ps in groups]
            )
            self.weights = {name: tf.convert_to_tensor(variable) for name, variable in v.items()}
            self.auc, self.count_auc = tf.metrics.auc(self.label, self.chance)
            self.init = tf.group(
                tf.global_variables_initializer(), tf.local_variables_initializer()
            )
            self.sess = tf.Session(workers[index].target)

    def run(self, fetches, batch):
        user, item, present, cross, label = batch
        return self.sess.run(
            fetches,
            {
                self.user: user,
                self.label: label,
                self.item: tf.SparseTensorValue(np.argwhere(present), item[present], item.shape),
                self.cross: tf.SparseTensorValue(
                    np.argwhere(cross >= 0), cross.ravel(), cross.shape
                ),
            },
        )


def reference(p, batch):
    user, item, present, cross, label = batch
    share = (present / present.sum(1, keepdims=True))[:, :, None]
    deep = np.hstack([p["user"][user], (p["item"][item] * share).sum(1)])
    hidden = np.maximum(deep @ p["w1"] + p["b1"], 0)
    logits = (hidden @ p["w2"] + p["wide"][cross].sum(1))[:, 0]
    d = (1 / (1 + np.exp(-logits)) - label)[:, None] / len(label)
    dhidden = d @ p["w2"].T * (hidden > 0)
    duser, ditem = np.hsplit(dhidden @ p["w1"].T, 2)
    g = {name: np.zeros_like(value) for name, value in p.items()}
    g.update(w1=deep.T @ dhidden, b1=dhidden.sum(0), w2=hidden.T @ d)
    np.add.at(g["user"], user, duser)
    np.add.at(g["item"], item, ditem[:, None] * share)
    np.add.at(g["wide"], cross, d[:, None])
    return (np.logaddexp(0, logits) - label * logits).mean(), logits, g


replicas = [Replica(0), Replica(1)]
chief = replicas[0]
chief.sess.run(chief.init)
p = {name: value.astype(np.float64) for name, value in START.items()}
first = {name: np.zeros_like(value) for name, value in p.items()}
second = {
    name: np.full_like(value, 0.1 if name in ("wide", "item") else 0) for name, value in p.items()
}
for t in range(1, 7):  # The workers take turns.
    batch, replica = clicks(rng, BATCH), replicas[t % 2]
    want_loss, _, grads = reference(p, batch)
    np.testing.assert_allclose(
        replica.run([replica.loss, replica.update], batch)[0], want_loss, rtol=1e-4
    )
    for name, g in grads.items():
        if name == "wide":
            first[name] += (
                g - (np.sqrt(second[name] + g * g) - np.sqrt(second[name])) / 0.5 * p[name]
            )
            second[name] += g * g
            p[name] = (
                (np.clip(first[name], -0.01, 0.01) - first[name]) * 0.5 / np.sqrt(second[name])
            )
        elif name == "item":
            second[name] += g * g
            p[name] -= 0.5 * g / np.sqrt(second[name])
        else:
            first[name], second[name] = (
                0.9 * first[name] + 0.1 * g,
                0.999 * second[name] + 0.001 * g * g,
            )
            p[name] -= (
                0.02
                * np.sqrt(1 - 0.999**t)
                / (1 - 0.9**t)
                * first[name]
                / (np.sqrt(second[name]) + 1e-8)
            )
for name, got in chief.sess.run(chief.weights).items():
    np.testing.assert_allclose(got, p[name], atol=2e-4, err_msg=name)


def train(replica, rng):
    for _ in range(50):
        replica.run(replica.update, clicks(rng, BATCH))


harness.in_threads(*[lambda i=i: train(replicas[i], np.random.RandomState(i)) for i in range(2)])
held_out = clicks(rng, 2000)
chance, _ = chief.run([chief.chance, chief.count_auc], held_out)
_, logits, _ = reference(chief.sess.run(chief.weights), held_out)
np.testing.assert_allclose(chance, 1 / (1 + np.exp(-logits)), atol=1e-5)
auc = (chance[held_out[4] == 1, None] > chance[None, held_out[4] == 0]).mean()
assert auc > 0.82 and abs(chief.sess.run(chief.auc) - auc) < 0.005, auc
harness.passed("6 steps match numpy, AUC %.3f after 100 asynchronous ones" % auc)
