"""tf.feature_column."""

from shoal import _face
from shoal._v1.feature_column.categorical import (
    categorical_column_with_hash_bucket,
    categorical_column_with_identity,
    crossed_column,
    weighted_categorical_column,
)
from shoal._v1.feature_column.embedding import (
    embedding_column,
    indicator_column,
    shared_embedding_columns,
)
from shoal._v1.feature_column.growing import (
    categorical_column_with_embedding,
    group_embedding_column_scope,
)
from shoal._v1.feature_column.joining import make_parse_example_spec
from shoal._v1.feature_column.models import input_layer, linear_model
from shoal._v1.feature_column.numeric import bucketized_column, numeric_column
from shoal._v1.feature_column.sequence import (
    sequence_categorical_column_with_hash_bucket,
    sequence_categorical_column_with_identity,
    sequence_categorical_column_with_vocabulary_file,
    sequence_categorical_column_with_vocabulary_list,
    sequence_numeric_column,
)
from shoal._v1.feature_column.vocabulary import (
    categorical_column_with_vocabulary_file,
    categorical_column_with_vocabulary_list,
)

__getattr__ = _face.resolver(__name__)
