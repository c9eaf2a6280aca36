import numpy as np
import pytest


def with_gradients(tf, expressions):
    """Each expression's value, known rank, and gradients for the float tensors that it names."""
    random = np.random.RandomState(0)

    def floats(*shape):
        return tf.constant(random.randn(*shape).astype(np.float32))

    names = {
        "matrix": floats(4, 6),
        "cube": floats(2, 3, 4),
        "images": floats(2, 5, 6, 3),
        "kernel": floats(3, 2, 3, 4),
        "weights": floats(6, 3),
        "triple": floats(3),
        "other": floats(3),
        "edges": tf.constant([-200.0, -1.0, 0.0, 0.0, 30.0, 200.0]),
        "chances": tf.constant(random.dirichlet([1] * 6, 4).astype(np.float32)),
        "pairs": tf.constant([[1, 2], [5, 0]], tf.int64),
        "classes": tf.constant([5, 0, 2, 2]),
    }
    results = {}
    for text in expressions:
        outputs = eval(text, {"tf": tf, "nn": tf.nn, "np": np, **names})
        outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
        first = outputs[0]
        inputs = [x for name, x in names.items() if name in text and x.dtype.is_floating]
        gradients = []
        if first.dtype.is_floating:
            gradients = tf.gradients(tf.reduce_sum(tf.tanh(first / 3 + 0.5)), inputs)
        dense = ["none" if g is None else g for g in gradients]
        rank = -1 if first.shape.ndims is None else first.shape.ndims
        results[text] = outputs, [tf.convert_to_tensor(x) for x in [rank, *dense]]
    with tf.Session() as session:
        return session.run(results)


GROUPS = {
    "activations": [
        *(f"nn.{name}(matrix * 4)" for name in ("relu", "relu6", "elu", "selu", "softplus")),
        *(f"nn.{name}(cube)" for name in ("softsign", "sigmoid", "tanh", "swish", "crelu")),
        "nn.l2_loss(cube)",
        "nn.leaky_relu(cube)",
        "nn.leaky_relu(matrix, 0.3)",
        "nn.softmax(cube)",
        "nn.softmax(cube, 0)",
        "nn.log_softmax(cube, dim=-2)",
        "nn.bias_add(images, triple)",
        "nn.xw_plus_b(matrix, weights, triple)",
        "nn.relu_layer(matrix, weights, triple)",
        "nn.top_k(cube, 2)",
        "nn.in_top_k(matrix, classes, 3)",
        "tf.stop_gradient(nn.zero_fraction(edges))",
    ],
    "dropout": [
        "nn.dropout(cube, 0.75, seed=1)",
        "nn.dropout(cube, rate=tf.constant(0.5), seed=2)",
        "nn.dropout(cube, rate=0.5, noise_shape=[None, 1, 4], seed=3)",
        "nn.dropout(cube, keep_prob=1.0)",
    ],
    "cross entropy": [
        "nn.sigmoid_cross_entropy_with_logits(labels=chances, logits=matrix)",
        "nn.sigmoid_cross_entropy_with_logits(labels=[0, 1, 0, 1, 1, 0.0], logits=edges)",
        "nn.weighted_cross_entropy_with_logits(chances, matrix, 3.0)",
        "nn.softmax_cross_entropy_with_logits(labels=chances, logits=matrix)",
        "nn.softmax_cross_entropy_with_logits_v2(chances, matrix)",
        "nn.softmax_cross_entropy_with_logits_v2(nn.softmax(-cube, 0), cube, axis=0)",
        "nn.sparse_softmax_cross_entropy_with_logits(labels=classes, logits=matrix)",
        "nn.sparse_softmax_cross_entropy_with_logits(labels=[[0, 1, 2], [3, 3, 0]], logits=cube)",
    ],
    "images": [
        "nn.conv2d(images, kernel, [1, 2, 1, 1], 'SAME')",
        "nn.conv2d(images, filters=kernel, strides=2, padding='VALID')",
        "nn.conv2d(images, kernel, 1, [[0, 0], [1, 2], [0, 1], [0, 0]])",
        "nn.conv1d(images[0], kernel[0], 2, 'SAME')",
        "nn.max_pool(images, [1, 2, 2, 1], [1, 2, 2, 1], 'SAME')",
        "nn.avg_pool(images, 3, [2, 1], 'SAME')",
        "nn.lrn(images, 1, 2.0, 0.5, 0.75)",
    ],
    "normalization": [
        "nn.l2_normalize(cube, 1)",
        "nn.l2_normalize(matrix * 0)",
        "nn.moments(cube, [0, 2])",
        "nn.moments(cube, [1], keep_dims=True)[::-1]",
        "nn.batch_normalization(images, triple, other * other, triple, other, 0.01)",
        "nn.batch_normalization(images, triple, other * other, None, None, 0.01)",
        "nn.fused_batch_norm(images, triple, other)",
        "nn.fused_batch_norm(images, triple, other, [1.0] * 3, [2.0] * 3, is_training=False)[0]",
    ],
    "sampling": [
        "nn.log_uniform_candidate_sampler([[1], [7]], 1, 4, True, 9, seed=1)",
        "nn.uniform_candidate_sampler([[1], [7]], 1, 4, False, 9, seed=1)",
        "nn.compute_accidental_hits([[1, 2], [7, 3]], [3, 1, 5], 2)",
        *(
            f"nn.{loss}(weights, edges / 99, pairs, cube[:, :, 0], 3, 6, 2, "
            f"([2, 4, 0], [[0.5, 0.1], [0.2, 0.9]], [0.1, 0.3, 0.9]), {remove_hits})"
            for loss in ("nce_loss", "sampled_softmax_loss")
            for remove_hits in (False, True)
        ),
        "nn.sampled_softmax_loss(weights, edges / 99, pairs[:, :1], cube[:, :, 0], 3, 6, seed=4)",
    ],
}


@pytest.mark.parametrize("group", GROUPS)
def test_values_and_gradients_match_stock(stock, group):
    stock.check(with_gradients, GROUPS[group], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "nn.dropout(cube, rate=1.0)",
        "nn.dropout(cube, 0.5, rate=0.5)",
        "nn.dropout(classes, 0.5)",
        "nn.softmax(cube, axis=0, dim=0)",
        "nn.sigmoid_cross_entropy_with_logits(labels=triple, logits=matrix)",
        "nn.sigmoid_cross_entropy_with_logits(logits=matrix)",
        "nn.sparse_softmax_cross_entropy_with_logits(labels=[[1]] * 4, logits=matrix)",
        "nn.max_pool(images, [1, 2, 2], 1, 'SAME')",
        "tf.losses.mean_squared_error(matrix, chances, triple)",
        "tf.losses.mean_squared_error(matrix, weights)",
        "tf.losses.mean_squared_error(matrix, chances, reduction='most')",
        "tf.losses.cosine_distance(matrix, chances)",
        "tf.metrics.auc(classes, chances[:, 0], curve='S')",
    ],
)
def test_misuse_fails_as_on_stock(stock, text):
    stock.check_fails(with_gradients, [text])


LOSSES = [
    *(
        f"tf.losses.{loss}(chances, matrix{weights})"
        for loss in (
            "absolute_difference",
            "mean_squared_error",
            "huber_loss",
            "hinge_loss",
            "sigmoid_cross_entropy",
        )
        for weights in ("", ", 2.5", ", [[1.0], [0.0], [3.0], [0.5]]")
    ),
    *(
        f"tf.losses.mean_squared_error(chances, matrix, {w}, reduction=tf.losses.Reduction.{r})"
        for r in ("NONE", "SUM", "MEAN", "SUM_OVER_BATCH_SIZE", "SUM_OVER_NONZERO_WEIGHTS")
        for w in ("1.0", "0.0", "[[0, 1, 2, 0, 4, 5]]")
    ),
    "tf.losses.log_loss(chances, nn.sigmoid(matrix))",
    "tf.losses.huber_loss(chances, matrix, delta=0.3)",
    "tf.losses.cosine_distance(chances, matrix, 1)",
    "tf.losses.sigmoid_cross_entropy(chances, matrix, label_smoothing=0.2)",
    "tf.losses.softmax_cross_entropy(chances, matrix, [1, 0, 2, 1], label_smoothing=0.2)",
    "tf.losses.sparse_softmax_cross_entropy(classes, matrix)",
    "tf.losses.sparse_softmax_cross_entropy(classes[:, None], matrix, [[1.0], [0], [2], [1]])",
    "tf.losses.compute_weighted_loss(tf.cast(cube, tf.float64), 2)",
    "tf.losses.mean_squared_error(matrix[:0], matrix[:0])",
]


def test_losses_match_stock(stock):
    stock.check(with_gradients, LOSSES, rtol=1e-4, atol=1e-5)


def collected_losses(tf):
    tf.get_variable("w", initializer=[3.0, 4.0], regularizer=tf.nn.l2_loss)
    with tf.name_scope("tower"):
        tf.losses.absolute_difference([1.0], [3.0])
    tf.losses.absolute_difference([1.0], [9.0], loss_collection=None)
    tf.losses.add_loss(tf.constant(0.25))
    totals = [
        tf.losses.get_total_loss(),
        tf.losses.get_total_loss(False),
        tf.losses.get_regularization_loss(),
        tf.losses.get_losses("tower"),
    ]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(totals)


def test_losses_are_collected_as_on_stock(stock):
    stock.check(collected_losses)


def metrics(tf, weighted):
    labels, chances = tf.placeholder(tf.float32, [None, 1]), tf.placeholder(tf.float32, [None])
    weights = tf.placeholder(tf.float32, [None])
    given = {"weights": weights if weighted else None}
    m = tf.metrics
    made = [m.mean(chances, **given, metrics_collections=["m"], updates_collections=["u"])]
    for name in ("mean_absolute_error", "mean_squared_error", "root_mean_squared_error", "auc"):
        made.append(getattr(m, name)(labels, chances, **given))
    for name in ("accuracy", "precision", "recall", "true_positives", "true_negatives"):
        made.append(getattr(m, name)(labels, tf.round(chances), **given))
    for name in ("false_positives", "false_negatives"):
        made.append(getattr(m, name)(labels, tf.round(chances), **given, name="my_" + name))
    made += [
        m.auc(labels, chances, **given, num_thresholds=9, curve="PR"),
        m.auc(labels, chances, **given, num_thresholds=9, summation_method="minoring"),
        m.auc(labels, chances, **given, thresholds=[0.7, 0.2], summation_method="majoring"),
    ]
    assert [tf.get_collection("m"), tf.get_collection("u")] == [[x] for x in made[0]]
    assert not tf.global_variables()
    random = np.random.RandomState(0)
    values, updates = zip(*made, strict=True)
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        results = [session.run(values)]
        for size in (40, 0, 25):
            truth = random.randint(2, size=[size, 1])
            guesses = 0.3 * truth[:, 0] + 0.7 * random.rand(size)
            feeds = {labels: truth, chances: guesses, weights: random.rand(size)}
            results += [session.run(updates, feeds), session.run(values)]
    return results, sorted(v.op.name for v in tf.get_collection(tf.GraphKeys.METRIC_VARIABLES))


@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_match_stock(stock, weighted):
    stock.check(metrics, weighted, rtol=1e-5, atol=1e-6)
