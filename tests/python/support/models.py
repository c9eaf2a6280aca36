"""Builds a few lines of a model on either engine, and reports all that a program can tell of it."""

import numpy as np


def observe_model(tf, source, target=""):
    """`source` is lines of Python, the last an expression of tensors, ops and plain values.

    It may use the inputs `x`, `y` (rows), `s`, `t` (sequences), `image`, `ids` and `lengths`. Each
    variable's first value is reported if it is uniform, and then replaced by a seeded one.
    """
    import warnings
    import zlib

    def numbers(key, shape):
        return np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)

    shapes = {"x": [4, 5], "y": [4, 5], "s": [4, 3, 5], "t": [4, 3, 5], "image": [4, 5, 4, 2]}
    values = {name: np.float32(numbers(name, shape)) for name, shape in shapes.items()}
    values["ids"] = np.int32([[1, 2, 0], [3, 0, 0], [4, 4, 1], [2, 0, 5]])
    values["lengths"] = np.int32([2, 0, 3, 1])
    inputs = {k: tf.placeholder(v.dtype, [None, *v.shape[1:]]) for k, v in values.items()}
    feeds = {inputs[name]: value for name, value in values.items()}
    names = {"tf": tf, "np": np, "L": tf.keras.layers, "K": tf.keras.backend, **inputs}
    *statements, expression = source.strip().split("\n")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec("\n".join(statements), names)
        leaves = tf.nest.flatten(eval(expression, names))

    tensors = [x for x in leaves if isinstance(x, tf.Tensor)]
    ops = [x for x in leaves if isinstance(x, tf.Operation)]
    variables = {v.op.name: v for v in tf.global_variables()}
    sources = {v.op.name: v for v in tf.trainable_variables()} | {k: inputs[k] for k in shapes}
    terms = [tf.reduce_sum(tf.sin(x + i)) for i, x in enumerate(tensors) if x.dtype.is_floating]
    slopes = tf.gradients(terms, list(sources.values())) if terms else [None] * len(sources)
    gradients = {
        name: tf.convert_to_tensor(slope)
        for name, slope in zip(sources, slopes, strict=True)
        if slope is not None
    }
    keys = [tf.GraphKeys.REGULARIZATION_LOSSES, tf.GraphKeys.UPDATE_OPS]
    report = {
        "plain": [repr(x) for x in leaves if not isinstance(x, (tf.Tensor, tf.Operation))],
        "shapes": [repr(x.shape.as_list()) for x in tensors],
        "variables": [f"{name} {v.dtype.name} {v.op.type}" for name, v in variables.items()],
        "trainable": list(sources),
        "collected": [len(tf.get_collection(key)) for key in keys],
    }
    with tf.Session(target) as session:
        session.run(tf.global_variables_initializer())
        report["starts"] = {}
        for name, start in session.run(variables).items():
            if start.size > 1 and np.ptp(start) == 0:
                report["starts"][name] = start
            value = numbers(name, start.shape)
            variables[name].load(np.abs(value) if "variance" in name else value, session)
        report["values"], report["gradients"] = session.run([tensors, gradients], feeds)
        session.run(ops, feeds)
        report["updated"] = session.run(variables)
    return report
