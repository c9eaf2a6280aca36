"""The base of optimizers. The builder drives each step, and calls the methods that subclasses
override."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from shoal import _core
from shoal._v1.flow import gradients as gradients_lib
from shoal._v1.flow.indexed_slices import IndexedSlices
from shoal._v1.flow.partitioned_gradients import split_gradient
from shoal._v1.framework import context, dtypes, nest
from shoal._v1.framework.convert import convert_to_tensor
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph
from shoal._v1.framework.shapes import TensorShape
from shoal._v1.framework.tensor import Operation, Tensor
from shoal._v1.ops import checks
from shoal._v1.variables.partitioned import PartitionedVariable, all_parts
from shoal._v1.variables.updates import assign
from shoal._v1.variables.variable import Variable

# A gradient as the builder takes it: values, indices and dense shape, any of which may be None.
Slices = tuple[Any, Any, Any]
GradsAndVars = Iterable[tuple[Any, Any]]


def as_slices(gradient: Any) -> Slices:
    if gradient is None:
        return None, None, None
    if isinstance(gradient, IndexedSlices):
        return (
            convert_to_tensor(gradient.values),
            convert_to_tensor(gradient.indices),
            (None if gradient.dense_shape is None else convert_to_tensor(gradient.dense_shape)),
        )
    return convert_to_tensor(gradient), None, None


def from_slices(slices: Slices) -> Any:
    values, indices, dense_shape = slices
    return values if indices is None else IndexedSlices(values, indices, dense_shape)


def checked_pairs(grads_and_vars: GradsAndVars) -> list[tuple[Slices, Variable]]:
    pairs: list[tuple[Any, Variable]] = []
    for gradient, variable in grads_and_vars:
        if isinstance(variable, PartitionedVariable):
            pairs += zip(split_gradient(variable, gradient), variable, strict=True)
        elif isinstance(variable, Variable):
            pairs.append((gradient, variable))
        else:
            raise TypeError(f"An optimizer can update only variables, not {variable!r}")
    if not pairs:
        raise ValueError("No variables provided.")
    with pairs[0][1].graph.as_default():
        return [(as_slices(gradient), variable) for gradient, variable in pairs]


def is_resource(variable: Variable) -> bool:
    return variable._state.is_resource


def _as_operation(update: Any) -> Operation:
    return update if isinstance(update, Operation) else update.op


class Optimizer:
    """Turns gradients into updates.

    A subclass makes its state in `_create_slots` and its settings' tensors in `_prepare`. It builds
    one variable's update in `_apply_dense` and `_apply_sparse` or, for a resource variable, in
    `_resource_apply_dense` and `_resource_apply_sparse`. `_finish` adds what follows all updates.
    Updates are atomic whatever `use_locking` says.
    """

    # What must be computed before any gradient is used: nothing, its op's other gradients, or all.
    GATE_NONE = 0
    GATE_OP = 1
    GATE_GRAPH = 2

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("Must specify the optimizer name")
        self._use_locking = use_locking
        self._name = name
        self._state = _core.Optimizer(name)

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Tensor,
        global_step: Variable | None = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: int | None = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Tensor | None = None,
    ) -> Operation | Tensor:
        """compute_gradients, then apply_gradients."""
        grads_and_vars = self.compute_gradients(
            loss,
            var_list=var_list,
            gate_gradients=gate_gradients,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            grad_loss=grad_loss,
        )
        return self.apply_gradients(grads_and_vars, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Tensor | Callable[[], Tensor],
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: int | None = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Tensor | None = None,
    ) -> list[tuple[Any, Variable]]:
        """A gradient, or None, for each of `var_list`; by default, each trainable variable."""
        if gate_gradients not in (self.GATE_NONE, self.GATE_OP, self.GATE_GRAPH):
            raise ValueError(
                f"gate_gradients must be GATE_NONE, GATE_OP or GATE_GRAPH, not {gate_gradients!r}"
            )
        value = convert_to_tensor(loss() if callable(loss) else loss)
        if not value.dtype.is_floating:
            raise ValueError(
                f"Invalid type {value.dtype.name} for {value.name}: it must be a float"
            )
        if var_list is None:
            var_list = value.graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
        variables = all_parts(nest.flatten(var_list))
        if not variables:
            raise ValueError("No variables to optimize.")
        gradients = gradients_lib.gradients(
            value,
            variables,
            grad_ys=grad_loss,
            gate_gradients=gate_gradients == self.GATE_OP,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
        )
        if gate_gradients == self.GATE_GRAPH and any(g is not None for g in gradients):
            gradients = checks.tuple_op(gradients)
        return list(zip(gradients, variables, strict=True))

    def apply_gradients(
        self,
        grads_and_vars: GradsAndVars,
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Operation | Tensor:
        """Updates the variables whose gradient is not None, and then adds 1 to `global_step`."""
        pairs = checked_pairs(grads_and_vars)
        graph = pairs[0][1].graph
        with graph.as_default():
            step = _core.apply_gradients(self, pairs, global_step, name or self._name)
        graph.add_to_collection(GraphKeys.TRAIN_OP, step)
        return step

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        """The state `name`, such as "momentum", of `var`. It is partitioned if `var` is."""
        if isinstance(var, PartitionedVariable):
            return var._companion(lambda part: self.get_slot(part, name))
        return self._state.find_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return list(self._state.slot_names())

    def variables(self) -> list[Variable]:
        """All the state that it keeps in the default graph, by name."""
        return list(self._state.state_variables(get_default_graph()))

    # For subclasses to override.

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        """Makes the state that `var_list` needs, with the methods below."""

    def _prepare(self) -> None:
        """Makes the tensors that all updates share."""

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} lacks _apply_dense")

    def _resource_apply_dense(self, grad: Tensor, handle: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} lacks _resource_apply_dense")

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """No index repeats."""
        raise NotImplementedError(f"{type(self).__name__} lacks _apply_sparse")

    def _resource_apply_sparse(self, grad: Tensor, handle: Variable, indices: Tensor) -> Any:
        """No index repeats."""
        raise NotImplementedError(f"{type(self).__name__} lacks _resource_apply_sparse")

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        values, indices = _core.sum_repeated_rows(grad.values, grad.indices)
        return self._apply_sparse(IndexedSlices(values, indices, grad.dense_shape), var)

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Tensor, handle: Variable, indices: Tensor
    ) -> Any:
        values, distinct = _core.sum_repeated_rows(grad, indices)
        return self._resource_apply_sparse(values, handle, distinct)

    def _finish(self, update_ops: Sequence[Operation], name_scope: str) -> Any:
        return checks.group(*update_ops, name=name_scope)

    # For subclasses to call. Each of the first four returns what exists already, if anything does.

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str) -> Variable:
        return self._state.make_zeros_slot(var, slot_name, op_name)

    def _get_or_make_slot(self, var: Variable, val: Any, slot_name: str, op_name: str) -> Variable:
        value = convert_to_tensor(val)
        return self._get_or_make_slot_with_initializer(
            var,
            lambda *_, **__: value,
            value.shape,
            value.dtype.base_dtype,
            slot_name,
            op_name,
        )

    def _get_or_make_slot_with_initializer(
        self,
        var: Variable,
        initializer: Callable[..., Tensor],
        shape: Any,
        dtype: dtypes.DType,
        slot_name: str,
        op_name: str,
    ) -> Variable:
        shape, dtype = TensorShape(shape), dtypes.as_dtype(dtype).base_dtype

        def first_value() -> Tensor:
            return convert_to_tensor(initializer(shape, dtype=dtype))

        if shape.is_compatible_with(var.shape):
            return self._state.make_slot(var, slot_name, first_value, op_name, dtype)
        if self._state.find_slot(var, slot_name) is None:
            slot = _core.create_slot(var, op_name, first_value, dtype, shape)
            # Shoal 0.1.0 left the variable scope out of the name of such a slot.
            slot._former_key = slot.op.name[slot.op.name.rfind(var.op.name + "/") :]
            self._state.add_slot(var, slot_name, slot)
        return self._state.find_slot(var, slot_name)

    def _create_non_slot_variable(
        self, initial_value: Any, name: str, colocate_with: Variable
    ) -> Variable:
        if self._state.find_scalar(colocate_with.graph, name) is None:
            self._state.add_scalar(name, _state_beside(colocate_with, initial_value, name))
        return self._state.find_scalar(colocate_with.graph, name)

    def _get_non_slot_variable(self, name: str, graph: Graph | None = None) -> Variable:
        return self._state.find_scalar(graph or get_default_graph(), name)

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param

    # Called by the builder.

    def _update_op(self, slices: Slices, var: Variable) -> Operation:
        gradient = from_slices(slices)
        if isinstance(gradient, Tensor):
            rule = self._resource_apply_dense if is_resource(var) else self._apply_dense
            update = _as_operation(rule(gradient, var))
            if var.constraint is None:
                return update
            with context.control_dependencies([update]):
                return _as_operation(assign(var, var.constraint(var.read_value())))
        if var.constraint is not None:
            raise RuntimeError(f"{var.name} has a constraint, so its gradient cannot be sparse")
        if is_resource(var):
            return _as_operation(
                self._resource_apply_sparse_duplicate_indices(
                    gradient.values, var, gradient.indices
                )
            )
        return _as_operation(self._apply_sparse_duplicate_indices(gradient, var))

    def _finish_op(self, updates: list[Operation], name: str) -> Operation:
        return _as_operation(self._finish(updates, name))


def _state_beside(variable: Variable, initial_value: Any, name: str) -> Variable:
    with context.colocate_with(variable):
        return Variable(
            initial_value,
            name=name,
            trainable=False,
            use_resource=is_resource(variable),
        )
