"""tf.strings."""

from shoal import _face
from shoal._v1.ops.strings import as_string, regex_full_match
from shoal._v1.ops.strings import string_format as format
from shoal._v1.ops.strings import string_join as join

__getattr__ = _face.resolver(__name__)
