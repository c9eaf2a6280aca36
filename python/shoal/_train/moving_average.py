"""Running averages of variables and tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import shoal.v1 as tf
from shoal._framework.convert import TensorLike
from shoal._train.optimizer import Optimizer, is_resource, parts_of


def assign_moving_average(
    variable: tf.Variable,
    value: TensorLike,
    decay: TensorLike,
    zero_debias: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """Moves `variable` towards `value`, keeping the share `decay` of it.

    With `zero_debias`, two more variables undo the pull of the zeros that it started from.
    """
    with tf.name_scope(name, "AssignMovingAvg", [variable, value, decay]) as scope:
        dtype = variable.dtype.base_dtype
        rate = tf.cast(tf.convert_to_tensor(1.0 - decay, name="decay"), dtype)
        with tf.colocate_with(variable):
            if not zero_debias:
                return tf.assign_sub(variable, (variable - value) * rate, name=scope)
            biased, count = _debiasing_state(variable)
            total = tf.assign_sub(biased, (biased - value) * rate)
            weight = 1 - tf.pow(1 - rate, tf.assign_add(count, 1))
            return tf.assign(variable, total / weight, name=scope)


def _debiasing_state(variable: tf.Variable) -> list[tf.Variable]:
    zeros: dict[str, Any] = {
        "dtype": variable.dtype.base_dtype,
        "initializer": tf.zeros_initializer(),
    }
    with tf.init_scope(), tf.variable_scope(variable.op.name, reuse=tf.AUTO_REUSE):
        return [
            tf.get_variable(name, shape, trainable=False, **zeros)
            for name, shape in (("biased", variable.shape), ("local_step", []))
        ]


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

    def apply(self, var_list: Iterable[Any] | None = None) -> tf.Operation:
        """Returns the op that updates the shadows of `var_list`, or of all trainable variables."""
        given = tf.trainable_variables() if var_list is None else var_list
        members = [part for member in given for part in parts_of(member)]
        for member in members:
            if not member.dtype.base_dtype.is_floating:
                raise TypeError(f"Only floats can be averaged, and {member.name} is not one")
            if member not in self._averages:
                with tf.init_scope():
                    self._averages[member] = self._make_shadow(member)
        with tf.name_scope(self.name) as scope:
            decay = tf.convert_to_tensor(self._decay, tf.float32, name="decay")
            if self._num_updates is not None:
                updates = tf.cast(self._num_updates, tf.float32, name="num_updates")
                decay = tf.minimum(decay, (1 + updates) / (10 + updates))
            steps = [self._update(member, decay) for member in members]
            return tf.group(*steps, name=scope)

    def average(self, var: Any) -> tf.Variable | None:
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        """The name that the shadow has, or would get."""
        if var in self._averages:
            return str(self._averages[var].op.name)
        wanted = f"{var.op.name}/{self.name}"
        return str(tf.get_default_graph().unique_name(wanted, mark_as_used=False))

    def variables_to_restore(
        self, moving_avg_variables: Iterable[tf.Variable] | None = None
    ) -> dict[str, tf.Variable]:
        """A Saver's `var_list` that loads each averaged variable from its shadow."""
        if moving_avg_variables is None:
            listed = tf.get_collection(tf.GraphKeys.MOVING_AVERAGE_VARIABLES)
            moving_avg_variables = tf.trainable_variables() + listed
        averaged = set(moving_avg_variables)
        by_name = {self.average_name(variable): variable for variable in averaged}
        for variable in tf.global_variables():
            if variable not in averaged:
                by_name.setdefault(variable.op.name, variable)
        return by_name

    def _make_shadow(self, member: Any) -> Any:
        if isinstance(member, tf.Variable):
            tf.add_to_collection(tf.GraphKeys.MOVING_AVERAGE_VARIABLES, member)
            slots = Optimizer(False, self.name)
            return slots._get_or_make_slot(member, member.initialized_value(), "shadow", self.name)
        with tf.variable_scope(None, f"{member.op.name}/{self.name}"):
            return tf.get_variable(
                "",
                member.shape,
                member.dtype.base_dtype,
                tf.zeros_initializer(),
                trainable=False,
            )

    def _update(self, member: Any, decay: tf.Tensor) -> tf.Tensor:
        shadow = self._averages[member]
        if not isinstance(member, tf.Variable):
            return assign_moving_average(shadow, member, decay, self._zero_debias)
        with tf.colocate_with(member):
            value = member.read_value() if is_resource(member) else member
        return assign_moving_average(shadow, value, decay, zero_debias=False)
