"""The conditions of layers, which may be known while the graph is built."""

from shoal._v1.internals.graph_helpers import smart_cond
from shoal._v1.internals.graph_helpers import smart_constant_value as constant_value

__all__ = ["constant_value", "smart_cond"]
