"""Activations, and the other functions that go between layers."""

from support.composites import Call, case


@case("nn.softmax", "nn.log_softmax")
def along_an_axis(d):
    shape = d.shape(1, 3)
    axis = d.choice(None, d.integer(-len(shape), len(shape) - 1))
    return Call(f"tf.{d.name}(x, axis)", x=d.floats(shape), axis=axis)
