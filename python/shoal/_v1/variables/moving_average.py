"""Running averages of variables and tensors."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from shoal import _core
from shoal._v1.framework import dtypes
from shoal._v1.framework.context import (
    add_to_collection,
    colocate_with,
    control_dependencies,
    get_collection,
    init_scope,
    name_scope,
)
from shoal._v1.framework.convert import TensorLike, convert_to_tensor
from shoal._v1.framework.graph import GraphKeys, get_default_graph
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import arrays, checks, elementwise, sources
from shoal._v1.variables import initializers, store
from shoal._v1.variables.listing import global_variables, trainable_variables
from shoal._v1.variables.partitioned import PartitionedVariable, all_parts
from shoal._v1.variables.scope import (
    AUTO_REUSE,
    get_state_variable,
    get_variable_scope,
    unused_variable_name,
)
from shoal._v1.variables.updates import assign, assign_add, assign_sub
from shoal._v1.variables.variable import Variable, is_resource_variable


class _Sums(NamedTuple):
    """What a debiased average keeps: the average that started from zero, and its count of steps."""

    biased: Variable
    steps: Variable


def assign_moving_average(
    variable: Any,
    value: TensorLike,
    decay: TensorLike,
    zero_debias: bool = True,
    name: str | None = None,
) -> Any:
    """Moves `variable` towards `value`, keeping the share `decay` of it.

    With `zero_debias`, two more variables undo the pull of the zeros that it started from. Each
    call has its own two, except in a scope that reuses variables.
    """
    if isinstance(variable, PartitionedVariable):
        pieces = variable._share_value(value)
        return [
            assign_moving_average(part, piece, decay, zero_debias, name)
            for part, piece in zip(variable, pieces, strict=True)
        ]
    return _move(variable, value, decay, _make_sums(variable) if zero_debias else None, name)


def _move(
    variable: Variable, value: TensorLike, decay: Any, sums: _Sums | None, name: str | None
) -> Any:
    with name_scope(name, "AssignMovingAvg", [variable, value, decay]) as scope:
        dtype = variable.dtype.base_dtype
        wide = dtypes.float32 if dtype in (dtypes.float16, dtypes.bfloat16) else dtype
        rate = elementwise.cast(convert_to_tensor(1.0 - decay, name="decay"), wide)
        with colocate_with(variable):
            if wide is not dtype:
                value = elementwise.cast(convert_to_tensor(value, dtype), wide)
                if sums is not None:
                    return assign(variable, _debias_narrow(variable, value, rate, sums), name=scope)
                old = elementwise.cast(variable, wide)
                return assign(
                    variable, elementwise.cast(old - (old - value) * rate, dtype), name=scope
                )
            if sums is None:
                return assign_sub(variable, (variable - value) * rate, name=scope)
            total = assign_sub(sums.biased, (sums.biased - value) * rate)
            weight = 1 - elementwise.pow(1 - rate, assign_add(sums.steps, 1))
            return assign(variable, total / weight, name=scope)


def _debias_narrow(variable: Variable, value: Tensor, rate: Tensor, sums: _Sums) -> Tensor:
    """Updates `sums` and gives the average, for types whose sums soon stop growing.

    The biased sum would lose small steps, so it is worked out from the average wherever the two
    still agree. Once the count stops, so does the weight, and the result is still an average.
    """
    dtype = variable.dtype.base_dtype
    average, biased, steps = (elementwise.cast(x, dtypes.float32) for x in (variable, *sums))
    weight = 1 - elementwise.pow(1 - rate, steps)
    agree = elementwise.equal(
        elementwise.cast(elementwise.cast(average * weight, dtype), dtypes.float32), biased
    )
    total = arrays.where(agree, average * weight, biased)
    result: Tensor = elementwise.cast(
        (total * (1 - rate) + value * rate) / (weight * (1 - rate) + rate), dtype
    )
    with control_dependencies([result]):
        new_weight = 1 - elementwise.pow(
            1 - rate, elementwise.cast(assign_add(sums.steps, 1), dtypes.float32)
        )
        stored = assign(
            sums.biased,
            elementwise.cast(elementwise.cast(result, dtypes.float32) * new_weight, dtype),
        )
    with control_dependencies([stored]):
        return arrays.identity(result)


def _zeros_like(source: Any, name: str, reuse: Any = None) -> Variable:
    shape, dtype = source.shape, source.dtype.base_dtype
    if shape.is_fully_defined():
        return get_state_variable(name, shape, dtype, initializers.Zeros(), reuse)
    known = source.initialized_value() if isinstance(source, Variable) else source
    return get_state_variable(name, shape, dtype, lambda: sources.zeros_like(known), reuse)


def _make_sums(variable: Variable) -> _Sums:
    scope = get_variable_scope()
    biased, steps = (scope._qualify(f"{variable.op.name}/{x}") for x in ("biased", "local_step"))
    suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(1)))
    suffix = next(x for x in suffixes if scope.reuse or store.find(biased + x) is None)
    dtype, zeros = variable.dtype.base_dtype, initializers.Zeros()
    with variable.graph.as_default(), init_scope(), colocate_with(variable):
        sums = _Sums(
            _zeros_like(variable, biased + suffix, AUTO_REUSE),
            get_state_variable(steps + suffix, TensorShape([]), dtype, zeros, AUTO_REUSE),
        )
    if suffix:  # In Shoal 0.1.0 all calls shared the first two.
        sums.biased._former_key, sums.steps._former_key = biased, steps
    return sums


class ExponentialMovingAverage:
    """Keeps a shadow of each variable or tensor given to apply().

    With `num_updates` the decay is at most (1 + num_updates) / (10 + num_updates), so that the
    averages move faster early on.
    """

    def __init__(
        self,
        decay: TensorLike,
        num_updates: TensorLike = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self.name = name
        self._decay = decay
        self._num_updates = num_updates
        self._zero_debias = zero_debias
        self._averages: dict[Any, Variable] = {}
        self._sums: dict[Any, _Sums] = {}

    def apply(self, var_list: Iterable[Any] | None = None) -> Operation:
        """Returns the op that updates the shadows of `var_list`, or of all trainable variables."""
        given = trainable_variables() if var_list is None else var_list
        members = all_parts(given)
        for member in members:
            if not member.dtype.base_dtype.is_floating:
                raise TypeError(f"Only floats can be averaged, and {member.name} is not one")
        new_members = [member for member in dict.fromkeys(members) if member not in self._averages]
        with init_scope():
            for member in new_members:
                self._averages[member] = self._make_shadow(member)
        for member in new_members:
            if self._zero_debias and not isinstance(member, Variable):
                self._sums[member] = _make_sums(self._averages[member])
        with name_scope(self.name) as scope:
            decay = elementwise.cast(convert_to_tensor(self._decay, name="decay"), dtypes.float32)
            if self._num_updates is not None:
                updates = elementwise.cast(self._num_updates, dtypes.float32, name="num_updates")
                decay = elementwise.minimum(decay, (1 + updates) / (10 + updates))
            steps = [self._update(member, decay) for member in members]
            return checks.group(*steps, name=scope)

    def average(self, var: Any) -> Any:
        """The shadow of `var`, or None."""
        if isinstance(var, PartitionedVariable):
            return var._companion(self.average)
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        """The name that the shadow has, or would get."""
        if isinstance(var, PartitionedVariable):
            return self._average_key(next(iter(var)))
        if var in self._averages:
            return str(self._averages[var].op.name)
        wanted = f"{var.op.name}/{self.name}"
        return str(get_default_graph().unique_name(wanted, mark_as_used=False))

    def variables_to_restore(
        self, moving_avg_variables: Iterable[Any] | None = None
    ) -> dict[str, Any]:
        """A Saver's `var_list` that loads each averaged variable from its shadow.

        Parts of a partitioned variable come in lists, under the keys that a Saver gives them.
        """
        if moving_avg_variables is None:
            listed = get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES)
            moving_avg_variables = trainable_variables() + listed
        keys = {
            variable: self._average_key(variable) for variable in all_parts(moving_avg_variables)
        }
        taken = set(keys.values())
        for variable in global_variables():
            if (key := _core.name_in_checkpoint(variable)) not in taken:
                keys.setdefault(variable, key)
        by_key: dict[str, Any] = {}
        for variable, key in keys.items():
            if getattr(variable, "_save_slice_info", None):
                by_key.setdefault(key, []).append(variable)
            else:
                by_key[key] = variable
        return by_key

    def _average_key(self, variable: Any) -> str:
        name = self.average_name(variable)
        is_part = getattr(variable, "_save_slice_info", None)
        return _core.whole_slot_name(variable, name) if is_part else name

    def _make_shadow(self, member: Any) -> Variable:
        if not isinstance(member, Variable):
            name = unused_variable_name(f"{member.op.name}/{self.name}")
            if member.op.type not in ("Variable", "VariableV2"):
                return _zeros_like(member, name)
            with colocate_with(member):
                return _zeros_like(member, name)
        add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, member)
        first_value = member.initialized_value()
        shadow: Variable = _core.create_slot(
            member, self.name, lambda: first_value, member.dtype.base_dtype, member.shape
        )
        member._copies[shadow] = shadow.initializer
        return shadow

    def _update(self, member: Any, decay: Tensor) -> Any:
        value = member
        if is_resource_variable(member):
            with colocate_with(member):
                value = member.read_value()
        return _move(self._averages[member], value, decay, self._sums.get(member), None)
