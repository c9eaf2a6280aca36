"""The built-in optimizers: faces on the builder's update rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from shoal import _core
from shoal._v1.flow.indexed_slices import IndexedSlices
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import convert_to_tensor
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.train.optimizer import Optimizer, Slices
from shoal._v1.variables.variable import Variable

# A number, a tensor, or a function that gives either.
Setting = Any


class _BuiltIn(Optimizer):
    # For each setting, the attribute that holds it and the one that _prepare gives its tensor.
    # Subclasses in existing programs read and replace both.
    _SETTINGS: ClassVar[dict[str, str]] = {"_learning_rate": "_learning_rate_tensor"}

    def __init__(self, use_locking: bool, name: str) -> None:
        """Called last, once the settings' attributes are in place."""
        super().__init__(use_locking, name)
        for prepared in self._SETTINGS.values():
            setattr(self, prepared, None)
        self._state_rule()  # Checks the settings.

    def _make_rule(self, *settings: Any) -> _core.Optimizer:
        raise NotImplementedError

    def _state_rule(self) -> _core.Optimizer:
        """The rule as far as plain numbers decide it, which is enough to make its state."""
        given = [getattr(self, setting) for setting in self._SETTINGS]
        numbers = [float(x) if isinstance(x, (int, float, np.number)) else 0.0 for x in given]
        return self._sharing_state(self._make_rule(*numbers))

    def _rule(self) -> _core.Optimizer:
        tensors = [getattr(self, prepared) for prepared in self._SETTINGS.values()]
        return self._sharing_state(self._make_rule(*map(convert_to_tensor, tensors)))

    def _sharing_state(self, rule: _core.Optimizer) -> _core.Optimizer:
        rule.share_state_with(self._state)
        return rule

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        self._state_rule().create_state(list(var_list))

    def _prepare(self) -> None:
        for setting, prepared in self._SETTINGS.items():
            value = self._call_if_callable(getattr(self, setting))
            name = "learning_rate" if setting == "_lr" else setting.lstrip("_")
            setattr(self, prepared, convert_to_tensor(value, name=name))

    def _apply_dense(self, grad: Tensor, var: Variable) -> Operation:
        return self._rule().update_dense(convert_to_tensor(grad), var)

    def _resource_apply_dense(self, grad: Tensor, handle: Variable) -> Operation:
        return self._rule().update_dense(convert_to_tensor(grad), handle)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Operation:
        return self._rule().update_rows(grad.values, grad.indices, var)

    def _resource_apply_sparse(self, grad: Tensor, handle: Variable, indices: Tensor) -> Operation:
        return self._rule().update_rows(grad, indices, handle)

    def _finish(self, update_ops: Sequence[Any], name_scope: str) -> Operation:
        updates = [getattr(update, "op", update) for update in update_ops]
        return self._rule().finish(updates, name_scope)


class _TakesRepeatedRows(_BuiltIn):
    """Skips the summing of repeated rows, unless a subclass has a sparse rule of its own."""

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        if type(self)._apply_sparse is _BuiltIn._apply_sparse:
            return self._apply_sparse(grad, var)
        return super()._apply_sparse_duplicate_indices(grad, var)

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Tensor, handle: Variable, indices: Tensor
    ) -> Any:
        if type(self)._resource_apply_sparse is _BuiltIn._resource_apply_sparse:
            return self._resource_apply_sparse(grad, handle, indices)
        return super()._resource_apply_sparse_duplicate_indices(grad, handle, indices)


class GradientDescentOptimizer(_TakesRepeatedRows):
    """variable -= learning_rate * gradient."""

    def __init__(
        self,
        learning_rate: Setting,
        use_locking: bool = False,
        name: str = "GradientDescent",
    ) -> None:
        self._learning_rate = learning_rate
        super().__init__(use_locking, name)

    def _make_rule(self, *settings: Any) -> _core.Optimizer:
        return _core.gradient_descent_rule(self._name, *settings)


class _Proximal(_BuiltIn):
    """After each step, moves the weights towards 0 by an L1 and an L2 penalty."""

    _SETTINGS: ClassVar = {
        setting: setting + "_tensor"
        for setting in (
            "_learning_rate",
            "_l1_regularization_strength",
            "_l2_regularization_strength",
        )
    }


class ProximalGradientDescentOptimizer(_Proximal):
    """Gradient descent with penalties that can make a weight exactly 0."""

    def __init__(
        self,
        learning_rate: Setting,
        l1_regularization_strength: Setting = 0.0,
        l2_regularization_strength: Setting = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        self._learning_rate = learning_rate
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength
        super().__init__(use_locking, name)

    def _make_rule(self, *settings: Any) -> _core.Optimizer:
        return _core.proximal_gradient_descent_rule(self._name, *settings)


class MomentumOptimizer(_BuiltIn):
    """Descends along a decaying sum of gradients, the slot "momentum"."""

    _SETTINGS: ClassVar = {**_BuiltIn._SETTINGS, "_momentum": "_momentum_tensor"}

    def __init__(
        self,
        learning_rate: Setting,
        momentum: Setting,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        self._learning_rate = learning_rate
        self._momentum = momentum
        self._use_nesterov = use_nesterov
        super().__init__(use_locking, name)

    def _make_rule(self, *settings: Any) -> _core.Optimizer:
        rate, momentum = settings
        return _core.momentum_rule(self._name, rate, momentum, bool(self._use_nesterov))


class AdagradOptimizer(_BuiltIn):
    """Divides each weight's rate by the root of its summed squared gradients, "accumulator"."""

    def __init__(
        self,
        learning_rate: Setting,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        self._learning_rate = learning_rate
        self._initial_accumulator_value = initial_accumulator_value
        super().__init__(use_locking, name)

    def _make_rule(self, *settings: Any) -> _core.Optimizer:
        return _core.adagrad_rule(self._name, settings[0], float(self._initial_accumulator_value))


class ProximalAdagradOptimizer(_Proximal):
    """Adagrad with penalties that can make a weight exactly 0. Its slot is "accumulator"."""

    def __init__(
        self,
        learning_rate: Setting,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Setting = 0.0,
        l2_regularization_strength: Setting = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        self._learning_rate = learning_rate
        self._initial_accumulator_value = initial_accumulator_value
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength
        super().__init__(use_locking, name)

    def _make_rule(self, *settings: Any) -> _core.Optimizer:
        rate, l1, l2 = settings
        first_value = float(self._initial_accumulator_value)
        return _core.proximal_adagrad_rule(self._name, rate, l1, l2, first_value)


class AdadeltaOptimizer(_BuiltIn):
    """Scales the gradient by the ratio of recent steps, "accum_update", to gradients, "accum"."""

    _SETTINGS: ClassVar = {setting: setting + "_t" for setting in ("_lr", "_rho", "_epsilon")}

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        rho: Setting = 0.95,
        epsilon: Setting = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        self._lr = learning_rate
        self._rho = rho
        self._epsilon = epsilon
        super().__init__(use_locking, name)

    def _make_rule(self, *settings: Any) -> _core.Optimizer:
        return _core.adadelta_rule(self._name, *settings)


class RMSPropOptimizer(_BuiltIn):
    """Divides the gradient by its recent root mean square. Slots "rms", "momentum" and "mg"."""

    _SETTINGS: ClassVar = {
        setting: setting + "_tensor"
        for setting in ("_learning_rate", "_decay", "_momentum", "_epsilon")
    }

    def __init__(
        self,
        learning_rate: Setting,
        decay: Setting = 0.9,
        momentum: Setting = 0.0,
        epsilon: Setting = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        self._learning_rate = learning_rate
        self._decay = decay
        self._momentum = momentum
        self._epsilon = epsilon
        self._centered = centered
        super().__init__(use_locking, name)

    def _make_rule(self, *settings: Any) -> _core.Optimizer:
        rate, decay, momentum, epsilon = settings
        return _core.rms_prop_rule(self._name, rate, decay, momentum, epsilon, bool(self._centered))


class AdamOptimizer(_TakesRepeatedRows):
    """Kingma and Ba's rule, with the slots "m" and "v". A sparse step moves every row."""

    _SETTINGS: ClassVar = {
        setting: setting + "_t" for setting in ("_lr", "_beta1", "_beta2", "_epsilon")
    }

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta1: Setting = 0.9,
        beta2: Setting = 0.999,
        epsilon: Setting = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        self._lr = learning_rate
        self._beta1 = beta1
        self._beta2 = beta2
        self._epsilon = epsilon
        super().__init__(use_locking, name)

    def _make_rule(self, *settings: Any) -> _core.Optimizer:
        return _core.adam_rule(self._name, *settings)

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        # Checkpoints know the powers by their name scope, which the builder's variables ignore.
        first = min(var_list, key=lambda variable: variable.name)
        for name, beta in (("beta1_power", self._beta1), ("beta2_power", self._beta2)):
            self._create_non_slot_variable(self._call_if_callable(beta), name, first)
        super()._create_slots(var_list)

    def _get_beta_accumulators(self) -> tuple[Variable, Variable]:
        return self._get_non_slot_variable("beta1_power"), self._get_non_slot_variable(
            "beta2_power"
        )


class LazyAdamOptimizer(AdamOptimizer):
    """Adam, with the same state, whose sparse step moves only the gradient's rows."""

    def _make_rule(self, *settings: Any) -> _core.Optimizer:
        return _core.lazy_adam_rule(self._name, *settings)

    # Unlike Adam's, its rule needs each row once.
    _apply_sparse_duplicate_indices = Optimizer._apply_sparse_duplicate_indices
    _resource_apply_sparse_duplicate_indices = Optimizer._resource_apply_sparse_duplicate_indices


class AdamAsyncOptimizer(LazyAdamOptimizer):
    """DeepRec's lazy Adam, in which each variable has its own powers of the betas."""

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta1: Setting = 0.9,
        beta2: Setting = 0.999,
        epsilon: Setting = 1e-8,
        use_locking: bool = False,
        apply_sparse_rmsprop: bool = False,
        name: str = "AdamAsync",
    ) -> None:
        if apply_sparse_rmsprop:
            raise NotImplementedError("Shoal has no apply_sparse_rmsprop: use RMSPropOptimizer")
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)
        # By variable: an optimizer of its own, which shares nothing but its slots with this one.
        self._rules: dict[Variable, LazyAdamOptimizer] = {}

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        settings = self._lr, self._beta1, self._beta2, self._epsilon
        for variable in var_list:
            own = self._rules.setdefault(variable, LazyAdamOptimizer(*settings, name=self._name))
            with name_scope(variable.op.name + "/"):
                own._create_slots([variable])
            for slot in own.get_slot_names():
                made = own.get_slot(variable, slot)
                assert made is not None
                self._state.add_slot(variable, slot, made)
            for power in own._get_beta_accumulators():
                self._state.add_scalar(power.op.name, power)

    def _update_op(self, slices: Slices, var: Variable) -> Operation:
        own = self._rules[var]
        vars(own).update({name: getattr(self, name) for name in self._SETTINGS.values()})
        return own._finish_op([own._update_op(slices, var)], "advance")

    _finish = Optimizer._finish


class FtrlOptimizer(_BuiltIn):
    """Follow-the-regularised-leader, with the slots "accum" and "linear"."""

    _SETTINGS: ClassVar = {
        setting: setting + "_tensor"
        for setting in (
            "_learning_rate",
            "_learning_rate_power",
            "_l1_regularization_strength",
            "_l2_regularization_strength",
        )
    }

    def __init__(
        self,
        learning_rate: Setting,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: float = 0.0,
    ) -> None:
        self._learning_rate = learning_rate
        self._learning_rate_power = learning_rate_power
        self._initial_accumulator_value = initial_accumulator_value
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength
        self._l2_shrinkage_regularization_strength = l2_shrinkage_regularization_strength
        self._accum_name = accum_name
        self._linear_name = linear_name
        super().__init__(use_locking, name)

    def _make_rule(self, *settings: Any) -> _core.Optimizer:
        rate, power, l1, l2 = settings
        return _core.ftrl_rule(
            self._name,
            rate,
            power,
            l1,
            l2,
            float(self._initial_accumulator_value),
            float(self._l2_shrinkage_regularization_strength),
            self._accum_name or "",
            self._linear_name or "",
        )
