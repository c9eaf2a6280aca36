"""Short ways to build and run computations of shoal.remote."""

import numpy as np

from shoal import remote


def computation(function, *examples, name="test"):
    """`function` of parameters that are like `examples`. It may return nested tuples."""
    builder = remote.Builder(name)

    def packed(result):
        return builder.make_tuple(map(packed, result)) if isinstance(result, tuple) else result

    parameters = [builder.parameter(remote.Type.of(example)) for example in examples]
    return builder.build(packed(function(*parameters)))


def run(client, function, *values):
    """function(*values), computed on the client's server."""
    built = computation(function, *values)
    result = client.compile(built).execute(*map(client.upload, values)).download()
    assert remote.Type.of(result) == built.result_type
    return result


def endless():
    """A computation of one int32 scalar that never ends."""
    zero = np.int32(0)
    always = computation(lambda i: remote.equal(i, i), zero)
    step = computation(lambda i: i + 1, zero)
    return computation(lambda i: remote.while_loop(always, step, i), zero, name="endless")


def assert_same(found, expected):
    """Equal structures of tuples, with arrays of equal types, shapes and elements."""
    assert isinstance(found, tuple) == isinstance(expected, tuple)
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(found, np.asarray(expected), strict=True)
