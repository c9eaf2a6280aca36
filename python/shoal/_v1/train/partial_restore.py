"""Finds the part of a Saver's restore that sets the variables of some tasks."""

from __future__ import annotations

from collections.abc import Collection

from shoal._v1.framework.tensor import Operation

# The ops that set a resource, and which of their inputs it is.
_SETTERS = {
    "Assign": 0,
    "AssignVariableOp": 0,
    "LookupTableImportV2": 0,
    "ShoalRestoreEmbedding": 1,
}


def _setters_under(restore: Operation) -> list[Operation] | None:
    setters, pending = [], [restore]
    while pending:
        op = pending.pop()
        if op.type == "NoOp":
            pending += op.control_inputs
        elif op.type in _SETTERS:
            setters.append(op)
        else:
            return None
    return setters


def restores_on(restore: Operation, devices: Collection[str]) -> list[Operation] | None:
    """None if they cannot run without the others, as when a Saver restores one at a time."""
    setters = _setters_under(restore)
    if setters is None:
        return None
    chosen = [op for op in setters if op.inputs[_SETTERS[op.type]].op.device in devices]
    needed, pending = set(chosen), list(chosen)
    while pending:
        op = pending.pop()
        more = {*op.control_inputs, *(tensor.op for tensor in op.inputs)} - needed
        needed |= more
        pending += more
    return chosen if needed.intersection(setters) == set(chosen) else None
