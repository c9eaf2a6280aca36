"""tf.contrib.layers."""

from shoal import _face
from shoal._v1.contrib.layers import *
from shoal._v1.contrib.normalization import *
from shoal._v1.contrib.optimize_loss import OPTIMIZER_CLS_NAMES, OPTIMIZER_SUMMARIES, optimize_loss
from shoal._v1.contrib.weights import *
from shoal._v1.nn.embedding import safe_embedding_lookup_sparse

__getattr__ = _face.resolver(__name__)
