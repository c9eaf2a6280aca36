"""The ops that apply one step of an optimizer."""

import threading

import numpy as np
import pytest

import shoal.v1 as tf
from shoal import _core
from support.samples import HALVES, sample, tolerance

NAMES = """
    ApplyGradientDescent ResourceApplyGradientDescent ApplyAdam ResourceApplyAdam ApplyMomentum
    ResourceApplyMomentum SparseApplyMomentum ResourceSparseApplyMomentum ApplyAdagrad
    ResourceApplyAdagrad SparseApplyAdagrad ResourceSparseApplyAdagrad ApplyAdagradV2
    ResourceApplyAdagradV2 SparseApplyAdagradV2 ResourceSparseApplyAdagradV2 ApplyRMSProp
    ResourceApplyRMSProp SparseApplyRMSProp ResourceSparseApplyRMSProp ApplyCenteredRMSProp
    ResourceApplyCenteredRMSProp SparseApplyCenteredRMSProp ResourceSparseApplyCenteredRMSProp
    ApplyFtrl ResourceApplyFtrl SparseApplyFtrl ResourceSparseApplyFtrl ApplyFtrlV2
    ResourceApplyFtrlV2 SparseApplyFtrlV2 ResourceSparseApplyFtrlV2
    ApplyAdadelta ResourceApplyAdadelta SparseApplyAdadelta ResourceSparseApplyAdadelta
    ApplyProximalAdagrad ResourceApplyProximalAdagrad SparseApplyProximalAdagrad
    ResourceSparseApplyProximalAdagrad ApplyProximalGradientDescent
    ResourceApplyProximalGradientDescent SparseApplyProximalGradientDescent
    ResourceSparseApplyProximalGradientDescent
"""
SETTINGS = {
    "alpha": 0.1,
    "lr": 0.1,
    "momentum": 0.8,
    "rho": 0.7,
    "epsilon": 0.01,
    "beta1": 0.9,
    "beta2": 0.95,
    "beta1_power": 0.81,
    "beta2_power": 0.9,
    "l1": 0.3,
    "l2": 0.2,
    "l2_shrinkage": 0.05,
    "lr_power": -0.5,
}
FLIPPED = {"use_nesterov": True, "update_slots": False, "multiply_linear_by_lr": True}


def _step(tf, op, variables, inputs, attrs):
    """The variables after two steps."""
    by_handle = op.startswith("Resource")
    variables = {name: tf.Variable(x, use_resource=by_handle) for name, x in variables.items()}
    handles = {name: x.handle if by_handle else x for name, x in variables.items()}
    fed = {name: tf.placeholder(x.dtype) for name, x in inputs.items()}
    step = getattr(tf.raw_ops, op)(**handles, **fed, **attrs)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(2):
            session.run(step, {fed[name]: x for name, x in inputs.items()})
        return session.run(variables)


def _arguments(op, dtype=np.float32, shape=(6, 19), rows=(4, 0, 5), **replaced):
    variables, inputs = {}, {}
    for seed, arg in enumerate(_core.find_op(op).inputs):
        if arg.is_ref or arg.dtype == tf.resource:
            bounds = (1, 2) if arg.name in ("accum", "accum_update", "ms", "v") else (-0.5, 0.5)
            variables[arg.name] = replaced.get(arg.name, sample(shape, dtype, *bounds, seed=seed))
        elif arg.name in SETTINGS:
            inputs[arg.name] = np.asarray(replaced.get(arg.name, SETTINGS[arg.name]), dtype)
        elif arg.name == "indices":
            inputs[arg.name] = np.asarray(rows, np.int64 if "Resource" in op else np.int32)
        else:
            size = [len(rows), *shape[1:]] if "Sparse" in op else shape
            inputs[arg.name] = replaced.get(arg.name, sample(size, dtype, -1, 1, seed=seed))
    return variables, inputs


@pytest.mark.parametrize("op", NAMES.split())
def test_against_stock(stock, op):
    stock.check(_step, op, *_arguments(op), {}, rtol=1e-5, atol=1e-6)
    flipped = {a.name: FLIPPED[a.name] for a in _core.find_op(op).attrs if a.name in FLIPPED}
    arguments = _arguments(op, np.float64, shape=[7], lr_power=-0.3)
    stock.check(_step, op, *arguments, flipped, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("half", HALVES, ids=str)
@pytest.mark.parametrize("op", ["ApplyAdam", "ResourceSparseApplyCenteredRMSProp"])
def test_halves_follow_float32(op, half):
    arguments = _arguments(op, half, shape=[6, 300])
    wide = [
        {name: x if name == "indices" else x.astype(np.float32) for name, x in part.items()}
        for part in arguments
    ]
    found, expected = _step(tf, op, *arguments, {}), _step(tf, op, *wide, {})
    for name, value in expected.items():
        np.testing.assert_allclose(
            found[name].astype(np.float32), value, tolerance(half), tolerance(half)
        )


def test_large_updates(stock):
    stock.check(
        _step, "ApplyAdam", *_arguments("ApplyAdam", shape=[100_003]), {}, rtol=1e-5, atol=1e-6
    )
    rows = np.random.RandomState(0).randint(50, size=30_000)
    variables, inputs = _arguments("SparseApplyAdagrad", shape=[60, 32], rows=rows)
    var, accum = variables["var"].astype(float), variables["accum"].astype(float)
    for row, gradient in [*zip(rows, inputs["grad"].astype(float), strict=True)] * 2:
        accum[row] += gradient**2
        var[row] -= 0.1 * gradient / np.sqrt(accum[row])
    found = _step(tf, "SparseApplyAdagrad", variables, inputs, {})
    np.testing.assert_allclose(found["var"], var, atol=1e-5)
    np.testing.assert_allclose(found["accum"], accum, rtol=1e-5)


def test_empty_updates(stock):
    stock.check(_step, "ApplyMomentum", *_arguments("ApplyMomentum", shape=[0, 2]), {})
    stock.check(_step, "SparseApplyFtrl", *_arguments("SparseApplyFtrl", rows=[]), {})


@pytest.mark.parametrize(
    ("op", "wrong"),
    [
        ("ApplyAdam", {"grad": sample([6, 18])}),
        ("ApplyAdam", {"beta1": [0.9, 0.9]}),
        ("ResourceApplyGradientDescent", {"delta": sample([])}),
        ("SparseApplyFtrl", {"lr": 0.0}),
        ("SparseApplyFtrl", {"l1": -1.0}),
        ("SparseApplyFtrl", {"lr_power": 0.5}),
        ("ApplyProximalAdagrad", {"lr": 0.0}),
        ("SparseApplyProximalAdagrad", {"l2": -1.0}),
        ("ApplyProximalGradientDescent", {"l1": [0.1]}),
        ("SparseApplyAdadelta", {"rows": [0, 6, 1]}),
        ("SparseApplyAdagrad", {"grad": sample([2, 19])}),
        ("SparseApplyMomentum", {"rows": [0, 6, 1]}),
        ("ResourceSparseApplyRMSProp", {"rows": [0, -1, 1]}),
    ],
)
def test_bad_inputs(stock, op, wrong):
    stock.check_fails(_step, op, *_arguments(op, **wrong), {})


def test_a_failed_update_changes_nothing():
    var, accum, short = (
        tf.Variable(tf.ones([3])),
        tf.Variable(tf.ones([3])),
        tf.Variable(tf.ones([2])),
    )
    update = tf.raw_ops.SparseApplyAdagrad
    with tf.Session() as session:
        session.run(var.initializer)
        with pytest.raises(tf.errors.FailedPreconditionError, match=accum.op.name):
            session.run(update(var=var, accum=accum, lr=1.0, grad=[1.0], indices=[0]))
        session.run([accum.initializer, short.initializer])
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"3 is not in \[0, 3\)"):
            session.run(update(var=var, accum=accum, lr=1.0, grad=[1.0, 1.0], indices=[0, 3]))
        with pytest.raises(
            tf.errors.InvalidArgumentError, match="accum must have the shape of var"
        ):
            session.run(update(var=var, accum=short, lr=1.0, grad=[1.0], indices=[0]))
        np.testing.assert_array_equal(session.run([var, accum]), np.ones([2, 3]))


def test_a_slot_that_decays_reaches_zero():
    tiny = np.full([6, 19], np.finfo(np.float32).tiny)
    arguments = _arguments("ApplyAdam", m=tiny, v=tiny, grad=0 * tiny)
    found = _step(tf, "ApplyAdam", *arguments, {})
    assert not found["m"].any() and not found["v"].any()


def test_concurrent_updates_lose_nothing():
    var, accum = tf.Variable(tf.zeros([70_000])), tf.Variable(tf.zeros([70_000]))
    step = tf.raw_ops.ApplyMomentum(
        var=var, accum=accum, lr=1.0, grad=tf.ones([70_000]), momentum=1.0
    ).op
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        threads = [
            threading.Thread(target=lambda: [session.run(step) for _ in range(50)])
            for _ in range(4)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert (session.run(accum) == 200).all()
        assert (session.run(var) == -200 * 201 / 2).all()
