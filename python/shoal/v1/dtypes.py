"""tf.dtypes."""

from shoal import _face
from shoal._framework.dtypes import *
from shoal._ops.elementwise import cast, saturate_cast
from shoal._ops.strings import as_string

__getattr__ = _face.resolver(__name__)
