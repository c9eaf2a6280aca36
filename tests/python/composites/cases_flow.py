"""Branches, loops, arrays of tensors, and assertions."""

import numpy as np

from support.composites import Call, case


@case("cond")
def branches(d):
    shape = d.shape(1, 2)
    other = d.choice("x * y", "y", "tf.gather(x, tf.range(tf.shape(x)[0]))")
    source = f"tf.cond(taken, lambda: tf.sin(x) + y, lambda: {other})"
    return Call(source, taken=d.booleans([], exact=True), x=d.floats(shape), y=d.floats(shape))


@case("case")
def several_branches(d):
    return Call(
        "tf.case([(first, lambda: x * x), (second, lambda: -x)], lambda: x, exclusive)",
        first=d.booleans([], exact=True, knowledge="known"),
        second=d.booleans([], exact=True, knowledge="known"),
        x=d.floats(d.shape()),
        exclusive=d.chance(0.5),
    )


@case("while_loop", order=1)
def loop(d):
    shape = d.shape(0, 2)
    return Call(
        "shapes = [tf.TensorShape([]), tf.TensorShape(None)]\n"
        "body = lambda i, a: [i + 1, tf.tanh(a * w)]\n"
        "tf.while_loop(lambda i, a: i < n, body, [0, x], shapes, maximum_iterations=most)",
        n=d.integer(0, 3),
        x=d.floats(shape),
        w=d.floats(shape),
        most=d.choice(None, 2),
    )


@case("map_fn", order=1)
def mapped(d):
    shape = [d.size(), *d.choice([], [2])]
    source = "tf.map_fn(lambda pair: pair[0] * pair[1], (x, y), dtype)"
    return Call(source, x=d.floats(shape), y=d.floats(shape), dtype=d.dtype)


@case("foldl", "foldr", "scan", order=1)
def folded(d):
    row = d.choice([], [2])
    x = d.floats([d.size(), *row], exact=True, knowledge=d.choice("known", "partial"))
    start = d.choice(None, d.floats(row, exact=True, knowledge="unknown"))
    return Call(f"tf.{d.name}(lambda a, row: tf.sin(a) * row, x, start)", x=x, start=start)


@case("TensorArray", order=1)
def array(d):
    fill = d.choice("unstack(x)", "scatter([2, 0, 1], x)", "split(x, [1, 1, 1])")
    use = d.choice("stack()", "concat()", "gather([2, 0])", "read(1)", "size()")
    source = f"tf.TensorArray(dtype, 3, dynamic_size=grows).{fill}.{use}"
    return Call(source, dtype=d.dtype, grows=d.chance(0.5), x=d.floats([3, d.size()], exact=True))


@case("tuple")
def together(d):
    return Call("tf.tuple([x, None, y])", x=d.floats(d.shape()), y=d.floats(d.shape()))


@case("verify_tensor_all_finite", "check_numerics")
def finite(d):
    x = d.array(d.shape()) * d.dtype(d.choice(1, 1, np.nan))
    return Call(f"tf.{d.name}(x, 'x')", x=d.operand(x))


@case("assert_equal", "assert_none_equal", "assert_less", "assert_less_equal", order=0)
@case("assert_greater", "assert_greater_equal", order=0)
def compared(d):
    shape = d.shape(0, 1)
    x, y = (d.operand(d.random.integers(0, 2, shape).astype(d.dtype)) for _ in range(2))
    return Call(f"tf.{d.name}(x, y)", x=x, y=y)


@case("assert_positive", "assert_negative", "assert_non_positive", "assert_non_negative", order=0)
def signed(d):
    return Call(f"tf.{d.name}(x)", x=d.floats(d.shape(0, 1)))


@case("assert_rank", order=0)
def of_rank(d):
    rank = d.choice(1, d.integers([], 1, 2, np.int32))
    return Call("tf.assert_rank(x, rank)", x=d.floats(d.shape(1, 2)), rank=rank)
