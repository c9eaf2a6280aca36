"""tf.io.gfile."""

from shoal import _face
from shoal._v1.storage.gfile import (
    GFile,
    copy,
    exists,
    glob,
    isdir,
    join,
    listdir,
    makedirs,
    mkdir,
    remove,
    rename,
    rmtree,
    stat,
    walk,
)

__getattr__ = _face.resolver(__name__)
