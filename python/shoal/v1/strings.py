"""tf.strings."""

from shoal import _face
from shoal._v1.ops.strings import (
    as_string,
    reduce_join,
    regex_full_match,
    regex_replace,
    split,
    substr,
)
from shoal._v1.ops.strings import string_format as format
from shoal._v1.ops.strings import string_join as join
from shoal._v1.ops.strings import string_length as length
from shoal._v1.ops.strings import string_lower as lower
from shoal._v1.ops.strings import string_strip as strip
from shoal._v1.ops.strings import string_to_hash_bucket as to_hash_bucket
from shoal._v1.ops.strings import string_to_hash_bucket_fast as to_hash_bucket_fast
from shoal._v1.ops.strings import string_to_hash_bucket_strong as to_hash_bucket_strong
from shoal._v1.ops.strings import string_to_number as to_number
from shoal._v1.ops.strings import string_upper as upper

__getattr__ = _face.resolver(__name__)
