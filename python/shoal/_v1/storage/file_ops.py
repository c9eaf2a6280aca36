"""Ops that look at the files of the task that they run on."""

from shoal._v1.framework.apply import apply
from shoal._v1.framework.convert import TensorLike
from shoal._v1.framework.tensor import Tensor


def read_file(filename: TensorLike, name: str | None = None) -> Tensor:
    """A file's contents, as a scalar string."""
    return apply("ReadFile", filename, name=name)


def matching_files(pattern: TensorLike, name: str | None = None) -> Tensor:
    """The paths that fit one or more wildcard patterns, sorted."""
    return apply("MatchingFiles", pattern, name=name)
