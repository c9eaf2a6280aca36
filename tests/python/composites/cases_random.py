"""Random tensors, which are TensorFlow's own when they have a seed."""

import numpy as np

from support.composites import Call, case


def _shape(d):
    sizes = d.shape(1, 2)
    return d.choice(sizes, d.operand(np.int32(sizes), exact=True))


@case("random_uniform", "random_normal", "truncated_normal")
def drawn(d):
    source = f"tf.{d.name}(shape, first, second, dtype, seed)"
    first, second = d.floats([], exact=True), d.floats([], 2.5, 4, exact=True)
    seed = d.integer(0, 2**33)
    return Call(source, shape=_shape(d), first=first, second=second, dtype=d.dtype, seed=seed)


@case("random_shuffle", order=0)
def shuffled(d):
    return Call("tf.random_shuffle(x, seed)", x=d.floats(d.shape(0, 2)), seed=d.integer(0, 99))
