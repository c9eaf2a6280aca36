"""tf.nn.rnn_cell."""

from shoal import _face
from shoal._v1.rnn.cell import RNNCell
from shoal._v1.rnn.cells import *
from shoal._v1.rnn.wrappers import *

__getattr__ = _face.resolver(__name__)
