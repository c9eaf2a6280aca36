"""Variable scopes, partitioners, optimizers' state and moving averages."""

import numpy as np

from support.composites import Call, case

# Each variable's key in a checkpoint, with its slice.
KEYS = """\
infos = [(v.op.name, v._save_slice_info) for v in tf.global_variables()]
keys = tf.constant([f"{i.full_name} {i.spec}" if i else name for name, i in infos], tf.string)
"""


PARTITIONERS = {
    "fixed_size_partitioner": lambda d, axis: (d.integer(1, 4), axis),
    "variable_axis_size_partitioner": lambda d, axis: (
        d.integer(1, 40),
        axis,
        16,
        d.choice(None, 2),
    ),
    "min_max_variable_partitioner": lambda d, axis: (d.integer(1, 4), axis, d.integer(1, 24)),
}


def draw_partitioner(d):
    name = d.name if d.name in PARTITIONERS else d.choice(*PARTITIONERS)
    return f"tf.{name}{PARTITIONERS[name](d, d.choice(0, 0, 1))}"


def draw_scope(d):
    """What a `with` statement opens."""
    name = d.choice("s", "dnn", "model/a_scope_with_a_long_name")
    return d.choice(
        "tf.control_dependencies([])",
        f"tf.name_scope({name!r})",
        f"tf.variable_scope({name!r})",
        f"tf.variable_scope(None, {name!r}, use_resource=True)",
        "tf.variable_scope(scope)",
        "tf.variable_scope(scope, auxiliary_name_scope=False)",
    )


def draw_model(d):
    """Source that makes `scope`, `w`, which may be partitioned, and `b`, and its arguments."""
    source = f"""\
with tf.variable_scope({d.choice("", "s", "dnn")!r}, use_resource={d.chance(0.5)}) as scope:
    w = tf.get_variable(
        "w", first.shape, first.dtype, tf.constant(first), partitioner={draw_partitioner(d)}
    )
    b = tf.Variable(first[0], name="b")
"""
    return source, {"first": d.array([d.choice(1, 3, 12), d.size()])}


@case("variable_scope", order=0)
def names(d):
    lines = ["seen, scopes = [], [tf.get_variable_scope()]"]
    depth = 0
    for step in range(d.integer(5, 25)):
        depth = d.integer(max(depth - 2, 0), depth) if d.chance(0.5) else depth
        name = d.choice("a", "a", "a_1", "b", "a/b")
        opened = d.choice(
            f"{name!r}",
            f"None, {name!r}",
            f"None, {name!r}",
            f"{name!r}, auxiliary_name_scope=False",
            f"scopes[{d.integer(0, step)}]",
        )
        lines += [
            " " * depth + f"with tf.variable_scope({opened}) as scope:",
            " " * depth + " scopes.append(scope)",
            " " * depth + " seen += [scope.name, scope.original_name_scope, tf.no_op().name]",
        ]
        depth += 1
    return Call("\n".join([*lines, "tf.constant(seen)"]))


@case("get_variable", order=0)
def sharing(d):
    lines, halves = ["seen, kind = [], tf.as_dtype(dtype)"], "tf.fixed_size_partitioner(2)"
    for _ in range(d.integer(2, 5)):
        name, shape, cut = d.choice(("w", [3], halves), ("b", [], halves), ("t/v", [2, 1], None))
        reuse = "tf.AUTO_REUSE"
        if d.ill_fitting:
            reuse, cut = d.choice(reuse, None, True), d.choice(cut, None, halves)
            shape = d.choice(shape, shape, [4])
        lines += [
            f"with tf.variable_scope({d.choice('s', 's/t')!r}, reuse={reuse}, partitioner={cut}):",
            f" seen.append(tf.get_variable({name!r}, {shape}, kind, tf.ones_initializer()).name)",
        ]
    return Call("\n".join([*lines, KEYS, "tf.constant(seen), keys"]), dtype=d.dtype)


@case("get_variable", order=0)
def types_of_values(d):
    value = np.ones([3], d.choice(np.float16, np.float32, np.float64, np.int32))
    cut, shape = d.choice((None, None), ("tf.fixed_size_partitioner(2)", [3]))
    source = f"""\
with tf.variable_scope("s", dtype={d.choice(None, "tf.float64", "tf.float16")}, partitioner={cut}):
    w = tf.get_variable("w", {shape}, {d.choice(None, None, "tf.float32")}, value)
tf.identity(w)"""
    return Call(source, value=value)


@case(*PARTITIONERS)
def parts(d):
    source, arguments = draw_model(d)
    return Call(f"{source}{KEYS}keys, tf.multiply(w, w)", **arguments)


OPTIMIZERS = {
    "train.AdadeltaOptimizer": ["0.5, 0.5, 0.125"],
    "train.AdagradOptimizer": ["0.5", "0.5, 0.25, name='Own'"],
    "train.AdamOptimizer": ["0.25, 0.5, 0.75, 0.125"],
    "train.FtrlOptimizer": ["0.5", "0.5, accum_name='accum', linear_name='linear'"],
    "train.GradientDescentOptimizer": ["0.5"],
    "train.MomentumOptimizer": ["0.5, 0.5", "0.5, 0.5, use_nesterov=True"],
    "train.ProximalAdagradOptimizer": ["0.5", "0.5, 0.25, 0.125, 0.5"],
    "train.ProximalGradientDescentOptimizer": ["0.5, 0.125, 0.25"],
    "train.RMSPropOptimizer": ["0.5, 0.5, 0.5, 0.125", "0.5, 0.5, epsilon=0.5, centered=True"],
}


@case(*OPTIMIZERS, order=0)
def slots(d):
    if "Proximal" in d.name:
        d.dtype = np.float32  # The only type that stock's settings have in those.
    source, arguments = draw_model(d)
    source += "loss = tf.reduce_sum(tf.square(w)) + tf.reduce_sum(b)\nsteps = []\n"
    source += f"with {draw_scope(d)}:\n"
    for _ in range(d.integer(1, 2)):
        source += f"""\
    optimizer = tf.{d.name}({d.choice(*OPTIMIZERS[d.name])})
    steps.append(optimizer.minimize(loss, tf.train.get_or_create_global_step()))
"""
    source += "state = [v.name for v in optimizer.variables()] + optimizer.get_slot_names()\n"
    return Call(
        f"{source}{KEYS}keys, tf.constant(state, tf.string), tf.group(steps[-1])", **arguments
    )


@case("train.ExponentialMovingAverage", order=0)
def shadows(d):
    source, arguments = draw_model(d)
    source += f"""\
members = [*w, b, tf.identity(x, "x")]
averages = tf.train.ExponentialMovingAverage(0.75, {d.choice(None, 3)}, {d.chance(0.5)})
with {draw_scope(d)}:
    names = [averages.average_name(member) for member in members]
    update = averages.apply(members)
names += [averages.average_name(member) for member in members]
names += sorted(key for key in averages.variables_to_restore([b]) if "w/" not in key + "/")
{KEYS}dict(names=[keys, tf.constant(names)], change=b.assign_add(first[-1]), update=update)"""
    x = d.floats(d.shape(0, 2), exact=True, knowledge=d.choice("known", "constant"))
    return Call(source, x=x, **arguments)


@case("variable_scope", order=0)
def moving_averages(d):
    """assign_moving_average, which has no name under `tf`, in scopes."""
    shape = d.shape(0, 2)
    source = f"""\
if tf.__git_version__.startswith("shoal"):
    from shoal._v1.variables.moving_average import assign_moving_average
else:
    from tensorflow.python.training.moving_averages import assign_moving_average
with tf.variable_scope("stats", use_resource={d.chance(0.5)}) as scope:
    mean = tf.get_variable("mean", initializer=tf.constant(first))
steps = dict()
"""
    for number in range(d.integer(1, 3)):
        source += f"""\
with {draw_scope(d)}:
    steps[{number}] = assign_moving_average(mean, x * {number + 1}, decay, {d.chance(0.7)})
"""
    source += f"{KEYS}dict(steps, again=steps[0], keys=keys)"
    x = d.floats(shape, exact=True)
    return Call(source, first=np.zeros(shape, d.dtype), x=x, decay=d.choice(0.0, 0.5, 0.75))
