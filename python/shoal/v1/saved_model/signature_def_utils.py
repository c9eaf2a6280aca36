"""tf.saved_model.signature_def_utils."""

from shoal import _face
from shoal._v1.saved_model.signatures import (
    build_signature_def,
    classification_signature_def,
    is_valid_signature,
    predict_signature_def,
    regression_signature_def,
)

__getattr__ = _face.resolver(__name__)
