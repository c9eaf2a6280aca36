import numpy as np
import pytest

import shoal.v1 as tf

OPTIMIZERS = [
    ("GradientDescent", {"learning_rate": 0.05}),
    ("Momentum", {"learning_rate": 0.02, "momentum": 0.8}),
    ("Momentum", {"learning_rate": 0.02, "momentum": 0.8, "use_nesterov": True}),
    ("Adagrad", {"learning_rate": 0.2, "initial_accumulator_value": 0.3}),
    ("RMSProp", {"learning_rate": 0.01, "momentum": 0.5}),
    ("RMSProp", {"learning_rate": 0.01, "decay": 0.8, "epsilon": 1e-3, "centered": True}),
    ("Adam", {"learning_rate": 0.02}),
    ("Adam", {"learning_rate": 0.02, "beta1": 0.5, "beta2": 0.9, "epsilon": 0.01}),
    ("Ftrl", {"learning_rate": 0.2, "l1_regularization_strength": 0.5}),
    (
        "Ftrl",
        {"learning_rate": 0.2, "learning_rate_power": -0.3, "l2_regularization_strength": 1.0},
    ),
    ("Ftrl", {"learning_rate": 0.2, "l2_shrinkage_regularization_strength": 0.1}),
    ("Adadelta", {}),
    ("Adadelta", {"learning_rate": 0.5, "rho": 0.8, "epsilon": 1e-3}),
    ("ProximalGradientDescent", {"learning_rate": 0.05, "l1_regularization_strength": 0.05}),
    ("ProximalGradientDescent", {"learning_rate": 0.05, "l2_regularization_strength": 0.1}),
    (
        "ProximalAdagrad",
        {
            "learning_rate": 0.2,
            "initial_accumulator_value": 0.3,
            "l1_regularization_strength": 0.01,
            "l2_regularization_strength": 0.02,
        },
    ),
]


def hundred_steps(tf, kind, settings, resource):
    """Trains a dense layer over an embedding whose ids repeat, and returns every variable."""
    tf.set_random_seed(1)
    start = tf.random_normal_initializer(stddev=0.5, seed=2)
    table = tf.get_variable("table", [12, 5], initializer=start, use_resource=resource)
    layer = tf.get_variable("layer", [5, 3], initializer=start, use_resource=resource)
    ids, wanted = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.float32, [None, 3])
    loss = tf.reduce_mean(tf.square(tf.matmul(tf.nn.embedding_lookup(table, ids), layer) - wanted))
    optimizer = getattr(tf.train, kind + "Optimizer")(**settings)
    pairs = optimizer.compute_gradients(loss, gate_gradients=optimizer.GATE_GRAPH)
    assert [isinstance(gradient, tf.IndexedSlices) for gradient, _ in pairs] == [True, False]
    train = optimizer.apply_gradients(pairs, tf.train.get_or_create_global_step())
    random = np.random.RandomState(3)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(100):
            session.run(train, {ids: random.randint(11, size=8), wanted: random.randn(8, 3)})
        variables = session.run({v.op.name: v for v in tf.global_variables()})
    return variables, optimizer.get_slot_names(), [v.op.name for v in optimizer.variables()]


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize(("kind", "settings"), OPTIMIZERS)
def test_follows_stock_for_a_hundred_steps(stock, kind, settings, resource):
    variables, _, _ = stock.check(hundred_steps, kind, settings, resource, rtol=1e-4, atol=1e-5)
    assert variables["global_step"] == 100


def state_names(tf):
    with tf.device(tf.train.replica_device_setter(ps_tasks=3)):
        whole = tf.get_variable("whole", [4, 2])
        cut = tf.get_variable("cut", [4, 2], partitioner=tf.fixed_size_partitioner(2))
        loss = tf.reduce_sum(whole * cut)
        with tf.name_scope("train"):
            first = tf.train.AdamOptimizer().minimize(loss)
        second = tf.train.AdamOptimizer().minimize(loss, name="again")
        with tf.variable_scope("outer"):
            tf.train.FtrlOptimizer(0.1, accum_name="n", linear_name="z").minimize(loss)
    devices = {v.op.name: v.device for v in tf.global_variables()}
    return devices, [first.name, second.name], len(tf.get_collection(tf.GraphKeys.TRAIN_OP))


def test_state_has_stocks_names_and_devices(stock):
    stock.check(state_names)


def varied_settings(tf):
    x = tf.Variable([1.0, -2.0], dtype=tf.float64, constraint=lambda v: tf.maximum(v, -1.5))
    fed = tf.placeholder(tf.float32, [])
    loss = tf.reduce_sum(x * x)
    steps = [
        tf.train.GradientDescentOptimizer(fed).minimize(loss),
        tf.train.MomentumOptimizer(lambda: 0.01, tf.Variable(0.5, False)).minimize(loss),
        tf.train.AdamOptimizer(tf.constant(0.1), tf.constant(0.7)).minimize(loss, var_list=[x]),
    ]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step in steps * 3:
            session.run(step, {fed: 0.05})
        return session.run(x)


def test_settings_may_be_tensors_or_functions_and_constraints_hold(stock):
    stock.check(varied_settings, rtol=1e-9)


def subclasses(tf, resource):
    class Signum(tf.train.Optimizer):
        def __init__(self):
            super().__init__(False, "Signum")

        def _create_slots(self, var_list):
            self._create_non_slot_variable(0.0, "rounds", var_list[0])
            for v in var_list:
                self._zeros_slot(v, "drift", self._name)
                self._get_or_make_slot(v, tf.constant(2.0), "gain", "Gain")

        def _prepare(self):
            self._rate = tf.constant(0.1)

        def _apply_dense(self, grad, var):
            drift = tf.assign_add(self.get_slot(var, "drift"), grad)
            return tf.assign_sub(var, self._rate * self.get_slot(var, "gain") * tf.sign(drift))

        _resource_apply_dense = _apply_dense

        def _apply_sparse(self, grad, var):
            return self._resource_apply_sparse(grad.values, var, grad.indices)

        def _resource_apply_sparse(self, grad, var, indices):
            return tf.scatter_sub(var, indices, self._rate * grad * grad)

        def _finish(self, update_ops, name_scope):
            rounds = self._get_non_slot_variable("rounds", tf.get_default_graph())
            with tf.control_dependencies(update_ops):
                return tf.group(tf.assign_add(rounds, 1.0), name=name_scope)

    class LazyAdam(tf.train.AdamOptimizer):
        def _apply_sparse(self, grad, var):
            return self._resource_apply_sparse(grad.values, var, grad.indices)

        def _resource_apply_sparse(self, grad, var, indices):
            rate = self._lr_t / (1 - self._get_beta_accumulators()[0])
            mean = self._beta1_t * tf.gather(self.get_slot(var, "m"), indices) + grad
            keep = tf.scatter_update(self.get_slot(var, "m"), indices, mean)
            return tf.group(keep, tf.scatter_sub(var, indices, rate * tf.tanh(mean)))

    class Clipping(tf.train.MomentumOptimizer):
        def apply_gradients(self, grads_and_vars, global_step=None, name=None):
            gradients, variables = zip(*grads_and_vars, strict=True)
            clipped, _ = tf.clip_by_global_norm(gradients, 0.5)
            return super().apply_gradients(zip(clipped, variables, strict=True), global_step, name)

    steps = []
    for optimizer in (Signum(), LazyAdam(0.01), Clipping(0.1, 0.5)):
        dense = tf.Variable([1.0, -2.0], use_resource=resource)
        table = tf.Variable([[1.0], [2.0], [3.0]], use_resource=resource)
        loss = tf.nn.l2_loss(dense) + tf.nn.l2_loss(tf.gather(table, [2, 0, 2]) / 3)
        steps.append(optimizer.minimize(loss, var_list=[dense, table]))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(4):
            session.run(steps)
        return session.run({v.op.name: v for v in tf.global_variables()})


@pytest.mark.parametrize("resource", [False, True])
def test_subclasses_work_as_on_stock(stock, resource):
    stock.check(subclasses, resource, rtol=1e-5)


def misuse(tf, case):
    x = tf.Variable(1.0)
    sgd = tf.train.GradientDescentOptimizer(0.1)
    {
        "no gradient": lambda: sgd.minimize(tf.constant(1.0) * 2),
        "no variables": lambda: sgd.minimize(x * x, var_list=[]),
        "no pairs": lambda: sgd.apply_gradients([]),
        "integer loss": lambda: sgd.minimize(tf.cast(x, tf.int32)),
        "bad gate": lambda: sgd.minimize(x * x, gate_gradients=7),
        "no rule": lambda: tf.train.Optimizer(False, "Base").minimize(x * x),
        "empty accumulator": lambda: tf.train.AdagradOptimizer(0.1, 0.0),
        "empty proximal accumulator": lambda: tf.train.ProximalAdagradOptimizer(0.1, 0.0),
        "negative l1": lambda: tf.train.FtrlOptimizer(0.1, l1_regularization_strength=-1.0),
        "positive power": lambda: tf.train.FtrlOptimizer(0.1, 0.5),
    }[case]()


@pytest.mark.parametrize(
    "case",
    [
        "no gradient",
        "no variables",
        "no pairs",
        "integer loss",
        "bad gate",
        "no rule",
        "empty accumulator",
        "empty proximal accumulator",
        "negative l1",
        "positive power",
    ],
)
def test_misuse_fails_as_on_stock(stock, case):
    stock.check_fails(misuse, case)


def test_one_optimizer_serves_many_graphs():
    optimizer = tf.train.AdamOptimizer(0.5)
    for _ in range(3):
        with tf.Graph().as_default(), tf.Session() as session:
            x = tf.Variable(1.0)
            train = optimizer.minimize(x * x)
            assert len(optimizer.variables()) == 4
            session.run(tf.global_variables_initializer())
            session.run(train)
            np.testing.assert_allclose(session.run(x), 0.5, rtol=1e-4)


def test_a_step_inside_a_loop_keeps_its_state_outside():
    x = tf.Variable(8.0, use_resource=True)
    optimizer = tf.train.MomentumOptimizer(0.25, 0.0)

    def body(i):
        with tf.control_dependencies([optimizer.minimize(x * x)]):
            return i + 1

    loop = tf.while_loop(lambda i: i < 3, body, [0], parallel_iterations=1)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(loop)
        assert session.run(x) == 1
