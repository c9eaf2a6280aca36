"""Six optimizers, dense and sparse, on ref and on resource variables held by a ps.

Sparse gradients repeat ids (they are summed first) and skip rows (left alone,
except by Adam, which keeps moving every row).
"""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

RATE = 0.1


def sgd(w, g, s, t):
    return w - RATE * g, s


def momentum(w, g, s, t):
    velocity = 0.9 * s[0] + g
    return w - RATE * velocity, [velocity]


def adagrad(w, g, s, t):
    squares = s[0] + g * g
    return w - RATE * g / np.sqrt(squares), [squares]


def rmsprop(w, g, s, t):
    mean = 0.9 * s[0] + 0.1 * g * g
    velocity = 0.5 * s[1] + RATE * g / np.sqrt(mean + 1e-10)
    return w - velocity, [mean, velocity]


def adam(w, g, s, t):
    m, v = 0.9 * s[0] + 0.1 * g, 0.999 * s[1] + 0.001 * g * g
    return w - RATE * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 1e-8), [m, v]


def ftrl(w, g, s, t):
    squares = s[0] + g * g
    z = s[1] + g - (np.sqrt(squares) - np.sqrt(s[0])) / RATE * w
    return (np.clip(z, -1.5, 1.5) - z) / (np.sqrt(squares) / RATE + 2 * 0.2), [squares, z]


RULES = [  # Optimizer, numpy rule, slot names with their first values.
    (lambda: tf.train.GradientDescentOptimizer(RATE), sgd, {}),
    (lambda: tf.train.MomentumOptimizer(RATE, 0.9), momentum, {"momentum": 0}),
    (lambda: tf.train.AdagradOptimizer(RATE), adagrad, {"accumulator": 0.1}),
    (lambda: tf.train.RMSPropOptimizer(RATE, momentum=0.5), rmsprop, {"rms": 1, "momentum": 0}),
    (lambda: tf.train.AdamOptimizer(RATE), adam, {"m": 0, "v": 0}),
    (
        lambda: tf.train.FtrlOptimizer(
            RATE, l1_regularization_strength=1.5, l2_regularization_strength=0.2
        ),
        ftrl,
        {"accum": 0.1, "linear": 0},
    ),
]
(worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=2)
rng = np.random.RandomState(4)
start = rng.randn(7, 3).astype(np.float32)
batches = [
    (np.array(i), rng.randn(4, 3)) for i in ([0, 2, 2, 5], [1, 1, 1, 0], [5, 4, 2, 4], [3, 0, 3, 1])
]

cases = []
ids, targets = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.float32, [None, 3])
with tf.device(tf.train.replica_device_setter(ps_tasks=2)):
    for make, rule, slots in RULES:
        for resource in (False, True):
            for sparse in (False, True):
                v = tf.get_variable("v%d" % len(cases), initializer=start, use_resource=resource)
                rows = (
                    tf.nn.embedding_lookup(v, ids) if sparse else tf.matmul(tf.one_hot(ids, 7), v)
                )
                optimizer = make()
                pairs = optimizer.compute_gradients(tf.nn.l2_loss(rows - targets), [v])
                assert isinstance(pairs[0][0], tf.IndexedSlices) == sparse
                update = optimizer.apply_gradients(pairs)
                state = [v] + [optimizer.get_slot(v, name) for name in slots]
                assert v.op.type == ("VarHandleOp" if resource else "VariableV2")
                assert {s.device for s in state} == {v.device} and v.device.startswith("/job:ps")
                cases.append((rule, slots, resource, sparse, update, state))

with tf.Session(worker.target) as sess:
    sess.run(tf.global_variables_initializer())
    for i, y in batches:
        sess.run([c[4] for c in cases], {ids: i, targets: y})
    results = sess.run([c[5] for c in cases])

for (rule, slots, resource, sparse, _, _), got in zip(cases, results):
    state = [start.astype(np.float64)] + [np.full(start.shape, float(x)) for x in slots.values()]
    for t, (i, y) in enumerate(batches, 1):
        g = np.zeros(start.shape)
        np.add.at(g, i, state[0][i] - y)
        w, new_slots = rule(state[0], g, state[1:], t)
        touched = np.unique(i) if sparse and rule is not adam else slice(None)
        for old, new in zip(state, [w] + new_slots):
            old[touched] = new[touched]
    np.testing.assert_allclose(
        got,
        state,
        rtol=1e-4,
        atol=1e-5,
        err_msg="%s resource=%s sparse=%s" % (rule.__name__, resource, sparse),
    )

harness.passed("%d combinations match numpy, slots included" % len(cases))
