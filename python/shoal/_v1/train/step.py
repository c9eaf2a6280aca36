"""The variable that counts a job's training steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from shoal._v1.client.session import Session
from shoal._v1.framework import dtypes
from shoal._v1.framework.context import colocate_with
from shoal._v1.framework.graph import Graph, GraphKeys, get_default_graph
from shoal._v1.framework.tensor import Tensor
from shoal._v1.platform import logging
from shoal._v1.variables import initializers
from shoal._v1.variables.scope import get_variable
from shoal._v1.variables.variable import Variable

_READS = "global_step_read_op_cache"


def assert_global_step(global_step_tensor: Variable | Tensor) -> None:
    """Raises TypeError unless it is an integer scalar."""
    step = global_step_tensor
    if not isinstance(step, (Variable, Tensor)):
        raise TypeError(f"The global step must be a variable or a tensor, not {step!r}")
    if not step.dtype.base_dtype.is_integer:
        raise TypeError(f"The global step must be an integer, not {step.dtype.base_dtype.name}")
    if step.shape.is_fully_defined() and step.shape.ndims != 0:
        raise TypeError(f"The global step must be a scalar, not of shape {step.shape}")


def get_global_step(graph: Graph | None = None) -> Any:
    """The member of the GLOBAL_STEP collection, the tensor named "global_step", or None."""
    graph = graph or get_default_graph()
    listed = graph.get_collection(GraphKeys.GLOBAL_STEP)
    if len(listed) > 1:
        logging.error("The GLOBAL_STEP collection has %d members; it needs one.", len(listed))
        return None
    step = listed[0] if listed else _named_global_step(graph)
    if step is not None:
        assert_global_step(step)
    return step


def find_step_counter(graph: Graph) -> Any:
    """The global step by a Supervisor's laxer rule: of any shape, and None if it is no integer."""
    listed = graph.get_collection(GraphKeys.GLOBAL_STEP)
    if len(listed) == 1:
        return listed[0]
    step = _named_global_step(graph)
    return (
        step if step is not None and step.dtype.base_dtype in (dtypes.int32, dtypes.int64) else None
    )


def _named_global_step(graph: Graph) -> Any:
    # A resource variable's own tensor is only a handle, so look among the variables first.
    for variable in graph.get_collection(GraphKeys.GLOBAL_VARIABLES):
        if variable.name == "global_step:0":
            return variable
    try:
        return graph.get_tensor_by_name("global_step:0")
    except KeyError:
        return None


def create_global_step(graph: Graph | None = None) -> Any:
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError('"global_step" already exists.')
    with graph.as_default(), graph.name_scope(None):
        return get_variable(
            "global_step",
            shape=[],
            dtype=dtypes.int64,
            initializer=initializers.Zeros(),
            trainable=False,
            collections=[GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP],
        )


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def global_step(sess: Session, global_step_tensor: Variable | Tensor) -> int:
    return int(np.asarray(sess.run(global_step_tensor)).item())


def is_step_reader(tensor: object) -> bool:
    return isinstance(tensor, Tensor) and any(
        reader is tensor for reader in tensor.graph.get_collection(_READS)
    )


def step_reader(user: object) -> Any:
    """The one tensor through which hooks watch the step, so that a run carries a single read.

    Fetched beside a training op it gives, as a rule, the count before that op.
    """
    graph = get_default_graph()
    for reader in graph.get_collection(_READS):
        return reader
    step = get_global_step(graph)
    if step is None:
        raise RuntimeError(
            f"{type(user).__name__} needs a global step: call tf.train.get_or_create_global_step()"
        )
    if graph.finalized:
        return step
    with (
        graph.name_scope(None),
        graph.name_scope(step.op.name + "/"),
        colocate_with(step),
    ):
        reader = step + 0  # Unlike a plain read of a ref variable, a sum misses later updates.
    graph.add_to_collection(_READS, reader)
    return reader
