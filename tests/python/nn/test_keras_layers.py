"""Keras's layers and functions against 2.15: values, gradients, variables and collections."""

import pytest

import shoal.v1 as tf
from support.models import observe_model
from support.oracle import assert_same

LAYERS = """
L.Dense(3)(x), L.Dense(2, "relu", use_bias=False, name="head")(s), L.Dense(2, name="head")(x)
L.Dense(3, tf.nn.tanh, kernel_initializer="ones", bias_initializer=tf.constant_initializer(2))(x)
L.Dense(2)(tf.cast(x, tf.float64)), L.Dense(2, dtype="float64")(x), L.Dense(2, trainable=False)(x)
L.Dense(2)(tf.SparseTensor([[0, 1], [2, 0]], x[0, :2], [3, 4]))[0]
L.Embedding(6, 2)(ids), L.Embedding(6, 2, "ones", input_length=3)(tf.cast(ids, tf.float32))
[L.Activation(a)(3 * x) for a in "elu exponential gelu hard_sigmoid linear relu selu".split()]
[L.Activation(a)(3 * s) for a in "sigmoid softmax softplus softsign swish tanh".split()]
L.ReLU()(x), L.ReLU(0.5, 0.1, 0.2)(x), L.LeakyReLU()(x), L.ELU(0.5)(x)
L.PReLU()(x), L.PReLU("ones", shared_axes=[1])(s)
L.Softmax()(s), L.Softmax(1)(s), L.Softmax([1, 2])(s), L.Softmax()(s[..., 0], mask=ids > 0)
L.Dropout(0.5, seed=1)(x, training=True), L.Dropout(0.5)(x), L.Dropout(0.5)(x, training=False)
L.Dropout(0.5, [None, 1, 5], 2)(s, training=tf.constant(True))
L.SpatialDropout1D(0.5, seed=3)(s, training=True)
L.Flatten()(s), L.Flatten("channels_first")(image), L.Flatten()(x[:, 0])
L.Reshape([5, -1])(s), L.Permute([2, 1])(s), L.RepeatVector(2)(x)
L.Lambda(lambda p, k: p[0] * p[1] * k, arguments={"k": 2})([x, y]), L.Lambda(tf.tanh)(x)
[kind()([x, y, x]) for kind in (L.Add, L.Multiply, L.Average)], L.Subtract()([x, y])
L.Maximum()([x, y]), L.Minimum()([x, y]), L.Add()([s, x]), L.add([x, y]), L.multiply([s, t])
L.Concatenate()([x, y]), L.Concatenate(axis=1)([s, t]), L.concatenate([s, t], 2, name="both")
L.Dot(1)([x, y]), L.Dot([2, 1])([s, x]), L.Dot(-1, normalize=True)([s, t]), L.dot([s, t], 1)
L.Conv1D(2, 2)(s), L.Conv1D(2, 2, 2, "same", activation="tanh")(s)
L.Conv1D(2, 2, padding="causal", dilation_rate=2)(s), L.Conv2D(2, (2, 3), padding="same")(image)
L.MaxPooling1D()(s), L.AveragePooling1D(2, 1, "same")(s), L.MaxPool2D()(image)
L.AveragePooling2D((2, 1))(image), L.GlobalMaxPooling2D(keepdims=True)(image)
L.GlobalMaxPooling1D()(s), L.GlobalAveragePooling1D("channels_first")(s), L.GlobalAvgPool2D()(image)
L.LayerNormalization()(s), L.LayerNormalization([1, 2], 0.1)(s)
L.LayerNormalization(1, center=False)(s), L.LayerNormalization(scale=False)(x)
L.BatchNormalization()(x), L.BatchNormalization(1, scale=False)(s, training=True)
(n := L.BatchNormalization(momentum=0.5))(x, training=True), n.updates
(n := L.BatchNormalization(momentum=0.5))(image, training=True), n.updates
(n := L.BatchNormalization(trainable=False))(x, training=True), n.updates
(m := L.Masking()(s * tf.cast(ids[..., None] > 0, tf.float32))), m._keras_mask
tf.keras.Sequential([L.Dense(2), L.Dropout(0.5, seed=1), L.Dense(3)])(x, training=True)
tf.keras.Sequential([L.Dense(2, input_shape=[5]), L.Dense(3)])(x)
tf.keras.Sequential([L.InputLayer([5]), L.Dense(3)], "tower")(x)
tf.keras.Sequential([L.Embedding(6, 2, mask_zero=True), L.GlobalAveragePooling1D()])(ids)
[(i.name, i.shape.as_list(), i.dtype.name) for i in (L.Input([3]), tf.keras.Input((2,), 4, "q"))]
[c.name for c in (L.PReLU(), L.LeakyReLU(), L.Conv1D(1, 1), L.Conv1D(1, 1), L.Lambda(abs))]
L.Conv1D(2, 2).compute_output_shape([None, 4, 3]).as_list()
L.Concatenate().compute_output_shape([(None, 2), (None, 3)]).as_list()
L.Dense.from_config(L.Dense(2, "tanh", bias_initializer="ones", name="copy").get_config())(x)
tf.layers.dense(x, 2, "relu", kernel_initializer="ones"), L.Dense(2).name, L.Dense(2)(s)
tf.layers.batch_normalization(x, renorm_momentum=0.9, renorm_clipping=None)
"""

FUNCTIONS = """
K.mean(s, 1, True), K.mean(x > 0), K.sum(s, [0, 2]), K.max(x, -1), K.min(x), K.prod(x, 1)
K.var(x, 1), K.std(s, 0), K.any(ids, 1), K.all(ids, 1), K.argmax(x), K.argmin(x), K.cumsum(x, 1)
K.square(x), K.sqrt(x + 2), K.sqrt(K.constant(-1)), K.pow(x, 2), K.clip(x, -0.5, 0.2), K.abs(x)
K.relu(x, 0.1, 0.5), K.softmax(s, 1), K.l2_normalize(x, 1), K.dropout(x, 0.5, seed=1)
K.batch_dot(x, y), K.batch_dot(s, x), K.batch_dot(s, t, 2), K.batch_dot(s, t, (1, 1))
K.batch_dot(s, K.permute_dimensions(t, [0, 2, 1])), K.batch_dot(image, x, [1, 1])
K.dot(x, K.transpose(y)), K.dot(s, K.constant(np.ones([5, 2]))), K.dot(x, K.ones([2, 5, 3]))
K.repeat_elements(s, 2, 1), K.repeat_elements(s[:, :1], 3, 1), K.repeat(x, 2), K.tile(x[0], 2)
K.expand_dims(x), K.squeeze(s[:, :1], 1), K.flatten(s), K.concatenate([x, y]), K.reverse(s, 1)
K.int_shape(s), K.ndim(s), K.dtype(ids), K.floatx(), K.epsilon(), K.shape(s), K.cast(ids, "float32")
K.gather(x, lengths), K.one_hot(ids, 6), K.arange(3), K.stack([x, y], 1), K.zeros_like(x)
K.switch(s > 0, s, t), K.switch(x[0, 0] > 0, lambda: x, y), K.in_train_phase(x, y)
K.bias_add(s, K.variable(np.arange(5))), K.stop_gradient(x) * y, K.random_normal([2], seed=1)
K.binary_crossentropy(y * y, K.sigmoid(x)), K.binary_crossentropy(y * y, x * x)
[tf.keras.regularizers.get(r)(x) for r in ("l1", "l2", "l1_l2")], tf.keras.regularizers.l2(l=3)(x)
tf.keras.regularizers.l1_l2(0.5, 2)(x), tf.keras.regularizers.L1L2()(x)
[tf.keras.constraints.get(c)(3 * x) for c in ("max_norm", "non_neg", "unit_norm")]
tf.keras.initializers.Zeros()([2]), tf.keras.initializers.get("ones")([2])
tf.keras.preprocessing.sequence.pad_sequences([[1, 2, 3], [], [4]], 2).tolist()
tf.keras.preprocessing.sequence.pad_sequences([[[1, 2]], []], 2, "f", "post", "post", 9).tolist()
tf.keras.preprocessing.sequence.pad_sequences([[1, 2, 3], [4]], truncating="post").tolist()
"""
INITIALIZERS = """
RandomNormal RandomUniform TruncatedNormal VarianceScaling Orthogonal glorot_normal glorot_uniform
he_normal he_uniform lecun_normal lecun_uniform
"""

PROGRAMS = {
    "scopes": """
dense = L.Dense(2)
with tf.variable_scope("net", partitioner=tf.fixed_size_partitioner(2), reuse=tf.AUTO_REUSE):
    outputs = [dense(x), tf.layers.dense(x, 2), L.Dense(2)(x)]
with tf.variable_scope("net", reuse=True):
    outputs += [dense(y), L.Dense(2, name="dense")(x)]
outputs
""",
    "losses": """
dense = L.Dense(2, kernel_regularizer="l2", activity_regularizer=tf.keras.regularizers.l1(2))
dense(x), dense(y), dense.losses, dense.get_losses_for(None), dense.get_losses_for(y)
""",
    "updates": """
norm = L.BatchNormalization(momentum=0.5)
norm(x, training=True), norm(y, training=True), norm.get_updates_for(y), norm.get_updates_for(None)
""",
    "phase": """
K.set_learning_phase(1)
L.Dropout(0.5, seed=1)(x), L.BatchNormalization()(x), tf.layers.dropout(x)
""",
    "masks": """
first, second = (L.Embedding(6, 2, mask_zero=True)(i) for i in (ids, ids[:, ::-1]))
dense = L.Dense(2)(L.Dropout(0.1)(L.LayerNormalization()(first)))
merged = [L.Add()([dense, second]), L.Concatenate()([first, s]), L.Concatenate(1)([first, second])]
lost = [layer(first)._keras_mask for layer in (L.Flatten(), L.Conv1D(1, 1))]
counts = L.Lambda(lambda e, mask: tf.reduce_sum(tf.cast(mask, tf.int32), 1))(first)
[m._keras_mask for m in merged], lost, counts, L.GlobalAvgPool1D()(dense)
""",
    "subclass": """
class Dice(L.Layer):
    def build(self, input_shape):
        self.norm = L.BatchNormalization(center=False, scale=False, momentum=0.5)
        self.alpha = self.add_weight("alpha", (input_shape[-1],), initializer="zeros")
        super().build(input_shape)

    def call(self, inputs, training=None, **kwargs):
        p = tf.sigmoid(self.norm(inputs))
        return (self.alpha * (1 - p) + p) * inputs

class DNNTower(L.Layer):
    def __init__(self, units, **kwargs):
        self.units = units
        super().__init__(**kwargs)
        self.parts = {"dense": [L.Dense(n, kernel_regularizer="l2") for n in units], "act": Dice()}
        self.supports_masking = True

    def build(self, input_shape):
        self.gain = self.add_weight(shape=[2], regularizer=tf.keras.regularizers.l1(0.5))
        self.count = self.add_weight("count", [2], "int32", trainable=False)
        self.shift = tf.Variable([1.0, 1.0], name="shift")

    def call(self, inputs, mask=None):
        h = inputs[0] + inputs[1]
        for dense in self.parts["dense"]:
            h = dense(h)
        self.add_loss(tf.reduce_mean(h))
        return self.parts["act"](h) * self.gain + self.shift

    def get_config(self):
        return {"units": self.units, **super().get_config()}

tower = DNNTower([3, 2])
h = tower([x, y], training=True)
lists = [sorted(w.name for w in s) for s in (tower.trainable_weights, tower.non_trainable_weights)]
found = [h, tf.add_n(tower.losses), tower.updates, lists, tower.get_config(), tower.count_params()]
tower.trainable = False
found, len(tower.trainable_weights)
""",
    "loop": """
dense = L.Dense(5)
tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, dense(h)), [0, x])[1]
""",
}


@pytest.mark.parametrize("source", [*LAYERS.strip().split("\n"), *FUNCTIONS.strip().split("\n")])
def test_a_line_does_as_in_stock(stock_2_15, source):
    stock_2_15.check(observe_model, source, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_does_as_in_stock(stock_2_15, name):
    stock_2_15.check(observe_model, PROGRAMS[name], rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(
    "source",
    [
        "L.Bidirectional(L.GRU(2, return_sequences=True))(s, mask=ids > 0)",
        "L.MultiHeadAttention(2, 3)(s, t), L.Conv1D(2, 2, padding='same', dilation_rate=2)(s)",
    ],
)
def test_layers_that_only_stock_can_build_run_on_shoal(stock_2_15, source):
    server = tf.train.Server.create_local_server()
    try:
        ours = stock_2_15.run(observe_model, source, server.target)
    finally:
        server.stop()
    assert_same(ours, stock_2_15.run(observe_model, source), 1e-4, 2e-5)


def test_seeded_initializers_give_stocks_values(stock_2_15):
    source = f"[getattr(tf.keras.initializers, n)(seed=1)([3, 4]) for n in {INITIALIZERS.split()}]"
    stock_2_15.check(observe_model, source, atol=1e-5)


@pytest.mark.parametrize(
    "source",
    [
        "L.Dense(2)(ids)",
        "L.Dense(2, 'rellu')",
        "L.Dense(2, kernel_initializer='zero_ish')",
        "L.Dense(2, size=3)",
        "L.Dense(2)(tf.placeholder(tf.float32, [2, None]))",
        "L.Reshape([4, -1])(s)",
        "L.Subtract()([x, y, x])",
        "L.Add()(x)",
        "L.Permute([1, 1])",
        "K.batch_dot(x, y, 0)",
        "layer = L.Layer()\nlayer.input_spec = L.InputSpec(ndim=3)\nlayer(x)",
        "layer = L.Layer()\nlayer.input_spec = L.InputSpec(axes={-1: 4})\nlayer(x)",
    ],
)
def test_a_mistake_fails_as_in_stock(stock_2_15, source):
    stock_2_15.check_fails(observe_model, source)
