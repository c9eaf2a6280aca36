"""Convolution and pooling."""

from support.composites import Call, case


def images(d, channels, rank=4):
    """Of the right rank, as only later releases than 1.14 take more axes."""
    return d.floats([d.batch(), *(d.integer(3, 5) for _ in range(rank - 2)), channels], exact=True)


def window(d, most):
    down, across = d.integer(1, most), d.integer(1, most)
    return d.choice(down, [down], [down, across], [1, down, across, 1])


@case("nn.conv2d")
def conv2d(d):
    channels = d.size()
    explicit = [[0, 0], [d.integer(0, 2), 1], [0, d.integer(0, 2)], [0, 0]]
    if d.ill_fitting:
        explicit[0][0] = 1
    x, shape = images(d, channels), [d.integer(1, 3), d.integer(1, 3), channels, d.size()]
    kernel = d.floats(shape)
    if kernel.value.ndim == 4 and kernel.value.shape[2] < channels:
        # That may be a grouped convolution, which Shoal refuses.
        kernel = d.floats(shape, exact=True)
    return Call(
        "tf.nn.conv2d(x, kernel, strides, padding)",
        x=x,
        kernel=kernel,
        strides=window(d, 2),
        padding=d.choice("SAME", "VALID", explicit),
    )


@case("nn.conv1d")
def conv1d(d):
    channels, stride = d.size(), d.integer(1, 2)
    return Call(
        "tf.nn.conv1d(x, kernel, stride, padding)",
        x=images(d, channels, 3),
        kernel=d.floats([d.integer(1, 3), channels, d.size()]),
        stride=d.choice(stride, [stride], [1, stride, 1]),
        padding=d.choice("SAME", "VALID"),
    )


@case("nn.max_pool", "nn.avg_pool")
def pool(d):
    return Call(
        f"tf.{d.name}(x, ksize, strides, padding)",
        x=d.floats([d.batch(), d.integer(3, 5), d.integer(3, 5), d.size()], special=()),
        ksize=window(d, 3),
        strides=window(d, 2),
        padding=d.choice("SAME", "VALID"),
    )
