"""Ops that look at the files of the task that they run on."""

from shoal._v1.framework.apply import apply
from shoal._v1.framework.context import name_scope
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.graph import GraphKeys
from shoal._v1.framework.tensor import Tensor
from shoal._v1.variables.variable import Variable


def read_file(filename: TensorLike, name: str | None = None) -> Tensor:
    """A file's contents, as a scalar string."""
    return apply("ReadFile", filename, name=name)


def matching_files(pattern: TensorLike, name: str | None = None) -> Tensor:
    """The paths that fit one or more wildcard patterns, sorted."""
    return apply("MatchingFiles", pattern, name=name)


def match_filenames_once(pattern: TensorLike, name: str | None = None) -> Variable:
    """A local variable whose initializer sets it to `matching_files(pattern)`."""
    with name_scope(name, "matching_filenames", [pattern]) as scope:
        return Variable(
            matching_files(pattern),
            trainable=False,
            collections=[GraphKeys.LOCAL_VARIABLES],
            validate_shape=False,
            name=scope,
        )
