"""Makes one call on an engine, and notes all that a program could see of it.

Stock's interpreter imports this file too, so it needs only NumPy.
"""

import ast
import dataclasses

import numpy as np


@dataclasses.dataclass
class Operand:
    """An array that reaches the function as a constant, or by a placeholder of `static_shape`."""

    value: np.ndarray
    static_shape: list | None
    constant: bool = False


def map_leaves(function, value):
    if isinstance(value, dict):
        return {key: map_leaves(function, member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(map_leaves(function, member) for member in value)
    return function(value)


def observe(tf, source, arguments, order):
    """What `source` makes, and its gradients up to `order`, as a dict of plain values.

    If the call fails, while it is built or run, the only key is "raises".
    """
    subject = _Subject(tf)
    config = tf.ConfigProto()
    if not tf.__git_version__.startswith("shoal"):
        # Stock's graph optimizers take time, and remove checks whose results go unused.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.inter_op_parallelism_threads = config.intra_op_parallelism_threads = 1
    with tf.Session(config=config) as session:
        try:
            subject.build(source, arguments)
            seen = subject.evaluate(session)
        except Exception as error:
            return {"raises": _describe(error)}
        seen.update(subject.differentiate(session, order))
    return seen


def _describe(error):
    return f"{type(error).__name__}: {str(error)[:600]}"


def _static_shape(x):
    return None if x.shape.ndims is None else x.shape.as_list()


class _Subject:
    def __init__(self, tf):
        self.tf = tf
        self.feeds = {}
        self.sources = []  # Each float operand and trainable variable, with its shape.

    def build(self, source, arguments):
        tf = self.tf
        names = {"tf": tf, "np": np, **map_leaves(self._as_input, arguments)}
        *statements, last = ast.parse(source).body
        exec(compile(ast.Module(statements, []), "<call>", "exec"), names)
        result = eval(compile(ast.Expression(last.value), "<call>", "eval"), names)
        steps = result.values() if isinstance(result, dict) else [result]
        self.steps = [self._flatten(step) for step in steps]
        self.outputs = [x for step in self.steps for _, x in step if x is not None]
        self.variables = tf.global_variables() + tf.local_variables()
        self.sources += [(v, v.shape.as_list()) for v in tf.trainable_variables()]

    def _as_input(self, argument):
        tf = self.tf
        if not isinstance(argument, Operand):
            return argument
        value = argument.value
        dtype = tf.string if value.dtype.kind in "OS" else tf.as_dtype(value.dtype)
        if argument.constant:
            tensor = tf.constant(value, dtype)
        else:
            tensor = tf.placeholder(dtype, argument.static_shape)
            self.feeds[tensor] = value
        if dtype.is_floating:
            self.sources.append((tensor, value.shape))
        return tensor

    def _flatten(self, item):
        """Pairs of a kind of result and its tensor."""
        tf = self.tf
        if isinstance(item, (list, tuple)):
            return [pair for member in item for pair in self._flatten(member)]
        if isinstance(item, tf.SparseTensor):
            return [("sparse", x) for x in (item.indices, item.values, item.dense_shape)]
        if isinstance(item, tf.IndexedSlices):
            return [("slices", item.indices), ("slices", item.values)]
        if isinstance(item, tf.Operation):
            with tf.control_dependencies([item]):
                return [("operation", tf.constant(True))]
        return [("none", None) if item is None else ("dense", tf.convert_to_tensor(item))]

    def evaluate(self, session):
        tf = self.tf
        if self.variables:
            session.run([v.initializer for v in self.variables], self.feeds)
        values = []
        for step in self.steps:
            values += session.run([x for _, x in step if x is not None], self.feeds)
        if updates := tf.get_collection(tf.GraphKeys.UPDATE_OPS):
            session.run(updates, self.feeds)
        groups = {
            "trainable": tf.trainable_variables(),
            "global": tf.global_variables(),
            "local": tf.local_variables(),
        }
        kinds = {v.name: kind for kind, members in reversed(groups.items()) for v in members}
        return {
            "kinds": [kind for step in self.steps for kind, _ in step],
            "types": [x.dtype.base_dtype.name for x in self.outputs],
            "static_shapes": [_static_shape(x) for x in self.outputs],
            "values": values,
            "variables": [
                [v.name, v.dtype.base_dtype.name, _static_shape(v), kinds[v.name]]
                for v in self.variables
            ],
            "variable_values": session.run(self.variables),
        }

    def differentiate(self, session, order):
        tf = self.tf
        seen = {}
        ys = [y for y in self.outputs if y.dtype.is_floating]
        xs = [x for x, _ in self.sources]
        for key in ("gradients", "second_gradients")[:order]:
            if not xs:
                break
            try:
                found = tf.gradients(ys, xs, [*map(self._weights, ys)]) if ys else [None] * len(xs)
                parts = [[x for _, x in self._flatten(g) if x is not None] for g in found]
                fetched = session.run(parts, self.feeds)
            except Exception as error:
                seen[key] = _describe(error)
                break
            seen.setdefault("gradient_kinds", [self._flatten(g)[0][0] for g in found])
            shapes = [shape for _, shape in self.sources]
            seen[key] = [_dense(*pair) for pair in zip(fetched, shapes, strict=True)]
            # How a sparse gradient divides its rows is no part of its meaning.
            ys = [g for g in found if isinstance(g, tf.Tensor)]
        return seen

    def _weights(self, y):
        """`output_weights` in the shape of `y`."""
        tf = self.tf
        flat = tf.cast(tf.range(tf.size(y)) * 3 % 7 - 2, tf.float32) * 0.25 + 0.125
        return tf.cast(tf.reshape(flat, tf.shape(y)), y.dtype.base_dtype)


def output_weights(shape):
    """What each element of an output is multiplied by in the sum that is differentiated."""
    return (np.arange(np.prod(shape, dtype=int)) * 3 % 7 - 2).reshape(shape) * 0.25 + 0.125


def _dense(parts, shape):
    """A gradient as an array: it has no parts if it is None, and two if it is sparse."""
    if len(parts) == 1:
        return parts[0]
    total = np.zeros(shape)
    if parts:
        np.add.at(total, *parts)
    return total
