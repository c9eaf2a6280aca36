"""Keeps the global step from going back when its task is lost and the model's others are not."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from shoal._v1.client.session import Session
from shoal._v1.framework import dtypes, errors
from shoal._v1.framework.apply import apply, apply_op
from shoal._v1.framework.graph import Graph, GraphKeys
from shoal._v1.framework.tensor import Tensor
from shoal._v1.ops.sources import placeholder
from shoal._v1.train.step import find_step_counter, is_step_reader
from shoal._v1.train.sync_rounds import rounds_of
from shoal._v1.variables.variable import Variable

if TYPE_CHECKING:
    from shoal._wire.config_pb2 import ConfigProto

_PASS_ON = ("Identity", "ReadVariableOp", "AssignAdd")
_WORKING_JOBS = ("/job:chief", "/job:master", "/job:worker")


def is_on_ps(device: str) -> bool:
    return device.startswith("/job:") and f"/{device.split('/')[1]}" not in _WORKING_JOBS


def may_keep_a_part(sess: Session) -> bool:
    """Whether the job is asynchronous, and has variables on several ps."""
    variables = sess.graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
    devices = {v.device for v in variables if isinstance(v, Variable) and is_on_ps(v.device)}
    return bool(sess.sess_str) and len(devices) > 1 and not rounds_of(sess.graph)


def counter_to_keep(sess: Session) -> Variable | None:
    counter = find_step_counter(sess.graph)
    is_scalar = isinstance(counter, Variable) and counter.shape.rank == 0
    return counter if is_scalar and may_keep_a_part(sess) else None


class StepKeeper:
    """A session of its own on the global step, and on the name of the set-up that it counts for."""

    def __init__(self, master: str, config: ConfigProto | None, counter: Variable) -> None:
        op, dtype = counter.op, counter.dtype.base_dtype
        with Graph().as_default() as graph, graph.device(op.device):
            container = op.get_attr("container")
            name = op.get_attr("shared_name") or op.name
            handle = apply(op.type, shape=[], dtype=dtype, container=container, shared_name=name)
            is_ref = op.type != "VarHandleOp"
            self._step = handle if is_ref else apply("ReadVariableOp", handle, dtype=dtype)
            self._floor = placeholder(dtype, [])
            # An addition loses none of the steps that workers count meanwhile.
            missing = apply("Maximum", self._floor, self._step) - self._step
            self._raise = apply_op(
                "AssignAdd" if is_ref else "AssignAddVariableOp", handle, missing
            )
            self._set_up = apply(
                "VariableV2",
                shape=[],
                dtype=dtypes.string,
                container=container,
                shared_name=f"{op.name}/shoal_set_up",
            )
            self._has_set_up = apply("IsVariableInitialized", self._set_up)
            self._new_set_up = placeholder(dtypes.string, [])
            self._write = apply_op("Assign", self._set_up, self._new_set_up)
        self._session = Session(master, graph, config)

    def step(self) -> int | None:
        with contextlib.suppress(errors.FailedPreconditionError):
            return int(self._session.run(self._step))
        return None

    def raise_to(self, floor: int) -> None:
        self._session.run(self._raise, {self._floor: floor})

    def set_up(self) -> bytes | None:
        return self._session.run(self._set_up) if self._session.run(self._has_set_up) else None

    def write_set_up(self, name: str) -> None:
        self._session.run(self._write, {self._new_set_up: name})

    def close(self) -> None:
        self._session.close()


def _is_value_of(counter: Variable, tensor: object) -> bool:
    if is_step_reader(tensor):
        return True
    while isinstance(tensor, Tensor) and tensor.op.type in _PASS_ON:
        tensor = tensor.op.inputs[0]
    return isinstance(tensor, Tensor) and tensor.op is counter.op


def _paths_to(counter: Variable, fetches: object) -> Iterator[tuple[object, ...]]:
    """Where the values of the counter will lie among the results."""
    if isinstance(fetches, Mapping | list | tuple):
        for key, item in fetches.items() if isinstance(fetches, Mapping) else enumerate(fetches):
            yield from ((key, *rest) for rest in _paths_to(counter, item))
    elif not hasattr(fetches, "_parts"):
        element = counter.graph.as_graph_element(fetches)
        if _is_value_of(counter, element) and element.dtype.base_dtype.is_integer:
            yield ()


class SeenStep:
    """The global step as the sessions of one process last fetched it."""

    def __init__(self) -> None:
        self._value: int | None = None
        self._set_up: bytes | None = None

    def follow(self, sess: Session) -> None:
        """Raises the step to that value, unless the model has been set up anew since."""
        counter = counter_to_keep(sess)
        if counter is None:
            return
        with contextlib.closing(StepKeeper(sess.sess_str, sess._config, counter)) as keeper:
            set_up = keeper.set_up()
            if set_up is None or set_up != self._set_up:
                self._value, self._set_up = None, set_up
            elif self._value is not None:
                keeper.raise_to(self._value)
        sess._watch_results(lambda fetches: list(_paths_to(counter, fetches)), self._see)

    def _see(self, values: list[Any]) -> None:
        self._value = int(max(values))
