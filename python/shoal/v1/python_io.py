"""tf.python_io."""

from shoal import _face
from shoal._v1.storage.records import (
    TFRecordCompressionType,
    TFRecordOptions,
    TFRecordWriter,
    tf_record_iterator,
)

__getattr__ = _face.resolver(__name__)
