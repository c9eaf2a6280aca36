"""Graphs that stock TensorFlow builds, with version 2 control flow on.

A case is sent to stock as source. It takes `tf` and two devices, and returns what to fetch.
"""

import numpy as np

CASES = []


def case(build):
    CASES.append(build)
    return build


@case
def nested_calls(tf, near, far):
    @tf.function
    def inner(x):
        with tf.device(far):
            halves = tf.split(x * 3.0, 2)
        return halves[1], tf.constant(7)

    @tf.function
    def outer(x, y):
        part, seven = inner(x)
        values, places = tf.nn.top_k(part + y, 2)
        return values * values, places + seven, y

    x, y = tf.constant([1.0, 5.0, 4.0, 2.0]), tf.constant(0.5)
    results = outer(x, y)
    return [*results, *tf.gradients(results[0], [x, y])]


@case
def call_with_effects(tf, near, far):
    with tf.device(far):
        count = tf.Variable(1, use_resource=True)
    total = tf.Variable(10, use_resource=True)

    @tf.function
    def bump(by):
        count.assign_add(by)
        total.assign(total * count)

    @tf.function
    def twice():
        bump(tf.constant(2))
        bump(tf.constant(3))
        return tf.constant(True)

    with tf.control_dependencies([twice()]):
        return [count.read_value(), total.read_value()]


@case
def direct_call_by_name(tf, near, far):
    from tensorflow.python.framework import function

    @function.Defun(tf.float32, tf.float32)
    def mix(a, b):
        return a + b, a * b

    @function.Defun(tf.float32)
    def outer(a):
        return mix(a, tf.constant(3.0))[1]

    with tf.device(far):
        return [*mix(2.0, 5.0), outer(4.0)]


@case
def branches_and_their_gradients(tf, near, far):
    x = tf.constant([0.5, -2.0])

    def far_branch():
        with tf.device(far):
            return tf.tanh(x * x) * x

    results = []
    for flag in (True, False):
        chosen = tf.placeholder_with_default(flag, [])
        y = tf.cond(
            chosen, far_branch, lambda c=chosen: tf.cond(c, lambda: x, lambda: tf.exp(x) * x)
        )
        results += [y, *tf.gradients(y, x)]
    return results


@case
def only_the_taken_branch_has_effects(tf, near, far):
    with tf.device(far):
        v = tf.Variable(1, use_resource=True)

    @tf.function
    def step(flag):
        if flag:
            v.assign_add(10)
        else:
            v.assign(v * 3)

    @tf.function
    def steps(a, b):
        step(a), step(b), step(a)
        return v.read_value()

    return [steps(*tf.unstack(tf.placeholder_with_default([True, False], [2])))]


@case
def switch_case(tf, near, far):
    x = tf.constant(1.5)
    results = []
    for index in (0, 1, 2, -1, 9):
        chosen = tf.placeholder_with_default(index, [])
        with tf.device(far):
            y = tf.switch_case(chosen, [lambda: x * x, lambda: tf.sin(x) * x, lambda: x + 7.0])
        results += [y, *tf.gradients(y, x)]
    return results


@case
def loop_with_variables_on_two_tasks(tf, near, far):
    with tf.device(far):
        weight = tf.Variable([[0.5, 0.1], [-0.3, 0.8]], use_resource=True)
    bias = tf.Variable([0.1, 0.2], use_resource=True)

    def body(i, state):
        return i + 1, tf.tanh(tf.matmul(state, weight) + bias)

    results = []
    for passes in (0, 4):
        limit = tf.placeholder_with_default(passes, [])
        count, last = tf.while_loop(lambda i, _, n=limit: i < n, body, [0, tf.ones([1, 2])])
        results += [count, last, *tf.gradients(last, [weight, bias])]
    return results


@case
def loop_with_effects(tf, near, far):
    with tf.device(far):
        calls = tf.Variable(0, use_resource=True)

    @tf.function
    def count(limit):
        for i in tf.range(limit):
            calls.assign_add(1)
            if i % 2 == 0:
                calls.assign_add(100)
        return calls.read_value()

    return [count(tf.constant(5))]


@case
def nested_loops_and_their_gradient(tf, near, far):
    x = tf.constant(1.1)

    def inner(j, y):
        with tf.device(far):
            return j + 1, tf.cond(j > 0, lambda: y * x, lambda: tf.sin(y) + x)

    def outer(i, y):
        return i + 1, tf.while_loop(lambda j, _: j < i, inner, [0, y])[1]

    y = tf.while_loop(lambda i, _: i < 4, outer, [0, x])[1]
    return [y, *tf.gradients(y, x)]


@case
def second_derivative_of_a_loop(tf, near, far):
    x = tf.constant(1.2)
    y = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * y), [0, x])[1]
    slope = tf.gradients(y, x)
    return [y, *slope, *tf.gradients(slope, x)]


@case
def loop_whose_shape_grows(tf, near, far):
    rows = tf.while_loop(
        lambda rows: tf.size(rows) < 9,
        lambda rows: [tf.concat([rows, rows + 1], 0)],
        [tf.constant([1])],
        [tf.TensorShape([None])],
    )
    return [rows, tf.shape(rows)]


@case
def map_and_scan(tf, near, far):
    xs = tf.constant(np.arange(6, dtype=np.float32).reshape(3, 2) / 4)

    def step(total, x):
        with tf.device(far):
            return total * x + 1.0

    squares = tf.map_fn(tf.square, xs)
    sums = tf.scan(step, squares)
    words = tf.map_fn(lambda word: word + "!", tf.constant(["a", "bc"]))
    return [sums, words, *tf.gradients(sums, xs)]


@case
def lists_and_optionals_cross_tasks(tf, near, far):
    raw = tf.raw_ops
    x = tf.placeholder_with_default([1.0, 2.0], [2])
    with tf.device(far):
        items = raw.TensorListReserve(element_shape=[-1], num_elements=3, element_dtype=tf.float32)
        items = raw.TensorListSetItem(input_handle=items, index=1, item=x)
        some, none = raw.OptionalFromValue(components=[items, "text"]), raw.OptionalNone()
    items, text = raw.OptionalGetValue(
        optional=some, output_types=[tf.variant, tf.string], output_shapes=[[], []]
    )
    items = raw.TensorListPushBack(input_handle=items, tensor=x * 2)
    with tf.device(far):
        rows = raw.TensorListStack(input_handle=items, element_shape=-1, element_dtype=tf.float32)
    return [rows, text, raw.OptionalHasValue(optional=none)]


@case
def tensor_array_and_its_gradient(tf, near, far):
    x = tf.constant(np.arange(8, dtype=np.float32).reshape(4, 2))
    array = tf.TensorArray(tf.float32, 1, dynamic_size=True).scatter([2, 0, 3, 1], x)
    array = array.write(5, x[0] * x[1])
    pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 3])
    results = [array.stack(), array.gather([3, 0]), pieces.concat() * x, pieces.read(1)]
    return [*results, array.size(), *tf.gradients(results, x)]


@case
def layers_that_the_optimiser_fuses(tf, near, far):
    def values(*shape):
        numbers = np.sin(np.arange(np.prod(shape))).reshape(shape).astype(np.float32)
        return tf.Variable(numbers, use_resource=True).read_value()

    with tf.device(far):
        x, image = values(4, 3), values(2, 5, 5, 2)
        results = [tf.exp(tf.sqrt(tf.abs(x)))]
        for activation in (tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.leaky_relu, tf.tanh):
            results.append(activation(tf.nn.bias_add(tf.matmul(x, values(3, 2)), values(2))))
        features = tf.nn.conv2d(image, values(3, 3, 2, 4), [1, 2, 2, 1], "SAME")
        results.append(tf.nn.relu(tf.nn.bias_add(features, values(4))))
        features = tf.nn.conv2d(image, values(2, 2, 2, 4), [1, 1, 1, 1], "VALID")
        moments = values(4), tf.abs(values(4))
        normal = tf.nn.fused_batch_norm(features, values(4), values(4), *moments, is_training=False)
        results.append(tf.nn.relu(normal[0]))
    # The optimiser leaves a fetched node as it is.
    return [result * 2.0 for result in results]


@case
def sparse_tensors_and_their_gradients(tf, near, far):
    values = tf.placeholder_with_default([1.0, -2.0, 3.0], [3])
    table = tf.constant(np.arange(8, dtype=np.float32).reshape(4, 2))
    sparse = tf.sparse.reorder(tf.SparseTensor([[2, 0], [0, 1], [0, 0]], values, [3, 2]))
    with tf.device(far):
        packed = tf.serialize_many_sparse(sparse, out_type=tf.variant)
        filled, _ = tf.sparse.fill_empty_rows(sparse * table[0], values[0])
        total = tf.sparse.add(tf.sparse.softmax(sparse), filled / (table[:3] + 1.0))
        ids = sparse.with_values(tf.constant([3, -1, 3], tf.int64))
        rows = tf.nn.safe_embedding_lookup_sparse(table, ids, sparse)
        rows += tf.sparse.segment_mean(table, [3, 1, 3], [0, 2, 2], sparse_gradient=True)
    column = tf.sparse.reduce_sum(tf.sparse.slice(total, [0, 1], [3, 1]), 1)
    results = [tf.square(column), tf.square(tf.sparse.add(total, rows))]
    gradients = map(tf.convert_to_tensor, tf.gradients(results, [values, table]))
    unpacked = tf.raw_ops.DeserializeSparse(serialized_sparse=packed, dtype=tf.float32)
    return [*results, *gradients, *unpacked]
