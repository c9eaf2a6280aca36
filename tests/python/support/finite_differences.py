"""Checks gradients against central differences."""

import numpy as np

import shoal.v1 as tf


class Case:
    """A function of `values` whose gradient depends on that of the op (or ops) named by `ops`.

    Each floating array among `values` is passed as a tensor and differentiated; anything else is
    passed as it is. The function gives a tensor or a list of them. With `variables` set to "ref" or
    "resource", it gets such variables in place of the tensors.
    Use float64 where the op has it: float32 gets a longer step and looser tolerances.
    """

    def __init__(self, ops, function, *values, unknown_rank=True, variables=None):
        self.ops = ops.split()
        self.function, self.values, self.variables = function, values, variables
        # False for a function that needs to know its operands' ranks.
        self.unknown_rank = unknown_rank


def spread(*shape, low=-2.0, high=2.0, seed=0):
    """Shuffled float64 values that lie apart from each other and from kinks at round numbers."""
    count = int(np.prod(shape))
    steps = (np.arange(count) + 0.5 + 1 / np.pi) / (count + 1)
    return np.random.RandomState(seed).permutation(low + (high - low) * steps).reshape(shape)


def _is_differentiated(value):
    return isinstance(value, (np.ndarray, np.floating)) and value.dtype.kind == "f"


def _numeric(evaluate, values, position, step):
    gradient = np.zeros(values[position].shape)
    for index in np.ndindex(*gradient.shape):
        sides = []
        for offset in (step, -step):
            moved = [np.array(value) for value in values]
            moved[position][index] += offset
            sides.append(evaluate(moved))
        gradient[index] = (sides[0] - sides[1]) / (2 * step)
    return gradient


def check_gradient(function, *values, static_shape=lambda shape: shape, variables=None):
    """Compares the gradient of a random weighting of `function`'s results with its differences.

    Returns the types of the ops that the gradient passed through.
    """
    arrays = [np.asarray(value) for value in values if _is_differentiated(value)]
    is_double = all(array.dtype == np.float64 for array in arrays)
    step, tolerance = (1e-6, 1e-6) if is_double else (4e-3, 1e-2)
    with tf.Graph().as_default() as graph, tf.Session() as session:
        xs = fed_tensors = [tf.placeholder(a.dtype, static_shape(a.shape)) for a in arrays]
        if variables:
            options = {"use_resource": variables == "resource", "validate_shape": False}
            xs = [tf.Variable(value, **options) for value in fed_tensors]
            for x, value in zip(xs, fed_tensors, strict=True):
                x.set_shape(value.shape)
        tensors = iter(xs)
        ys = tf.nest.flatten(
            function(*(next(tensors) if _is_differentiated(v) else v for v in values))
        )
        ys = [y for y in ys if y.dtype.is_floating]
        initialize = tf.global_variables_initializer()

        def run(fetches, fed):
            feeds = dict(zip(fed_tensors, fed, strict=True))
            if variables:
                session.run(initialize, feeds)
            return session.run(fetches, feeds)

        random = np.random.RandomState(1)
        weights = [np.asarray(random.uniform(0.5, 1.5, y.shape), y.dtype) for y in run(ys, arrays)]
        forward = graph.get_operations()
        gradients = tf.gradients(ys, xs, grad_ys=weights)
        assert any(gradient is not None for gradient in gradients)

        def weighted(fed):
            return sum(
                np.sum(y * w, dtype=np.float64) for y, w in zip(run(ys, fed), weights, strict=True)
            )

        for position, gradient in enumerate(gradients):
            expected = _numeric(weighted, arrays, position, step)
            found = (
                0 * expected if gradient is None else run(tf.convert_to_tensor(gradient), arrays)
            )
            assert found.shape == expected.shape
            np.testing.assert_allclose(
                found, expected, tolerance, tolerance, err_msg=f"input {position}"
            )
        return _types_between(xs, ys, forward)


def _reached(start, neighbours):
    seen, stack = set(), list(start)
    while stack:
        op = stack.pop()
        if op not in seen:
            seen.add(op)
            stack += neighbours(op)
    return seen


def _types_between(xs, ys, ops):
    def carries(tensor):
        return tensor.dtype.is_floating or tensor.dtype.is_complex or tensor.dtype == tf.resource

    before = _reached([y.op for y in ys], lambda op: [t.op for t in op.inputs if carries(t)])
    after = _reached(
        [x.op for x in xs],
        lambda op: [c for t in op.outputs if carries(t) for c in t.consumers()],
    )
    return {_gradient_name(op) for op in ops if op in before and op in after}


def _gradient_name(op):
    if op.type == "IdentityN" and "_gradient_op_type" in op.node_def.attr:
        return op.get_attr("_gradient_op_type").decode()
    return op.type


def check_case(case):
    """Checks `case` with its operands' shapes known, with only their ranks, and with none."""
    static_shapes = [lambda shape: shape, lambda shape: [None] * len(shape)]
    for static_shape in static_shapes + [lambda shape: None] * case.unknown_rank:
        crossed = check_gradient(
            case.function,
            *case.values,
            static_shape=static_shape,
            variables=case.variables,
        )
        assert set(case.ops) <= crossed
