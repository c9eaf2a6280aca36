"""What tf.io.parse_example needs to read a canned model's features, label and weight."""

from __future__ import annotations

from typing import Any

from shoal._v1.estimator.canned.logits import Columns
from shoal._v1.estimator.canned.targets import WeightColumn, as_weight_column
from shoal._v1.feature_column.joining import make_parse_example_spec
from shoal._v1.framework import dtypes
from shoal._v1.parsing.features import FixedLenFeature


def _parse_spec(
    columns: Columns, label_key: str, label: FixedLenFeature, weight_column: WeightColumn
) -> dict[str, Any]:
    spec = make_parse_example_spec(columns)
    added: list[tuple[str, str, Any]] = [("label_key", label_key, label)]
    try:
        weights = as_weight_column(weight_column)
    except TypeError as error:
        raise ValueError(str(error)) from None
    if weights is not None:
        added += [("weight_column", *entry) for entry in make_parse_example_spec([weights]).items()]
    for what, key, feature in added:
        if key in spec:
            raise ValueError(f"The {what} '{key}' must not be one of the features {list(spec)}")
        spec[key] = feature
    return spec


def classifier_parse_example_spec(
    feature_columns: Columns,
    label_key: str,
    label_dtype: dtypes.DType = dtypes.int64,
    label_default: Any = None,
    weight_column: WeightColumn = None,
) -> dict[str, Any]:
    label = FixedLenFeature((1,), label_dtype, label_default)
    return _parse_spec(feature_columns, label_key, label, weight_column)


def regressor_parse_example_spec(
    feature_columns: Columns,
    label_key: str,
    label_dtype: dtypes.DType = dtypes.float32,
    label_default: Any = None,
    label_dimension: int = 1,
    weight_column: WeightColumn = None,
) -> dict[str, Any]:
    label = FixedLenFeature((label_dimension,), label_dtype, label_default)
    return _parse_spec(feature_columns, label_key, label, weight_column)
