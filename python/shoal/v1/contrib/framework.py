"""tf.contrib.framework."""

from shoal import _face
from shoal._v1.train.step import (
    assert_global_step,
    create_global_step,
    get_global_step,
    get_or_create_global_step,
)

__getattr__ = _face.resolver(__name__)
