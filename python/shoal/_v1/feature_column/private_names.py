"""What programs import from `tensorflow.python.feature_column`, besides the public names."""

from shoal._v1.feature_column import base, cache, joining, models, state
from shoal._v1.feature_column.base import (
    CategoricalColumn,
    DenseColumn,
    FeatureColumn,
    SequenceDenseColumn,
)
from shoal._v1.feature_column.cache import FeatureTransformationCache
from shoal._v1.feature_column.categorical import (
    CrossedColumn,
    HashedCategoricalColumn,
    IdentityCategoricalColumn,
    WeightedCategoricalColumn,
)
from shoal._v1.feature_column.embedding import (
    EmbeddingColumn,
    IndicatorColumn,
    SharedEmbeddingColumn,
)
from shoal._v1.feature_column.models import InputLayer
from shoal._v1.feature_column.numeric import BucketizedColumn, NumericColumn
from shoal._v1.feature_column.sequence import (
    SequenceCategoricalColumn,
    SequenceNumericColumn,
    concatenate_context_input,
)
from shoal._v1.feature_column.state import StateManager
from shoal._v1.feature_column.vocabulary import (
    VocabularyFileCategoricalColumn,
    VocabularyListCategoricalColumn,
)

_FeatureColumn = base.FeatureColumnV1
_DenseColumn = base.DenseColumnV1
_CategoricalColumn = base.CategoricalColumnV1
_SequenceDenseColumn = base.SequenceDenseColumnV1
_LazyBuilder = cache.LazyBuilder
_StateManagerImpl = state.LayerState

# One class serves for both generations of each column.
_BucketizedColumn = BucketizedColumn
_CrossedColumn = CrossedColumn
_EmbeddingColumn = EmbeddingColumn
_HashedCategoricalColumn = HashedCategoricalColumn
_IdentityCategoricalColumn = IdentityCategoricalColumn
_IndicatorColumn = IndicatorColumn
_NumericColumn = NumericColumn
_SequenceCategoricalColumn = SequenceCategoricalColumn
_SharedEmbeddingColumn = SharedEmbeddingColumn
_VocabularyFileCategoricalColumn = VocabularyFileCategoricalColumn
_VocabularyListCategoricalColumn = VocabularyListCategoricalColumn
_WeightedCategoricalColumn = WeightedCategoricalColumn

_normalize_feature_columns = joining.sorted_columns
_transform_features = models.transform_features
make_parse_example_spec_v2 = joining.make_parse_example_spec


def is_feature_column_v2(feature_columns: list[object]) -> bool:
    return all(isinstance(column, FeatureColumn) for column in feature_columns)
