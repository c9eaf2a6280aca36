"""The switches with which programs ask TensorFlow 2 to act as version 1, as Shoal always does."""

from shoal._v1.variables.settings import disable_resource_variables

__all__ = [
    "disable_control_flow_v2", "disable_eager_execution", "disable_tensor_equality",
    "disable_v2_behavior", "disable_v2_tensorshape", "executing_eagerly",
]  # fmt: skip


def disable_v2_behavior() -> None:
    disable_resource_variables()


def disable_eager_execution() -> None:
    """Ops always go into a graph."""


def disable_control_flow_v2() -> None:
    """Branches and loops are always made of Switch and Merge nodes."""


def disable_v2_tensorshape() -> None:
    """A TensorShape always holds Dimensions."""


def disable_tensor_equality() -> None:
    """`==` on tensors always compares the objects."""


def executing_eagerly() -> bool:
    return False
