"""How the rest of this package takes paths, and reports what the system refuses."""

import contextlib
import errno
import os
from collections.abc import Iterator

from shoal import _core
from shoal._framework import errors

Path = str | bytes | os.PathLike[str]

_ERROR_CLASSES = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.EACCES: errors.PermissionDeniedError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENOSPC: errors.ResourceExhaustedError,
    errno.EDQUOT: errors.ResourceExhaustedError,
    errno.EFBIG: errors.ResourceExhaustedError,
    errno.EMFILE: errors.ResourceExhaustedError,
    errno.EISDIR: errors.FailedPreconditionError,
    errno.ENOTDIR: errors.FailedPreconditionError,
    errno.ENOTEMPTY: errors.FailedPreconditionError,
    errno.EINVAL: errors.InvalidArgumentError,
    errno.ENAMETOOLONG: errors.InvalidArgumentError,
}


def local_path(path: Path) -> str:
    """`path` as the system knows it. Raises UnimplementedError for a URL such as gs://."""
    text = os.fsdecode(path)
    return _core.local_path(text) if "://" in text or "\0" in text else text


def as_op_error(error: OSError, path: str) -> errors.OpError:
    """The member of tf.errors that stands for `error`."""
    error_class = _ERROR_CLASSES.get(error.errno or 0, errors.UnknownError)
    return error_class(None, None, f"{error.filename or path}; {error.strerror or error}")


@contextlib.contextmanager
def using(path: Path) -> Iterator[str]:
    """Gives the local path, and raises an OSError of the block as a member of tf.errors."""
    local = local_path(path)
    try:
        yield local
    except OSError as error:
        raise as_op_error(error, local) from None
