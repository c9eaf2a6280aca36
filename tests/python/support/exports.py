"""A small model to export and to load, on Shoal or as a function given to an oracle."""

import numpy as np

TABLE = np.arange(12, dtype=np.float32).reshape(6, 2)


def export_model(tf, folder, as_text=False, strip_default_attrs=False):
    """A table in two parts, a resource variable, a sparse input, a branch, a loop and an asset."""
    import os
    import tempfile

    values = np.arange(12, dtype=np.float32).reshape(6, 2)
    table = tf.get_variable(
        "table", initializer=tf.constant(values / 2), partitioner=tf.fixed_size_partitioner(2)
    )
    scale = tf.get_variable("scale", initializer=3.0, use_resource=True)
    ids = tf.sparse_placeholder(tf.int64, [None, None], "ids")
    times = tf.placeholder(tf.int32, [], "times")
    rows = tf.nn.embedding_lookup_sparse(table, ids, None, "div", combiner="sum")
    rows = tf.while_loop(lambda i, _: i < times, lambda i, x: (i + 1, x * scale), [0, rows])[1]
    rows = tf.cond(times > 0, lambda: rows, lambda: -rows)
    with tempfile.TemporaryDirectory() as source, tf.Session() as session:
        with open(os.path.join(source, "motto.txt"), "w") as file:
            file.write("swim")
        path = tf.constant(file.name, name="motto_path")
        motto = tf.Variable("", collections=[tf.GraphKeys.LOCAL_VARIABLES], name="motto")
        signature = tf.saved_model.predict_signature_def(
            {"ids": ids, "times": times}, {"rows": rows, "motto": tf.identity(motto)}
        )
        session.run(tf.global_variables_initializer())
        session.run([part.assign(2 * part) for part in table])
        builder = tf.saved_model.Builder(folder)
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            [path],
            main_op=motto.assign(tf.read_file(path)).op,
            strip_default_attrs=strip_default_attrs,
        )
        return builder.save(as_text)


def load_and_call(tf, folder, scope=None):
    with tf.Session() as session:
        meta_graph = tf.saved_model.load(session, ["serve"], folder, scope)
        signature = meta_graph.signature_def["serving_default"]
        inputs, outputs = (
            {k: tf.saved_model.get_tensor_from_tensor_info(x, None, scope) for k, x in side.items()}
            for side in (signature.inputs, signature.outputs)
        )
        ids = tf.SparseTensorValue([[0, 0], [0, 1], [1, 0]], [1, 5, 2], [2, 2])
        return session.run(outputs, {inputs["ids"]: ids, inputs["times"]: 2})


def assert_is_right(answer):
    assert answer["motto"] == b"swim"
    np.testing.assert_array_equal(answer["rows"], 9 * np.array([TABLE[1] + TABLE[5], TABLE[2]]))


def run_in_cpp_loader(tf, folder, feeds, fetch):
    """Loads with TensorFlow's C++ loader, as its server does, and fetches one float32 tensor.

    `feeds` maps the names of nodes to arrays of numbers.
    """
    import ctypes as c
    import os

    import tensorflow

    api = c.CDLL(os.path.join(os.path.dirname(tensorflow.__file__), "libtensorflow_cc.so.2"))

    class Output(c.Structure):
        _fields_ = (("op", c.c_void_p), ("index", c.c_int))

    def call(name, *args, gives=c.c_void_p):
        function = getattr(api, "TF_" + name)
        function.restype = gives
        result = function(*args)
        return c.c_void_p(result) if gives is c.c_void_p else result

    def check():
        assert call("GetCode", status, gives=c.c_int) == 0, call(
            "Message", status, gives=c.c_char_p
        )

    def find(name):
        node, _, index = name.partition(":")
        return Output(call("GraphOperationByName", graph, node.encode()), int(index or 0))

    def to_tensor(array):
        dims = (c.c_int64 * array.ndim)(*array.shape)
        dtype = tf.as_dtype(array.dtype).as_datatype_enum
        tensor = call("AllocateTensor", dtype, dims, array.ndim, c.c_size_t(array.nbytes))
        c.memmove(call("TensorData", tensor), array.tobytes(), array.nbytes)
        return tensor

    status, graph, tags = call("NewStatus"), call("NewGraph"), (c.c_char_p * 1)(b"serve")
    arguments = call("NewSessionOptions"), None, os.fsencode(folder), tags, 1, graph, None, status
    session = call("LoadSessionFromSavedModel", *arguments)
    check()
    keys = (Output * len(feeds))(*map(find, feeds))
    values = (c.c_void_p * len(feeds))(*map(to_tensor, feeds.values()))
    result = c.c_void_p()
    fetches = c.byref(find(fetch)), c.byref(result), 1
    call("SessionRun", session, None, keys, values, len(feeds), *fetches, None, 0, None, status)
    check()
    size = call("TensorByteSize", result, gives=c.c_size_t)
    return np.frombuffer(c.string_at(call("TensorData", result), size), np.float32)
