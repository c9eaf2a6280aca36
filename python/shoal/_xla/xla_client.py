"""`tensorflow.compiler.xla.python.xla_client`, with its older and its newer spellings."""

from shoal._xla.backend import (
    Backend,
    Buffer,
    CompileOptions,
    Computation,
    Executable,
    execute_with_python_values,
    get_local_backend,
)
from shoal._xla.builder import ComputationBuilder
from shoal._xla.shapes import PrimitiveType, ProgramShape, Shape, dtype_to_etype

__all__ = [
    "Backend", "Buffer", "CompileOptions", "Computation", "ComputationBuilder", "Executable",
    "LocalBuffer", "PrimitiveType", "ProgramShape", "Shape", "dtype_to_etype",
    "execute_with_python_values", "get_local_backend", "shape_from_pyval",
]  # fmt: skip

LocalBuffer = Buffer
shape_from_pyval = Shape.from_pyval
