"""Graphs written out by hand: the optimiser's ops, and libraries that are odd or wrong."""

import math

import numpy as np
import pytest
from google.protobuf import text_format

import shoal.v1 as tf

RANDOM = np.random.default_rng(0)
X, W, BIAS, MORE = (RANDOM.normal(size=s).astype("f") for s in [(4, 3), (3, 3), 3, (4, 3)])
IMAGE = RANDOM.normal(size=(2, 3, 3, 3)).astype("f")
FLOAT = "type: DT_FLOAT"
FLOATS = "list { type: DT_FLOAT }"


def node(name, op, *inputs, **attrs):
    listed = "".join(f' input: "{x}"' for x in inputs)
    settings = "".join(f' attr {{ key: "{k}" value {{ {v} }} }}' for k, v in attrs.items())
    return f'{{ name: "{name}" op: "{op}"{listed}{settings} }}'


def strings(*names):
    return "list {" + "".join(f' s: "{name}"' for name in names) + " }"


def function(name, *nodes, returns="x", arg="type: DT_FLOAT", more=""):
    signature = f'name: "{name}" input_arg {{ name: "x" {arg} }} output_arg {{ name: "y" {arg} }}'
    body = "".join(f" node_def {text}" for text in nodes)
    body += f' ret {{ key: "y" value: "{returns}" }}'
    return f"function {{ signature {{ {signature} {more} }}{body} }}"


def load(values, *nodes, library=""):
    """Imports the nodes, after the constants "in0", "in1" and so on."""
    with tf.Graph().as_default() as constants:
        for i, value in enumerate(values):
            tf.constant(value, name=f"in{i}")
    text = "".join(f"node {text} " for text in nodes) + f"library {{ {library} }}"
    tf.import_graph_def(text_format.Merge(text, constants.as_graph_def()), name="")
    return tf.Session()


def run_op(op, *values, **attrs):
    inputs = [f"in{i}" for i in range(len(values))]
    typed = {} if op in ("BatchMatMulV3", "_HostCast") else {"T": FLOAT}
    return load(values, node("y", op, *inputs, **typed, **attrs)).run("y:0")


def assert_close(ours, expected):
    np.testing.assert_allclose(ours, expected, rtol=2e-5, atol=2e-6)


def standardized(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


ACTIVATIONS = {
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x: np.where(x > 0, x, x * 0.2),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "GeluExact": lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
    "GeluApproximate": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "_MklSwish": lambda x: x / (1 + np.exp(-x)),
    "Mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_fused_matmul(activation):
    fused = strings("BiasAdd", "Add", activation)
    ours = run_op("_FusedMatMul", X, W, BIAS, MORE, fused_ops=fused, transpose_b="b: true")
    assert_close(ours, ACTIVATIONS[activation](X @ W.T + BIAS + MORE))


def test_fused_convolution_with_batch_norm():
    variance = np.abs(W[2])
    ours = run_op(
        "_FusedConv2D", IMAGE, W[None, None], W[0], W[1], BIAS, variance,
        fused_ops=strings("FusedBatchNorm", "LeakyRelu"), leakyrelu_alpha="f: 0.5",
        epsilon="f: 0.25", strides="list { i: [1, 1, 1, 1] }", padding='s: "VALID"',
    )  # fmt: skip
    normal = (IMAGE @ W - BIAS) / np.sqrt(variance + 0.25) * W[0] + W[1]
    assert_close(ours, np.maximum(normal, normal / 2))


SECOND_AXIS = (slice(None), None, None)


@pytest.mark.parametrize(
    ("op", "values", "attrs", "expected"),
    [
        ("_UnaryOpsComposition", [X], {"op_names": strings("Abs", "Sqrt", "Inv")}, abs(X) ** -0.5),
        ("_MklSwish", [X], {}, ACTIVATIONS["_MklSwish"](X)),
        ("_MklFusedMish", [X], {}, ACTIVATIONS["Mish"](X)),
        ("_MklLayerNorm", [X, W[0], BIAS], {}, standardized(X, -1, 1e-3) * W[0] + BIAS),
        (
            "_MklFusedBatchMatMulV2",
            [IMAGE, W, np.float32(2), BIAS],
            {"fused_ops": strings("Mul", "Add")},
            IMAGE @ W * 2 + BIAS,
        ),
        (
            "_MklFusedInstanceNorm",
            [IMAGE, W[0], BIAS],
            {"reduction_axes": "list { i: [1, 2] }", "fused_ops": strings("InstanceNorm", "Relu")},
            np.maximum(standardized(IMAGE, (1, 2), 1e-4) * W[0] + BIAS, 0),
        ),
        (
            "_MklFusedInstanceNorm",
            [IMAGE, W[0], BIAS],
            {"reduction_axes": "list { i: [2, 3] }"},
            standardized(IMAGE, (2, 3), 1e-4) * W[0][SECOND_AXIS] + BIAS[SECOND_AXIS],
        ),
        (
            "_FusedBatchNormEx",
            [IMAGE, W[0], BIAS, np.zeros(0, "f"), np.zeros(0, "f"), IMAGE],
            {"U": FLOAT, "activation_mode": 's: "Relu"'},
            np.maximum(standardized(IMAGE, (0, 1, 2), 1e-4) * W[0] + BIAS + IMAGE, 0),
        ),
        ("AccumulateNV2", [X, MORE], {"N": "i: 2"}, X + MORE),
        ("BatchMatMulV3", [IMAGE, W], {"Ta": FLOAT, "Tb": FLOAT, "Tout": FLOAT}, IMAGE @ W),
        ("DeepCopy", [X], {}, X),
        ("_HostCast", [X], {"SrcT": FLOAT, "DstT": "type: DT_INT32"}, X.astype("i")),
    ],
)
def test_other_composites(op, values, attrs, expected):
    assert_close(run_op(op, *values, **attrs), expected)


def test_swish_may_come_without_its_type():
    ours = load([X], node("y", "_MklSwish", "in0")).run("y:0")
    assert_close(ours, ACTIVATIONS["_MklSwish"](X))


@pytest.mark.parametrize(("index", "live"), [(0, 0), (1, 1), (2, 2), (3, 2), (-1, 2)])
def test_switch_n_has_one_live_output(index, live):
    session = load(
        [X, index],
        node("fork", "_SwitchN", "in0", "in1", T=FLOAT, num_outs="i: 3"),
        node("join", "Merge", "fork", "fork:1", "fork:2", T=FLOAT, N="i: 3"),
    )
    assert session.run("join:1") == live
    assert_close(session.run(f"fork:{live}"), X)


def test_grouped_handles_and_reads():
    a, b = tf.Variable(X, name="a", use_resource=True), tf.Variable(7, name="b", use_resource=True)
    types = "list { type: [DT_INT32, DT_FLOAT] }"
    session = load(
        [],
        node(
            "handles", "_VarHandlesOp", N="i: 2", dtypes=types, containers=strings("", ""),
            shared_names=strings("b", "a"), shapes="list { shape {} shape { unknown_rank: true } }",
        ),
        node("reads", "_ReadVariablesOp", "handles", "handles:1", N="i: 2", dtypes=types),
    )  # fmt: skip
    session.run([a.initializer, b.initializer])
    assert session.run("reads:0") == 7
    assert_close(session.run("reads:1"), X)


def call(name, callee, *inputs):
    types = {"Tin": FLOATS, "Tout": FLOATS}
    return node(name, "PartitionedCall", *inputs, f=f'func {{ name: "{callee}" }}', **types)


def test_a_function_takes_its_types_from_the_call():
    square = function(
        "square",
        node("product", "Mul", "x", "x", T='placeholder: "E"'),
        node("unneeded", "NoSuchOp"),
        returns="product:z:0",
        arg='type_attr: "E"',
        more='attr { name: "E" type: "type" }',
    )
    calls = node("a", "square", "in0", E=FLOAT), node("b", "square", "in1", E="type: DT_INT32")
    assert load([1.5, 3], *calls, library=square).run(["a:0", "b:0"]) == [2.25, 9]


@pytest.mark.parametrize(("condition", "expected"), [(0, 2), (5, -2)])
def test_a_condition_need_not_be_a_bool(condition, expected):
    library = function("same")
    library += function("minus", node("n", "Neg", "x", T=FLOAT), returns="n:y:0")
    choice = node(
        "y", "If", "in0", "in1", Tcond="type: DT_INT32", Tin=FLOATS, Tout=FLOATS,
        then_branch='func { name: "minus" }', else_branch='func { name: "same" }',
    )  # fmt: skip
    assert load([condition, 2.0], choice, library=library).run("y:0") == expected


def test_a_call_waits_for_its_control_inputs():
    check = node("check", "Assert", "in1", "in0", T=FLOATS)
    session = load([1.0, False], check, call("y", "f", "in0", "^check"), library=function("f"))
    for fetch in ("y:0", "y"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
            session.run(fetch)


def doubling_library(levels):
    """Each function calls the next one twice."""
    library = function(f"f{levels}")
    for level in range(levels):
        calls = node("a", f"f{level + 1}", "x"), node("b", f"f{level + 1}", "a:y:0")
        library += function(f"f{level}", *calls, returns="b:y:0")
    return library


@pytest.mark.parametrize(
    ("library", "error", "words"),
    [
        ("", tf.errors.NotFoundError, "'y' .* no function 'f0'"),
        (function("f0", returns="absent:z:0"), ValueError, "no node or argument 'absent'"),
        (function("f0", arg="type: DT_INT32"), ValueError, "does not return the node's types"),
        (function("f0", more='input_arg { name: "z" }'), ValueError, "takes 2 arguments, not 1"),
        (
            function("f0", node("n", "Neg", "x", T=FLOAT), returns="n:z:0"),
            ValueError,
            "no such output",
        ),
        (
            function("f0", node("n", "Odd", "x"), returns="n:z:0"),
            tf.errors.NotFoundError,
            "Odd .*/n'",
        ),
        (
            function("f0", call("again", "f0", "x"), returns="again:output:0"),
            tf.errors.UnimplementedError,
            "calls itself",
        ),
        (doubling_library(20), tf.errors.ResourceExhaustedError, "inlined"),
    ],
    ids=["absent", "input", "type", "count", "output", "op", "recursion", "growth"],
)
def test_a_bad_library_is_refused(library, error, words):
    with pytest.raises(error, match=words):
        load([1.0], call("y", "f0", "in0"), library=library)
    assert tf.get_default_graph().get_operations() == []


def test_a_fusion_that_shoal_does_not_know_is_refused():
    with pytest.raises(tf.errors.UnimplementedError, match=r"'y' \(_FusedMatMul\).*'Odd'"):
        run_op("_FusedMatMul", X, W, fused_ops=strings("Odd"))
    with pytest.raises(ValueError, match="lacks inputs"):
        run_op("_FusedMatMul", X, W, fused_ops=strings("BiasAdd"))


WITH_ONE_INPUT = ["Neg", "Inv", "_MklSwish"]


@pytest.mark.parametrize("op", WITH_ONE_INPUT)
@pytest.mark.parametrize(
    "value", ["b: true", "i: 1", "f: 0.5", 's: "x"', FLOAT, "list { i: 0 }", 'func { name: "f" }']
)
def test_an_unknown_attr_that_may_mean_something_fails_its_node(op, value):
    with pytest.raises(tf.errors.UnimplementedError, match=r"node 'y'.*attr 'novelty'"):
        run_op(op, X, novelty=value)


@pytest.mark.parametrize("op", WITH_ONE_INPUT)
def test_hints_and_unknown_attrs_that_are_blank_change_nothing(op):
    blank = {"a": "b: false", "b": "i: 0", "c": "f: 0", "d": 's: ""', "e": "list {}", "f": ""}
    with tf.Graph().as_default():
        plain = run_op(op, X)
    assert_close(run_op(op, X, _hint="i: 7", **blank), plain)
    assert not blank.keys() & tf.get_default_graph().get_operation_by_name("y").node_def.attr.keys()


def test_an_unknown_attr_fails_a_call_too():
    call = node(
        "y", "PartitionedCall", "in0", Tin=FLOATS, Tout=FLOATS, f='func { name: "f" }', z="i: 1"
    )
    with pytest.raises(tf.errors.UnimplementedError, match="attr 'z'"):
        load([X], call, library=function("f"))


def test_every_attr_of_an_op_that_is_replaced_is_known(stock):
    def attrs_of(tf, ops):
        from tensorflow.python.framework import op_def_registry

        found = {op: op_def_registry.get(op) for op in ops}
        return {op: [attr.name for attr in known.attr] for op, known in found.items() if known}

    replaced = """PartitionedCall StatefulPartitionedCall If StatelessIf Case StatelessCase While
        StatelessWhile _SwitchN _FusedMatMul _FusedConv2D _FusedBatchNormEx _UnaryOpsComposition
        _MklFusedBatchMatMulV2 _MklFusedInstanceNorm _MklFusedMish _MklLayerNorm _MklSwish
        _VarHandlesOp _ReadVariablesOp AccumulateNV2 BatchMatMulV3 DebugGradientIdentity DeepCopy
        GuaranteeConst Inv PlaceholderV2 _EagerConst _HostCast"""
    for op, attrs in stock.run(attrs_of, replaced.split()).items():
        # The values fit no attr, so the node may be refused, but not for their names.
        try:
            with tf.Graph().as_default():
                load([], node("y", op, "absent", **dict.fromkeys(attrs, "i: 1")))
        except (ValueError, tf.errors.OpError) as refusal:
            assert "does not know its attr" not in str(refusal)
