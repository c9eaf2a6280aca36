"""Builds feature columns from source text on either engine, and says all that came of them."""

import numpy as np


def observe(tf, source, features=None, target=""):
    """Evaluates `source`, whose last line is an expression, with short names for the functions.

    Its `F` has `features`: arrays, and (indices, values, shape) for the sparse ones. A key that
    ends in "?" is fed with an unknown batch size, and one in "??" with an unknown rank. If the
    expression gives tensors, they are run with values in the variables that follow from the names.
    """
    import zlib

    fc, feeds = tf.feature_column, {}

    def given(value, unknown):
        if not unknown:
            return tf.constant(value, tf.string if value.dtype == object else None)
        dtype = tf.string if value.dtype == object else value.dtype
        tensor = tf.placeholder(dtype, None if unknown > 1 else [None, *value.shape[1:]])
        feeds[tensor] = value
        return tensor

    def feature(value, unknown):
        if isinstance(value, tuple):
            return tf.SparseTensor(*(given(part, unknown) for part in value))
        return given(value, unknown)

    def rows(lists, dtype=None):
        places = [[i, j] for i, row in enumerate(lists) for j in range(len(row))]
        values = tf.constant([x for row in lists for x in row], dtype)
        return tf.SparseTensor(places, values, [len(lists), max(map(len, lists))])

    def scoped(function, *args, **kwargs):
        with tf.variable_scope(*args, **kwargs):
            return function()

    def listed(function, *args):
        made = {}
        function(*args, cols_to_vars=made)
        return {getattr(c, "name", c): [v.op.name for v in made[c]] for c in made}

    names = {
        "tf": tf, "np": np, "fc": fc, "rows": rows, "scoped": scoped, "listed": listed,
        "F": {key.rstrip("?"): feature(x, key.count("?")) for key, x in (features or {}).items()},
        "deep": fc.input_layer, "wide": fc.linear_model, "numeric": fc.numeric_column,
        "buckets": fc.bucketized_column, "hashed": fc.categorical_column_with_hash_bucket,
        "ids": fc.categorical_column_with_identity, "weighted": fc.weighted_categorical_column,
        "words": fc.categorical_column_with_vocabulary_list, "cross": fc.crossed_column,
        "lines": fc.categorical_column_with_vocabulary_file, "embedding": fc.embedding_column,
        "indicator": fc.indicator_column, "shared": fc.shared_embedding_columns,
        "steps": fc.sequence_categorical_column_with_identity,
        "Dense": tf.keras.layers.DenseFeatures, "Sequence": tf.keras.experimental.SequenceFeatures,
    }  # fmt: skip
    *statements, expression = source.strip().splitlines()
    exec("\n".join(statements), names)
    result = eval(expression, names)

    graph, variables = tf.get_default_graph(), tf.global_variables()
    keys = sorted(graph.get_all_collection_keys())
    seen = {
        "variables": [
            [
                v.op.name,
                v.shape.as_list(),
                v.op.type,
                v.device,
                [key for key in keys if any(v is x for x in graph.get_collection(key))],
            ]
            for v in variables
        ]
    }
    outputs = tf.nest.flatten(result)
    if not all(isinstance(y, (tf.Tensor, tf.SparseTensor)) for y in outputs):
        return {**seen, "result": repr(result)}
    floats = [y for y in outputs if isinstance(y, tf.Tensor) and y.dtype == tf.float32]
    trained = tf.trainable_variables() if floats else []
    slopes = tf.gradients([tf.sin(y) for y in floats], trained) if trained else []
    slopes = [tf.convert_to_tensor(slope) for slope in slopes]
    config = tf.ConfigProto(isolate_session_state=True)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Session(target, config=config) as session:
        starts = {
            v.initializer.inputs[1]: np.random.RandomState(zlib.crc32(v.op.name.encode())).uniform(
                -1, 1, v.shape.as_list()
            )
            for v in variables
        }
        session.run([tf.global_variables_initializer(), tf.tables_initializer()], starts)
        seen["values"], seen["gradients"] = session.run([outputs, slopes], feeds)
    seen["widths"] = [y.shape.as_list()[-1] for y in floats if y.shape.rank in (2, 3)]
    return seen


def sparse_rows(lists, dtype):
    """What `observe` takes for a sparse matrix with those rows."""
    places = [[i, j] for i, row in enumerate(lists) for j in range(len(row))]
    values = np.array([x for row in lists for x in row], dtype)
    return np.int64(places).reshape(-1, 2), values, np.int64([len(lists), max(map(len, lists))])
