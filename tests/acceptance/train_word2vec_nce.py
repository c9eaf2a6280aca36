"""Skip-gram with tf.nn.nce_loss on tables partitioned (mod) over two ps tasks.

The loss is exact for given samples, the sampler follows its law, and after
training the nearest neighbour of a word is a word of the same topic.
"""

import harness
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

WORDS, TOPICS, DIM, SAMPLED = 60, 6, 12, 8
(worker,), _ = tf.test.create_local_cluster(num_workers=1, num_ps=2)
rng = np.random.RandomState(6)
topic = np.arange(WORDS) // (WORDS // TOPICS)
tf.set_random_seed(6)

with tf.device(tf.train.replica_device_setter(ps_tasks=2)):
    with tf.variable_scope("tables", partitioner=tf.fixed_size_partitioner(2)):
        tables = vectors, weights, biases = [
            list(v)
            for v in (
                tf.get_variable(
                    "vectors", [WORDS, DIM], initializer=tf.random_uniform_initializer(-0.5, 0.5)
                ),
                tf.get_variable(
                    "weights", [WORDS, DIM], initializer=tf.random_normal_initializer(stddev=0.3)
                ),
                tf.get_variable("biases", [WORDS], initializer=tf.constant_initializer(-1.0)),
            )
        ]
    centre, context = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.int64, [None, 1])
    embedded = tf.nn.embedding_lookup(vectors, centre)
    drawn = tf.nn.log_uniform_candidate_sampler(context, 1, SAMPLED, True, WORDS)
    losses = tf.nn.nce_loss(
        weights, biases, context, embedded, SAMPLED, WORDS, sampled_values=drawn
    )
    loss = tf.reduce_mean(tf.nn.nce_loss(weights, biases, context, embedded, SAMPLED, WORDS))
    update = tf.train.GradientDescentOptimizer(2.0).minimize(loss)
    many = tf.nn.log_uniform_candidate_sampler(context, 1, 20000, False, WORDS)
    unit = tf.nn.l2_normalize(tf.nn.embedding_lookup(vectors, tf.range(WORDS)), 1)
    nearest = tf.nn.top_k(tf.matmul(unit, unit, transpose_b=True), 2).indices


def pairs(count):
    words = rng.randint(WORDS, size=count)
    near = topic[words] * (WORDS // TOPICS) + rng.randint(WORDS // TOPICS, size=count)
    return {centre: words, context: near[:, None]}


def joined(parts):  # Word i is row i // 2 of part i % 2.
    return np.stack(parts, 1).reshape((WORDS,) + parts[0].shape[1:])


with tf.Session(worker.target) as sess:
    sess.run(tf.global_variables_initializer())
    feed = pairs(16)
    law = np.log1p(1 / np.arange(1, WORDS + 1)) / np.log(WORDS + 1)
    samples, _, expected = sess.run(many, feed)
    assert np.abs(np.bincount(samples, minlength=WORDS) / 20000 - law).max() < 0.015
    np.testing.assert_allclose(expected, 20000 * law[samples], rtol=1e-4)

    e, w, b = (joined(parts) for parts in sess.run(tables))
    got, (noise, true_count, noise_count) = sess.run([losses, drawn], feed)
    assert len(set(noise)) == SAMPLED and set(noise) != set(sess.run(drawn, feed)[0])
    e, true = e[feed[centre]], feed[context][:, 0]
    true_logit = (e * w[true]).sum(1) + b[true] - np.log(true_count[:, 0])
    noise_logit = e @ w[noise].T + b[noise] - np.log(noise_count)
    np.testing.assert_allclose(
        got, np.logaddexp(0, -true_logit) + np.logaddexp(0, noise_logit).sum(1), rtol=1e-4
    )

    history = [sess.run([loss, update], pairs(128))[0] for _ in range(400)]
    assert np.mean(history[-50:]) < 0.75 * np.mean(history[:5]), (history[:5], history[-5:])
    neighbours = sess.run(nearest)
    np.testing.assert_array_equal(neighbours[:, 0], np.arange(WORDS))
    same = (topic[neighbours[:, 1]] == topic).mean()
    assert same >= 0.95, same

harness.passed("loss exact, %.0f%% of nearest neighbours share a topic" % (100 * same))
