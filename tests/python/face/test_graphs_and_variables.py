"""Shapes, types, scopes, collections, variables, queues and clusters behave as stock's do."""

# A snippet is one line, however long.
# ruff: noqa: E501

import pytest

from support.snippets import cases, observe

TYPES_AND_SHAPES = """
[tf.as_dtype(t) for t in ("float", "double", "half", "int64_ref", float, bool, np.uint16, 9)]
[tf.as_dtype(np.array(v).dtype) for v in ("a", b"a", 1, 1.0)], str(tf.int8), tf.float32 == np.float32
[(t.size, t.is_floating, t.is_integer, t.is_unsigned) for t in (tf.uint8, tf.bfloat16, tf.complex64)]
tf.int16.min, tf.uint8.max, float(tf.float16.max), tf.complex64.real_dtype, tf.int32 != "int64"
ref = tf.as_dtype("float32_ref")
| ref.base_dtype, tf.float32.is_compatible_with(ref), ref.is_compatible_with(tf.float32), ref == tf.float32
y.shape, str(y.shape), str(ids.shape), str(n.shape), str(unknown.shape), y.shape[1], y.shape[-1:]
y.shape.as_list(), y.shape.ndims, len(y.shape), bool(unknown.shape), x.shape.num_elements(), y.shape.dims
y.shape.merge_with([5, None]), y.shape.concatenate([1]), unknown.shape.with_rank(2), unknown.shape[:2]
x.shape == [2, 3], x.shape.is_compatible_with(y.shape), y.shape.most_specific_compatible_shape([1, 4])
d, u = x.shape[1], y.shape[0]
| d + 1, 2 * d, d // 2, 7 - d, d % 2, u + 1, d == 3, u == 3, d < 4, u > 1, int(d), d.merge_with(u), [0] * d
str(y.shape.as_proto()), tf.TensorShape(unknown.shape.as_proto()), tf.TensorShape(4), np.zeros(x.shape).shape
repr(y), str(y), repr(x.op), str(unknown), x.value_index, x.op.type, len(x.op.inputs)
"""

GRAPHS = """
with tf.name_scope("a") as a, tf.name_scope("b") as b:
    inner = x + 1
| with tf.name_scope("a") as again, tf.name_scope(a) as back:
    reentered = x + 1
| with tf.name_scope("a"), tf.name_scope(None) as root:
    top = x + 1
| a, b, again, back, root, inner, reentered, top, inner.op.inputs[1]
g = tf.get_default_graph()
| [g.unique_name(name) for name in ("k", "K", "k", "k_1")], g.unique_name("k", False), g.get_name_scope()
def device_under(*scopes):
    import contextlib
    with contextlib.ExitStack() as stack:
        [stack.enter_context(tf.device(scope)) for scope in scopes]
        return tf.no_op().device
| [device_under("/job:ps/task:1/gpu:1", "/job:worker"), device_under("/job:ps", None, "/cpu:0"),
    device_under("job:ps//task:2/"), device_under(tf.DeviceSpec(job="w", device_type="cpu", device_index=0)),
    device_under("/task:3", lambda op: "/job:" + op.type), device_under(lambda op: "/job:a", "/job:b"),
    device_under("/job:ps", "")]
spec = tf.DeviceSpec.from_string("/job:ps/replica:2/gpu:1")
| spec.job, spec.replica, spec.task, spec.device_type, spec.replace(task=4).to_string(), spec == spec.replace()
with tf.device("/job:ps"):
    anchor = tf.constant(1)
| with tf.device("/job:worker"), tf.colocate_with(anchor):
    beside = tf.constant(2)
| beside.device, beside.op.colocation_groups(), anchor.op.colocation_groups()
with tf.control_dependencies([x]), tf.control_dependencies([n.op]):
    both = tf.no_op()
    with tf.control_dependencies(None):
        none = tf.no_op()
| sorted(op.name for op in both.control_inputs), none.control_inputs
g = tf.get_default_graph()
| tf.add_to_collection("k", x); tf.add_to_collections(["k", "m"], y); tf.get_collection("k").clear()
| [t.name for t in tf.get_collection("k")], [t.name for t in tf.get_collection("k", "y")], tf.get_collection("none")
g = tf.get_default_graph()
| g.get_tensor_by_name("x:0") is x, g.get_operation_by_name("x") is x.op, [op.name for op in g.get_operations()]
op = tf.matmul(x, y, transpose_b=True).op
| op.get_attr("transpose_b"), op.get_attr("T"), str(x.op.get_attr("shape")), x.consumers() == [op], list(op.node_def.input)
tf.nest.flatten({"b": 1, "a": (2, [3])}), tf.nest.map_structure(lambda a, b: a + b, {"k": [1]}, {"k": [2]})
"""

VARIABLES = """
v = tf.Variable([1.0, 2.0])
| v, v.initializer, v.initial_value, v.value(), v.read_value(), v + 1, 2 * v, v[0], repr(v), tf.identity(v)
v = tf.Variable(1, name="v", dtype=tf.int64, trainable=False)
| v.assign(5), tf.assign_add(v, 2), v.assign_sub(1, read_value=False), v, tf.trainable_variables()
v = tf.Variable(tf.zeros([3, 2]), name="v")
| tf.scatter_add(v, ids, tf.ones([3, 2])), tf.scatter_update(v, [2], [[5, 6]]), tf.scatter_nd_sub(v, [[0, 0]], [1])
v = tf.Variable(0); v.count_up_to(3), tf.count_up_to(v, 3), tf.is_variable_initialized(v)
a = tf.Variable(2.0, name="a"); b = tf.Variable(a * 3, name="b"); c = tf.Variable(lambda: tf.ones([1])); b, c, c.initial_value
v = tf.Variable(y, validate_shape=False); v, tf.assign(v, [1.0], validate_shape=False)
tf.Variable(1, collections=["mine"]); [len(tf.get_collection(k)) for k in ("mine", "variables", "trainable_variables")]
with tf.variable_scope("a") as a, tf.name_scope("n"), tf.variable_scope("b") as b:
    v = tf.get_variable("v", [2], initializer=tf.ones_initializer)
    doubled = v * 2
| with tf.variable_scope(b, reuse=True) as again:
    same, tripled = tf.get_variable("v"), v * 3
| with tf.variable_scope("a", reuse=tf.AUTO_REUSE):
    fresh, found = tf.get_variable("w", [], tf.int32), tf.get_variable("b/v")
| v, v.initial_value, doubled, tripled, fresh, same is v is found, b.name, b.original_name_scope, again.reuse
def names():
    with tf.variable_scope(None, "layer") as scope:
        return scope.name, tf.no_op().name
| with tf.variable_scope("net"):
    first = names(), names()
| with tf.variable_scope("net"):
    second = names()
| with tf.variable_scope("quiet", auxiliary_name_scope=False):
    third = names()
| first, second, third, names()
with tf.variable_scope("s", initializer=tf.constant_initializer(3), regularizer=tf.reduce_sum, dtype=tf.float64):
    v = tf.get_variable("v", [2])
    local = tf.get_local_variable("count", [], regularizer=tf.no_regularizer)
| v, [tf.identity(loss) for loss in tf.get_collection("regularization_losses")], [w.name for w in tf.local_variables()], local.trainable
def suffixed(tag):
    return lambda getter, name, *args, **kwargs: getter(name + tag, *args, **kwargs)
| with tf.variable_scope("s", custom_getter=suffixed("_outer")), tf.variable_scope("t", custom_getter=suffixed("_inner")):
    v = tf.get_variable("v", initializer=[1, 2], dtype=tf.int32)
| v
[tf.get_variable(f"v{i}", initializer=value) for i, value in enumerate((0, 1.5, np.ones(2), tf.ones([1])))]
inits = [tf.glorot_uniform_initializer(1), tf.glorot_normal_initializer(2), tf.random_normal_initializer(1, 2, 3),
    tf.truncated_normal_initializer(seed=4), tf.random_uniform_initializer(-1, 1, 5), tf.initializers.he_normal(6),
    tf.variance_scaling_initializer(2, "fan_out", "uniform", 7), tf.uniform_unit_scaling_initializer(seed=8),
    tf.constant_initializer([1, 2, 3]), tf.initializers.lecun_uniform(9)]
| [tf.get_variable(f"v{i}", [2, 3, 2], initializer=init) for i, init in enumerate(inits)]
cuts = [tf.fixed_size_partitioner(3), tf.variable_axis_size_partitioner(48), tf.min_max_variable_partitioner(4, 1, 64)]
| made = [tf.get_variable(f"v{i}", [10, 4], initializer=tf.glorot_uniform_initializer(1), partitioner=cut)
    for i, cut in enumerate(cuts)]
| [(list(v), [part._save_slice_info.spec for part in v], tf.convert_to_tensor(v)) for v in made]
with tf.device(tf.train.replica_device_setter(ps_tasks=2, worker_device="/job:worker/task:7")):
    made = [tf.Variable(0.0), tf.get_variable("g", [1]), tf.Variable(0.0, use_resource=True)]
    with tf.device("/job:other"):
        made.append(tf.Variable(0.0))
    with tf.device("/cpu:0"):
        made += [tf.Variable(0.0), x + 1, made[0].assign(1.0), made[0].initial_value, made[1].initial_value]
| [m.device for m in made], tf.train.replica_device_setter(), tf.train.replica_device_setter(cluster={"w": ["h:1"]})
with tf.container("box"):
    v = tf.Variable(1.0, caching_device="/job:cache")
| v.op.get_attr("container"), v.value().device, v.device
"""

# Stock gives other names, and classes, to what reads a resource.
RESOURCE_VARIABLES = """
v = tf.Variable([1.0, 2.0], use_resource=True)
| tf.identity(v), v.name, v + 1, v[1], tf.gather(v, ids), tf.identity(v.assign_add([1, 1])), tf.shape(v), v.handle.dtype
v = tf.get_variable("v", initializer=[[1.0, 2.0]], use_resource=True)
| tf.identity(v[0, 1:].assign([7.0])), tf.identity(tf.scatter_add(v, [0], [[1, 1]])), tf.report_uninitialized_variables()
v = tf.Variable([1, 2, 3]); tf.identity(v[:2].assign([8, 9])), v.initialized_value(), tf.assert_variables_initialized()
with tf.variable_scope("", use_resource=True):
    v = tf.Variable(1.0)
| v.op.type, tf.Variable(1.0).op.type
"""

QUEUES = """
q = tf.FIFOQueue(5, [tf.int32, tf.string], [[], [2]])
| q.enqueue([1, ["a", "b"]]), q.enqueue_many([[2, 3], [["c", "d"]] * 2]), q.size(), q.dequeue()[0], q.close(), q.dequeue_up_to(5)[1]
q = tf.FIFOQueue(5, [tf.int32, tf.float32], names=["i", "f"], name="named")
| q.enqueue({"f": x, "i": n}), q.dequeue()["f"], q.name, q.names, q.dtypes, q.shapes, q.is_closed()
q = tf.PaddingFIFOQueue(5, tf.int32, [[None]])
| q.enqueue(ids), q.enqueue([[4]]), q.dequeue_many(2)
q = tf.RandomShuffleQueue(9, 2, tf.int32, [], seed=3)
| q.enqueue_many([tf.range(8)]), q.dequeue_many(6)
queues = [tf.FIFOQueue(1, tf.int32, []) for _ in range(3)]
| tf.QueueBase.from_list(n, queues).enqueue(7).type, queues[2].size()
"""

CLUSTERS = """
spec = tf.train.ClusterSpec({"ps": ["a:1", "b:2"], "worker": {2: "c:3"}, "none": []})
| spec.as_dict(), sorted(spec.jobs), spec.job_tasks("worker"), spec.task_indices("worker"), spec.num_tasks("ps")
spec = tf.train.ClusterSpec({"worker": {2: "c:3"}, "ps": ["a:1"]})
| str(spec.as_cluster_def()), tf.train.ClusterSpec(spec.as_cluster_def()) == spec, spec, bool(tf.train.ClusterSpec({}))
"""

MISTAKES = """
x.shape.merge_with([3, 3])
unknown.shape.as_list()
x.shape[2]
int(y.shape[0])
tf.get_default_graph().get_tensor_by_name("absent:0")
tf.get_default_graph().get_tensor_by_name("x:1")
tf.get_default_graph().get_tensor_by_name("x")
tf.get_default_graph().get_operation_by_name("x:0")
x.op.get_attr("absent")
x.eval()
tf.name_scope("no spaces").__enter__()
tf.DeviceSpec.from_string("/colour:blue")
tf.get_default_graph().finalize(); tf.add_to_collection("k", 1)
tf.reset_default_graph()
tf.Variable()
tf.Variable(y)
tf.Variable(1.0).assign([1.0, 2.0])
tf.Variable(1.0).assign(n)
tf.assign(tf.Variable(1), 1.5)
tf.get_variable("v")
tf.get_variable("v", [None])
tf.get_variable("v", [1], initializer=tf.ones([1]))
tf.get_variable("v", dtype=tf.int32, initializer=tf.ones([1]))
tf.get_variable("v", [1]), tf.get_variable("v", [1])
tf.get_variable_scope().reuse_variables(); tf.get_variable("v", [1])
tf.get_variable("v", [1]); tf.get_variable_scope().reuse_variables(); tf.get_variable("v", [2])
tf.get_variable("v", [1]); tf.get_variable_scope().reuse_variables(); tf.get_variable("v", dtype=tf.int32)
tf.get_variable("v", [2], partitioner=lambda **_: [3])
tf.variable_scope(None).__enter__()
tf.variance_scaling_initializer(mode="sideways")
tf.FIFOQueue(1, tf.int32, []).enqueue([[1, 2]])
tf.FIFOQueue(1, tf.int32, [[None]])
tf.FIFOQueue(1, tf.int32).enqueue({"a": 1})
tf.train.ClusterSpec(["a:1"])
tf.train.ClusterSpec({"ps": "a:1"})
tf.train.ClusterSpec({"ps": ["a:1"]}).task_address("ps", 1)
tf.train.Server({"ps": ["localhost:0"], "worker": ["localhost:0"]})
"""


@pytest.mark.parametrize("source", cases(TYPES_AND_SHAPES + GRAPHS + VARIABLES + QUEUES + CLUSTERS))
def test_same_as_stock(stock, source):
    stock.check(observe, source, True, rtol=2e-6, atol=1e-6)


@pytest.mark.parametrize("source", cases(RESOURCE_VARIABLES))
def test_same_as_stock_but_for_names(stock, source):
    stock.check(observe, source, False)


@pytest.mark.parametrize("source", cases(MISTAKES))
def test_same_error_class(stock, source):
    stock.check_fails(observe, source, True)
