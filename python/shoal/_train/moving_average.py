"""Running averages of variables and tensors."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import shoal.v1 as tf
from shoal import _core
from shoal._framework.convert import TensorLike
from shoal._variables import store
from shoal._variables.partitioned import PartitionedVariable, all_parts
from shoal._variables.scope import get_state_variable, unused_variable_name
from shoal._variables.variable import is_resource_variable


class _Sums(NamedTuple):
    """What a debiased average keeps: the average that started from zero, and its count of steps."""

    biased: tf.Variable
    steps: tf.Variable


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
    variable: tf.Variable, value: TensorLike, decay: Any, sums: _Sums | None, name: str | None
) -> Any:
    with tf.name_scope(name, "AssignMovingAvg", [variable, value, decay]) as scope:
        dtype = variable.dtype.base_dtype
        wide = tf.float32 if dtype in (tf.float16, tf.bfloat16) else dtype
        rate = tf.cast(tf.convert_to_tensor(1.0 - decay, name="decay"), wide)
        with tf.colocate_with(variable):
            if wide is not dtype:
                value = tf.cast(tf.convert_to_tensor(value, dtype), wide)
                if sums is not None:
                    return tf.assign(
                        variable, _debias_narrow(variable, value, rate, sums), name=scope
                    )
                old = tf.cast(variable, wide)
                return tf.assign(variable, tf.cast(old - (old - value) * rate, dtype), name=scope)
            if sums is None:
                return tf.assign_sub(variable, (variable - value) * rate, name=scope)
            total = tf.assign_sub(sums.biased, (sums.biased - value) * rate)
            weight = 1 - tf.pow(1 - rate, tf.assign_add(sums.steps, 1))
            return tf.assign(variable, total / weight, name=scope)


def _debias_narrow(
    variable: tf.Variable, value: tf.Tensor, rate: tf.Tensor, sums: _Sums
) -> tf.Tensor:
    """Updates `sums` and gives the average, for types whose sums soon stop growing.

    The biased sum would lose small steps, so it is worked out from the average wherever the two
    still agree. Once the count stops, so does the weight, and the result is still an average.
    """
    dtype = variable.dtype.base_dtype
    average, biased, steps = (tf.cast(x, tf.float32) for x in (variable, *sums))
    weight = 1 - tf.pow(1 - rate, steps)
    agree = tf.equal(tf.cast(tf.cast(average * weight, dtype), tf.float32), biased)
    total = tf.where(agree, average * weight, biased)
    result: tf.Tensor = tf.cast(
        (total * (1 - rate) + value * rate) / (weight * (1 - rate) + rate), dtype
    )
    with tf.control_dependencies([result]):
        new_weight = 1 - tf.pow(1 - rate, tf.cast(tf.assign_add(sums.steps, 1), tf.float32))
        stored = tf.assign(sums.biased, tf.cast(tf.cast(result, tf.float32) * new_weight, dtype))
    with tf.control_dependencies([stored]):
        return tf.identity(result)


def _zeros_like(source: Any, name: str, reuse: Any = None) -> tf.Variable:
    shape, dtype = source.shape, source.dtype.base_dtype
    if shape.is_fully_defined():
        return get_state_variable(name, shape, dtype, tf.zeros_initializer(), reuse)
    known = source.initialized_value() if isinstance(source, tf.Variable) else source
    return get_state_variable(name, shape, dtype, lambda: tf.zeros_like(known), reuse)


def _make_sums(variable: tf.Variable) -> _Sums:
    scope = tf.get_variable_scope()
    biased, steps = (scope._qualify(f"{variable.op.name}/{x}") for x in ("biased", "local_step"))
    suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(1)))
    suffix = next(x for x in suffixes if scope.reuse or store.find(biased + x) is None)
    dtype, zeros = variable.dtype.base_dtype, tf.zeros_initializer()
    with variable.graph.as_default(), tf.init_scope(), tf.colocate_with(variable):
        sums = _Sums(
            _zeros_like(variable, biased + suffix, tf.AUTO_REUSE),
            get_state_variable(steps + suffix, tf.TensorShape([]), dtype, zeros, tf.AUTO_REUSE),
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
        self._averages: dict[Any, tf.Variable] = {}
        self._sums: dict[Any, _Sums] = {}

    def apply(self, var_list: Iterable[Any] | None = None) -> tf.Operation:
        """Returns the op that updates the shadows of `var_list`, or of all trainable variables."""
        given = tf.trainable_variables() if var_list is None else var_list
        members = all_parts(given)
        for member in members:
            if not member.dtype.base_dtype.is_floating:
                raise TypeError(f"Only floats can be averaged, and {member.name} is not one")
        new_members = [member for member in dict.fromkeys(members) if member not in self._averages]
        with tf.init_scope():
            for member in new_members:
                self._averages[member] = self._make_shadow(member)
        for member in new_members:
            if self._zero_debias and not isinstance(member, tf.Variable):
                self._sums[member] = _make_sums(self._averages[member])
        with tf.name_scope(self.name) as scope:
            decay = tf.cast(tf.convert_to_tensor(self._decay, name="decay"), tf.float32)
            if self._num_updates is not None:
                updates = tf.cast(self._num_updates, tf.float32, name="num_updates")
                decay = tf.minimum(decay, (1 + updates) / (10 + updates))
            steps = [self._update(member, decay) for member in members]
            return tf.group(*steps, name=scope)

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
        return str(tf.get_default_graph().unique_name(wanted, mark_as_used=False))

    def variables_to_restore(
        self, moving_avg_variables: Iterable[Any] | None = None
    ) -> dict[str, Any]:
        """A Saver's `var_list` that loads each averaged variable from its shadow.

        Parts of a partitioned variable come in lists, under the keys that a Saver gives them.
        """
        if moving_avg_variables is None:
            listed = tf.get_collection(tf.GraphKeys.MOVING_AVERAGE_VARIABLES)
            moving_avg_variables = tf.trainable_variables() + listed
        keys = {
            variable: self._average_key(variable) for variable in all_parts(moving_avg_variables)
        }
        taken = set(keys.values())
        for variable in tf.global_variables():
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

    def _make_shadow(self, member: Any) -> tf.Variable:
        if not isinstance(member, tf.Variable):
            name = unused_variable_name(f"{member.op.name}/{self.name}")
            if member.op.type not in ("Variable", "VariableV2"):
                return _zeros_like(member, name)
            with tf.colocate_with(member):
                return _zeros_like(member, name)
        tf.add_to_collection(tf.GraphKeys.MOVING_AVERAGE_VARIABLES, member)
        first_value = member.initialized_value()
        shadow: tf.Variable = _core.create_slot(
            member, self.name, lambda: first_value, member.dtype.base_dtype, member.shape
        )
        member._copies[shadow] = shadow.initializer
        return shadow

    def _update(self, member: Any, decay: tf.Tensor) -> Any:
        value = member
        if is_resource_variable(member):
            with tf.colocate_with(member):
                value = member.read_value()
        return _move(self._averages[member], value, decay, self._sums.get(member), None)
