"""tf.metrics."""

from shoal import _face
from shoal._v1.nn.metrics import (
    accuracy,
    auc,
    false_negatives,
    false_positives,
    mean,
    mean_absolute_error,
    mean_squared_error,
    precision,
    recall,
    root_mean_squared_error,
    true_negatives,
    true_positives,
)

__getattr__ = _face.resolver(__name__)
