"""tf.contrib.rnn."""

from shoal import _face
from shoal._v1.rnn.cell import LayerRNNCell, RNNCell
from shoal._v1.rnn.cells import *
from shoal._v1.rnn.static import static_bidirectional_rnn, static_rnn
from shoal._v1.rnn.wrappers import *
from shoal._v1.rnn.wrappers import OutputProjectionWrapper

__getattr__ = _face.resolver(__name__)
