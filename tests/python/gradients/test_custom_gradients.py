"""Gradient functions in Python: custom_gradient, RegisterGradient and gradient_override_map."""

import threading
import uuid

import pytest

import shoal.v1 as tf


def overridden(tf, name):
    @tf.RegisterGradient(name)
    def clipped(op, gradient):
        return tf.clip_by_value(gradient, -1, 1) * op.inputs[0]

    @tf.RegisterGradient(name + "Split")
    def swapped(op, first, second):
        return None, tf.concat([second + 1, first], 0)

    tf.NotDifferentiable(name + "None")
    graph, x = tf.get_default_graph(), tf.constant([2.0, -3.0])
    with graph.gradient_override_map({"Identity": name, "Round": "Identity", "Exp": name}):
        with graph.gradient_override_map({"Exp": name + "None", "Split": name + "Split"}):
            ys = [tf.identity(x) * 5, tf.round(x) * x, tf.exp(x) + x, tf.split(x, 2)[0] * 7]
        ys.append(tf.exp(x) * 0.5)
    ys.append(tf.identity(x) * 5)
    with tf.Session() as session:
        return session.run([tf.gradients(y, x) for y in ys])


def test_a_scope_gives_ops_other_gradients(stock):
    stock.check(overridden, "Test" + uuid.uuid4().hex)


def customised(tf):
    @tf.custom_gradient
    def stable(x):
        e = tf.exp(x)
        return tf.log(1 + e), lambda dy: dy * (1 - 1 / (1 + e))

    @tf.custom_gradient
    def pair(x, count):
        return (x * 2, x * 3), lambda first, second: (first + 10 * second, None)

    weight = tf.get_variable("weight", initializer=4.0, use_resource=True)
    frozen = tf.get_variable("frozen", initializer=2.0, use_resource=True, trainable=False)

    @tf.custom_gradient
    def weighted(x):
        def gradient(dy, variables=None):
            return 7 * dy, [11 * dy * len(variables)]

        return x * weight * frozen, gradient

    class Reversal:
        factor = -2.0

        @tf.custom_gradient
        def apply(self, x):
            return tf.identity(x), lambda dy: self.factor * dy

    x = tf.constant(100.0)
    looped = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, stable(y)), [0, x / 100])[1]
    branched = tf.cond(x > 0, lambda: weighted(x), lambda: x)
    ys = [stable(x), pair(x, 3)[1], weighted(x * weight), Reversal().apply(x), looped, branched]
    gradients = [tf.gradients(y, [x, weight], unconnected_gradients="zero") for y in ys]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run([ys, gradients])


def test_custom_gradients_are_tensorflows(stock):
    stock.check(customised, rtol=1e-6)


def misuse(tf, kind):
    x, weight = tf.constant(1.0), tf.Variable(1.0, use_resource=True)
    if kind == "name is taken":
        tf.RegisterGradient("Exp")(lambda op, gradient: gradient)
    elif kind == "name is unknown":
        with x.graph.gradient_override_map({"Exp": "NoSuchGradient"}):
            tf.gradients(tf.exp(x), x)
    elif kind == "too many":
        tf.gradients(tf.custom_gradient(lambda a: (a * 2, lambda g: (g, g)))(x), x)
    elif kind == "variables are forgotten":
        tf.custom_gradient(lambda a: (a * weight, lambda g: g))(x)
    else:
        tf.custom_gradient(lambda a: (a, lambda g: g))(a=x)


@pytest.mark.parametrize(
    "kind", ["name is taken", "name is unknown", "too many", "variables are forgotten", "keyword"]
)
def test_misuse_raises_what_tensorflow_does(stock, kind):
    stock.check_fails(misuse, kind)


def test_a_ref_variable_gets_its_custom_gradient():
    weight = tf.Variable(3.0)
    y = tf.custom_gradient(lambda x: (x * weight, lambda g, variables: (g, [5 * g])))(2.0)
    with tf.Session() as session:
        session.run(weight.initializer)
        assert session.run(tf.gradients(y, weight)) == [5]


def test_an_import_does_not_borrow_another_custom_gradient():
    tf.identity(tf.custom_gradient(lambda x: (x * 2, lambda g: g))(tf.ones([], name="x")), "y")
    graph_def = tf.get_default_graph().as_graph_def()
    x, y = tf.import_graph_def(graph_def, return_elements=["x:0", "y:0"])
    with pytest.raises(LookupError, match="import/IdentityN"):
        tf.gradients(y, x)


def devices_of_threads(tf):
    from threading import Barrier, Thread

    graph, made = tf.get_default_graph(), []
    graph.switch_to_thread_local()
    both_inside = Barrier(2, timeout=60)

    def build(job):
        with graph.as_default(), graph.device("/job:" + job):
            both_inside.wait()
            made.append(tf.constant(1).device)
            both_inside.wait()

    threads = [Thread(target=build, args=(job,)) for job in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return sorted(made)


def test_each_thread_has_its_own_scopes(stock):
    assert stock.check(devices_of_threads) == ["/job:a", "/job:b"]


def test_an_override_holds_only_on_its_thread():
    graph, x, made = tf.get_default_graph(), tf.constant(1.0), []
    with graph.gradient_override_map({"Exp": "Identity"}):
        thread = threading.Thread(target=lambda: made.append(tf.exp(x)))
        thread.start()
        thread.join()
        made.append(tf.exp(x))
    assert ["_gradient_op_type" in y.op.node_def.attr for y in made] == [False, True]
