"""tf.contrib.feature_column."""

from shoal import _face
from shoal._v1.feature_column.models import sequence_input_layer
from shoal._v1.feature_column.sequence import (
    sequence_categorical_column_with_hash_bucket,
    sequence_categorical_column_with_identity,
    sequence_categorical_column_with_vocabulary_file,
    sequence_categorical_column_with_vocabulary_list,
    sequence_numeric_column,
)

__getattr__ = _face.resolver(__name__)
