"""tf.dtypes."""

from shoal import _face
from shoal._v1.framework.dtypes import *
from shoal._v1.ops.elementwise import cast, saturate_cast
from shoal._v1.ops.strings import as_string

__getattr__ = _face.resolver(__name__)
