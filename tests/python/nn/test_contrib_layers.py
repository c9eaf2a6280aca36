"""tf.contrib.layers and HParams. Only TensorFlow 1.15 has them, so each call is held to what 2.15
computes from other functions, on variables with the names that 1.15 gives."""

import pytest

import shoal.v1 as tf
from support.models import observe_model
from support.oracle import assert_same

contrib = tf.contrib.layers
BY_HAND = """
relu, ones, zeros = tf.nn.relu, tf.ones_initializer(), tf.zeros_initializer()
def get(name, shape, start=None, **options):
    return tf.get_variable(name, shape, initializer=start, **options)
def linear(h, scope, units, **options):
    return tf.tensordot(h, get(scope + "/weights", [h.shape[-1], units], **options), 1)
def dense(h, scope, units, **options):
    return linear(h, scope, units, **options) + get(scope + "/biases", [units], zeros)
def norm(h, name="BatchNorm", momentum=0.999, scale=False, **options):
    return tf.layers.batch_normalization(h, -1, momentum, scale=scale, name=name, **options)
def norm_rows(h, *args, **options):
    return norm(h[:, None, None], *args, **options)[:, 0, 0]
def layer_norm(h, axes, shape):
    beta, gamma = get("LayerNorm/beta", shape, zeros), get("LayerNorm/gamma", shape, ones)
    return tf.nn.batch_normalization(h, *tf.nn.moments(h, axes, keep_dims=True), beta, gamma, 1e-12)
"""
UPDATES = ", tf.get_collection('update_ops')"
PAIRS = [
    ("c.fully_connected(s, 2)", "relu(dense(s, 'fully_connected', 2))"),
    (
        "c.fully_connected(x, 2, None, weights_regularizer=c.l2_regularizer(0.5), scope='a'), "
        "tf.losses.get_regularization_loss()",
        "dense(x, 'a', 2, regularizer=lambda w: tf.reduce_sum(w * w) / 4), "
        "tf.losses.get_regularization_loss()",
    ),
    (
        "c.fully_connected(s, 2, normalizer_fn=c.batch_norm, normalizer_params={'decay': 0.5})",
        "relu(norm(linear(s, 'fully_connected', 2), 'fully_connected/BatchNorm', 0.5, training=1))",
    ),
    (
        "c.stack(x, c.fully_connected, [3, (2, None)])",
        "dense(relu(dense(x, 'Stack/fully_connected_1', 3)), 'Stack/fully_connected_2', 2)",
    ),
    (
        "c.repeat(x, 2, c.linear, 2, scope='r')",
        "dense(dense(x, 'r/r_1', 2), 'r/r_2', 2)",
    ),
    (
        "c.batch_norm(x, 0.5, scale=True, scope='n')" + UPDATES,
        "norm_rows(x, 'n', 0.5, True, training=True)" + UPDATES,
    ),
    (
        "c.batch_norm(s, 0.5, is_training=tf.constant(True), activation_fn=tf.tanh)" + UPDATES,
        "tf.tanh(norm(s, momentum=0.5, training=True))" + UPDATES,
    ),
    ("c.batch_norm(image, is_training=False)", "norm(image)"),
    (
        "c.batch_norm(x, 0.5, fused=False, trainable=False)",
        "norm(x, momentum=0.5, training=True, trainable=False)",
    ),
    ("c.layer_norm(s)", "layer_norm(s, [1, 2], [5])"),
    ("c.layer_norm(s, begin_norm_axis=-1, begin_params_axis=1)", "layer_norm(s, [2], [3, 5])"),
    (
        "c.dropout(x, 0.7, seed=1), c.dropout(x, 0.7, is_training=False), c.flatten(s)",
        "tf.nn.dropout(x, 0.7, seed=1), x, tf.reshape(s, [-1, 15])",
    ),
    (
        "c.embed_sequence(ids, 6, 2), c.softmax(s), c.one_hot_encoding(ids, 6)",
        "tf.gather(get('EmbedSequence/embeddings', [6, 2]), ids), tf.nn.softmax(s), "
        "tf.one_hot(ids, 6)",
    ),
    (
        "c.l1_regularizer(2.0)(x), c.l1_l2_regularizer(0.0, 3.0)(x), c.l2_regularizer(0.0)(x)",
        "2 * tf.reduce_sum(abs(x)), 1.5 * tf.reduce_sum(x * x), None",
    ),
    (
        "c.apply_regularization(c.l1_l2_regularizer(), [x, y])",
        "total = tf.reduce_sum(abs(x) + abs(y) + (x * x + y * y) / 2)\n"
        "tf.add_to_collection('regularization_losses', total)\ntotal",
    ),
    (
        "c.xavier_initializer(seed=1)([2, 3, 4]), c.xavier_initializer(False, 1)([4])",
        "tf.random_uniform([2, 3, 4], -(3 / 7) ** 0.5, (3 / 7) ** 0.5, seed=1), "
        "tf.truncated_normal([4], 0, (1.3 / 4) ** 0.5, seed=1)",
    ),
    (
        "[c.variance_scaling_initializer(*a, seed=1)([2, 3]) for a in [(), (4, 'FAN_OUT', True)]]",
        "tf.truncated_normal([2, 3], 0, 1.3**0.5, seed=1), "
        "tf.random_uniform([2, 3], -2, 2, seed=1)",
    ),
    (
        "with tf.contrib.framework.arg_scope([c.fully_connected], activation_fn=tf.tanh):\n"
        "    h = c.fully_connected(c.fully_connected(x, 3), 2, activation_fn=None)\n"
        "c.fully_connected(h, 2, scope='last')",
        "h = dense(tf.tanh(dense(x, 'fully_connected', 3)), 'fully_connected_1', 2)\n"
        "relu(dense(h, 'last', 2))",
    ),
    (
        "loss = tf.reduce_sum(tf.get_variable('w', [5]) * x)\n"
        "c.optimize_loss(loss, None, 0.1, 'SGD', None, {'w:0': 2.0}, 0.5).op",
        "w = get('w', [5])\nrate = get('OptimizeLoss/learning_rate', [], trainable=False)\n"
        "w.assign_sub(rate * tf.clip_by_norm(2 * tf.reduce_sum(x, 0), 0.5)).op",
    ),
]


@pytest.mark.parametrize(("call", "by_hand"), PAIRS, ids=[call[:40] for call, _ in PAIRS])
def test_a_call_equals_its_formula(stock_2_15, call, by_hand):
    ours = observe_model(tf, "c = tf.contrib.layers\n" + call)
    assert_same(ours, stock_2_15.run(observe_model, BY_HAND + by_hand), 1e-4, 2e-5)


def names_in(key):
    return [member.op.name for member in tf.get_collection(key)]


def test_variables_and_outputs_join_their_collections_once():
    options = {"variables_collections": {"weights": ["w"]}, "outputs_collections": "out"}
    for _ in range(2):
        contrib.fully_connected(tf.ones([1, 2]), 2, scope="a", reuse=tf.AUTO_REUSE, **options)
    assert names_in(tf.GraphKeys.MODEL_VARIABLES) == ["a/weights", "a/biases"]
    assert names_in("w") == ["a/weights"] and names_in("out") == ["a/Relu", "a_1/Relu"]


@pytest.mark.parametrize(("debias", "mean"), [(False, 1), (True, 2)])
def test_without_a_collection_batch_norm_updates_its_averages_itself(debias, mean):
    training = tf.placeholder(tf.bool, [])
    options = {"updates_collections": None, "zero_debias_moving_mean": debias}
    y = contrib.batch_norm([[1.0], [3.0]], 0.5, is_training=training, **options)
    assert not tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for mode in (False, True, False):
            session.run(y, {training: mode})
        averages = session.run(["BatchNorm/moving_mean:0", "BatchNorm/moving_variance:0"])
    assert averages == [mean, 1.5]


def test_optimize_loss_counts_steps_and_runs_the_updates():
    w, updates = tf.Variable(1.0, name="w"), tf.Variable(0, trainable=False)
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, updates.assign_add(1))
    step = tf.train.get_or_create_global_step()
    train = contrib.optimize_loss(
        3 * w, step, 0.2, "Adam", learning_rate_decay_fn=lambda r, _: r / 2
    )
    assert "OptimizeLoss/w/Adam" in names_in(tf.GraphKeys.GLOBAL_VARIABLES)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train)
        assert session.run([w, updates, step]) == pytest.approx([0.9, 1, 1])


@pytest.mark.parametrize(
    ("attempt", "error"),
    [
        (lambda: contrib.l2_regularizer(1), ValueError),
        (lambda: contrib.l1_regularizer(-1.0), ValueError),
        (lambda: contrib.apply_regularization(contrib.l2_regularizer(0.1)), ValueError),
        (lambda: contrib.variance_scaling_initializer(mode="fan_in"), TypeError),
        (lambda: contrib.batch_norm([[1.0]], renorm=True), NotImplementedError),
        (lambda: contrib.batch_norm([[1.0]], batch_weights=[1.0]), NotImplementedError),
        (lambda: contrib.optimize_loss(1.0, None, 0.1, "adam"), ValueError),
        (lambda: tf.contrib.slim.arg_scope([tf.add], name="a").__enter__(), ValueError),
    ],
)
def test_mistakes_are_refused(attempt, error):
    with pytest.raises(error):
        attempt()


def settings():
    return tf.contrib.training.HParams(steps=1, rate=0.5, model="x", units=[1], norm=True, any=None)


def test_hyperparameters_keep_their_types():
    hparams = settings().parse("steps=2, rate=3,model=wide and deep,units=[3, 4],norm=false")
    hparams.set_hparam("any", 3)
    hparams.add_hparam("depth", 2)
    hparams.del_hparam("steps")
    text = '{"any": 3, "depth": 2, "model": "wide and deep", "norm": false, "rate": 3.0, "units": '
    assert hparams.to_json(sort_keys=True) == text + "[3, 4]}"
    assert hparams.parse_json('{"rate": 2}').rate == 2.0 and type(hparams.rate) is float
    assert ("depth" in hparams, "steps" in hparams, hparams.get("steps", 7)) == (True, False, 7)
    small = tf.contrib.training.HParams(b=1, a="x")
    assert (str(small), repr(small)) == ("b=1,a=x", "HParams([('a', 'x'), ('b', 1)])")


@pytest.mark.parametrize(
    "text", ["size=1", "steps=1.5", "steps=1,steps=2", "steps=[1]", "units=1", "steps", "norm=no"]
)
def test_a_bad_hyperparameter_is_named(text):
    with pytest.raises(ValueError, match=text.partition("=")[0]):
        settings().parse(text)
