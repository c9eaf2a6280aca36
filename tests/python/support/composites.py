"""Random calls of composite functions, for tests/python/composites/.

A case is a function that takes a Draw and returns a Call. Files named cases_*.py register theirs:

    @case("nn.softmax", "nn.log_softmax")
    def softmax(d):
        return Call(f"tf.{d.name}(x, axis)", x=d.floats(d.shape(1, 3)), axis=d.choice(0, -1))
"""

import dataclasses
import importlib
import pathlib
import types
import zlib
from collections.abc import Callable

import numpy as np

from support.observation import Operand, map_leaves, output_weights

ROOT = pathlib.Path(__file__).parents[1]
_CASES = {}


class Call:
    """Lines of Python, the last an expression, that may use `tf`, `np` and the arguments.

    Operands among the arguments, also in lists, become tensors. The expression gives tensors,
    sparse tensors, slices or operations, in any nesting. A dict of those is run an entry at a time.
    Gradients are taken for all float operands and trainable variables.
    """

    def __init__(self, source, /, **arguments):
        self.source, self.arguments = source, arguments

    def values(self):
        """The arguments as attributes, with NumPy arrays for the operands."""
        plain = map_leaves(lambda x: x.value if isinstance(x, Operand) else x, self.arguments)
        return types.SimpleNamespace(**plain)

    def widened(self):
        """The same call with float32 for float16."""

        def widen(x):
            if isinstance(x, Operand):
                return dataclasses.replace(x, value=widen(x.value))
            if isinstance(x, (np.ndarray, np.generic)) and x.dtype == np.float16:
                return x.astype(np.float32)
            return np.float32 if x is np.float16 else x

        return Call(self.source, **map_leaves(widen, self.arguments))

    def with_known_shapes(self):
        def reveal(x):
            if isinstance(x, Operand):
                return dataclasses.replace(x, static_shape=list(x.value.shape))
            return x

        return Call(self.source, **map_leaves(reveal, self.arguments))

    def __str__(self):
        return "\n".join([self.source, *(f"  {k} = {x!r}" for k, x in self.arguments.items())])


@dataclasses.dataclass(frozen=True)
class StockFault:
    """Calls on which stock is wrong, and what is right by NumPy.

    Both functions take Call.values(). `right` gives the entries of support.observation.observe that
    replace stock's, such as "values" or "gradients", or {"raises": True}. In a list, None keeps
    stock's member. An entry may be a function of stock's, and then counts only if stock has one.
    Where stock raises, Shoal is held to these entries alone.
    """

    reason: str
    applies: Callable
    right: Callable


def derivatives(function, *operands):
    """The "gradients" and "second_gradients" of a NumPy function that gives a list of outputs.

    It must take complex arrays, as the first derivatives come from a tiny imaginary step.
    """

    def total(xs):
        return sum(np.sum(y * output_weights(np.shape(y))) for y in function(*xs))

    def first(step):
        xs = [np.array(x + step * output_weights(np.shape(x)), complex) for x in operands]
        gradients = [np.zeros(x.shape) for x in xs]
        for x, gradient in zip(xs, gradients, strict=True):
            for index in np.ndindex(x.shape):
                x[index] += 1e-30j
                gradient[index] = total(xs).imag * 1e30
                x[index] -= 1e-30j
        return gradients

    step = 1e-6
    second = [(a - b) / (2 * step) for a, b in zip(first(step), first(-step), strict=True)]
    return {"gradients": first(0), "second_gradients": second}


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    draw: Callable
    release: str
    order: int
    faults: tuple

    def call(self, seed, index):
        return self.draw(Draw(self.name, f"{self.draw.__name__} {seed}", index))


def case(*names, release="current", order=2, faults=()):
    """Registers a case for each of `names`, which are paths under `tf`.

    `release` is the oracle, "current" or "2.15". Gradients are compared up to `order`.
    """

    def register(draw):
        for name in names:
            key = f"{name}-{draw.__name__}"
            assert key not in _CASES, key
            _CASES[key] = Case(name, draw, release, order, tuple(faults))
        return draw

    return register


def all_cases():
    for path in sorted(ROOT.glob("composites/cases_*.py")):
        importlib.import_module(f"composites.{path.stem}")
    return _CASES


class Draw:
    """The random choices of one call of the function `name`.

    Successive indices alternate between the float types, `dtype`, and go through the ways of
    knowing shapes. In some calls, which are `ill_fitting`, one of the first operands gets another
    shape than was asked for, unless it is made with `exact=True`.
    """

    def __init__(self, name, seed, index):
        self.name = name
        self.random = np.random.default_rng([zlib.crc32(f"{name} {seed}".encode()), index])
        self.dtype = (np.float32, np.float16)[index % 2]
        self._knowledge = ("known", "unknown", "partial", "mixed", "mixed")[index % 5]
        self.ill_fitting = index > 2 and self.chance(0.3)
        self._empty = index > 2 and self.chance(0.15)
        self._until_misfit = self.choice(0, 1, 1, 2) if self.ill_fitting else -1

    def chance(self, probability):
        return bool(self.random.random() < probability)

    def choice(self, *options):
        return options[self.random.integers(len(options))]

    def integer(self, low, high):
        """From `low` to `high`, both included."""
        return int(self.random.integers(low, high + 1))

    def size(self):
        return self.integer(1, 4)

    def batch(self):
        """A size that is 0 throughout some calls."""
        return 0 if self._empty else self.size()

    def shape(self, least_rank=0, most_rank=3):
        """A shape whose first axis is a batch."""
        rank = self.integer(least_rank, most_rank)
        return [self.size() if axis else self.batch() for axis in range(rank)]

    def array(self, shape, low=-2.0, high=2.0, special=(0.0,)):
        """A plain array of `dtype`, in which some elements have `special` values."""
        values = self.random.uniform(low, high, shape)
        special = [x for x in special if low <= x <= high]
        if special and self.chance(0.5):
            chosen = self.random.random(shape) < 0.3
            values = np.where(chosen, self.random.choice(special, shape), values)
        return np.asarray(values, self.dtype)

    def floats(self, shape, low=-2.0, high=2.0, special=(0.0,), **options):
        return self.operand(self.array(shape, low, high, special), **options)

    def integers(self, shape, low, high, dtype=None, **options):
        """From `low` to `high`, both included, in int32 or int64."""
        values = self.random.integers(low, high + 1, shape)
        return self.operand(np.asarray(values, dtype or self.choice(np.int32, np.int64)), **options)

    def booleans(self, shape, dtype=bool, **options):
        return self.operand(np.asarray(self.random.random(shape) < 0.5, dtype), **options)

    def operand(self, value, exact=False, knowledge=None):
        """`knowledge` is "constant", "known", "partial" or "unknown"; by default it is drawn."""
        value = np.asarray(value)
        if not exact:
            if self._until_misfit == 0:
                value = np.resize(value, self._another_shape(list(value.shape)))
            self._until_misfit -= 1
        knowledge = knowledge or self._knowledge
        if knowledge == "mixed":
            knowledge = self.choice("constant", "known", "partial", "unknown")
        hidden = 0.6 if knowledge == "partial" else 0
        sizes = [None if self.chance(hidden) else size for size in value.shape]
        return Operand(value, None if knowledge == "unknown" else sizes, knowledge == "constant")

    def _another_shape(self, shape):
        others = [[*shape, 1], [1, *shape], [*shape, 2]]
        if shape:
            axis = self.integer(0, len(shape) - 1)
            others += [shape[:-1], shape[1:], shape[::-1]]
            others += [[*shape[:axis], size, *shape[axis + 1 :]] for size in (1, shape[axis] + 1)]
        return self.choice(*(other for other in others if other != shape))
