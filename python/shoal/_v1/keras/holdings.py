"""What a layer holds, itself or through the layers among its attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from shoal._v1.framework import nest
from shoal._v1.framework.graph import as_operation
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.keras.state import get_session
from shoal._v1.variables.partitioned import PartitionedVariable, parts_of
from shoal._v1.variables.variable import Variable

_Member = TypeVar("_Member")


def _distinct(members: Iterable[_Member]) -> list[_Member]:
    return list({id(member): member for member in members}.values())


def _leaves(value: Any) -> Iterator[Any]:
    """Unlike nest.flatten, it needs no order among the keys of a mapping."""
    if nest.is_sequence(value):
        for member in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(member)
    else:
        yield from parts_of(value) if isinstance(value, PartitionedVariable) else [value]


def _depends_on(op: Operation, tensors: set[Tensor]) -> bool:
    seen, pending = {op}, [op]
    while pending:
        node = pending.pop()
        if not tensors.isdisjoint(node.outputs):
            return True
        sources = {x.op for x in node.inputs}.union(node.control_inputs) - seen
        seen |= sources
        pending += sources
    return False


class Holder:
    """Lists weights, losses and updates: its own, and then those of the layers inside it."""

    def __init__(self, trainable: bool) -> None:
        self._trainable = trainable
        self._trainable_weights: list[Variable] = []
        self._non_trainable_weights: list[Variable] = []
        self._losses: list[Tensor] = []
        # The losses that depend on no input. They are built when they are asked for.
        self._callable_losses: list[Callable[[], Tensor | None]] = []
        self._updates: list[Operation] = []

    def _held(self, kind: type[_Member]) -> list[_Member]:
        return _distinct(x for x in _leaves(vars(self)) if isinstance(x, kind))

    def _family(self, only_trainable: bool = False) -> list[Holder]:
        """Itself and all inside it, depth first. A layer may refer back to its parent."""
        found: dict[int, Holder] = {}
        pending: list[Holder] = [self]
        while pending:
            layer = pending.pop()
            # A cell of the oldest style may never have called its base's constructor.
            if id(layer) in found or not hasattr(layer, "_trainable"):
                continue
            if layer._trainable or not only_trainable:
                found[id(layer)] = layer
                pending += reversed(layer._held(Holder))
        return list(found.values())

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        for layer in self._family():
            layer._trainable = value

    @property
    def trainable_weights(self) -> list[Variable]:
        held = (v for layer in self._family(only_trainable=True) for v in layer._held(Variable))
        return _distinct(variable for variable in held if variable.trainable)

    @property
    def non_trainable_weights(self) -> list[Variable]:
        return self.weights[len(self.trainable_weights) :]

    @property
    def weights(self) -> list[Variable]:
        held = (variable for layer in self._family() for variable in layer._held(Variable))
        return _distinct([*self.trainable_weights, *held])

    variables = weights
    trainable_variables = trainable_weights
    non_trainable_variables = non_trainable_weights

    @property
    def updates(self) -> list[Operation]:
        return [op for layer in self._family(only_trainable=True) for op in layer._updates]

    @property
    def losses(self) -> list[Tensor]:
        found = (
            loss
            for layer in self._family()
            for loss in [*layer._losses, *(make() for make in layer._callable_losses)]
        )
        return [loss for loss in found if loss is not None]

    def get_updates_for(self, inputs: Any) -> list[Operation]:
        """Those that depend on `inputs`; for None, those that depend on no input of a call."""
        return self._depending(self.updates, inputs)

    def get_losses_for(self, inputs: Any) -> list[Tensor]:
        return self._depending(self.losses, inputs)

    def _inputs_so_far(self) -> list[Any]:
        return []

    def _depending(self, members: list[_Member], inputs: Any) -> list[_Member]:
        given = inputs is not None
        sources = inputs if given else [layer._inputs_so_far() for layer in self._family()]
        tensors = {x for x in _leaves(sources) if isinstance(x, Tensor)}
        return [x for x in members if _depends_on(as_operation(x), tensors) == given]

    def count_params(self) -> int:
        return sum(weight.shape.num_elements() or 0 for weight in self.weights)

    def get_weights(self) -> list[Any]:
        """Their values in Keras's session."""
        return list(get_session().run(self.weights))

    def set_weights(self, weights: Any) -> None:
        own = self.weights
        if len(weights) != len(own):
            raise ValueError(f"the layer has {len(own)} weights, but {len(weights)} were given")
        for variable, value in zip(own, weights, strict=True):
            variable.load(value, get_session())
