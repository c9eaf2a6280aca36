"""Strings for tests."""

import numpy as np


def strings(value):
    return np.array(value, object)


def random_strings(random, shape, alphabet=bytes(range(256)), longest=40):
    """Some are empty, some lie in their element, and some outside it."""
    letters = np.frombuffer(alphabet, np.uint8)
    sizes = random.integers(0, longest + 1, int(np.prod(shape)))
    return strings([random.choice(letters, size).tobytes() for size in sizes]).reshape(shape)
