"""tf.data."""

from shoal import _face
from shoal._v1.data.dataset import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset
from shoal._v1.data.iterator import Iterator, make_initializable_iterator, make_one_shot_iterator
from shoal._v1.data.options import Options, ThreadingOptions
from shoal._v1.data.readers import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from shoal._v1.data.specs import DatasetSpec
from shoal._v1.data.structure import get_output_classes, get_output_shapes, get_output_types

__getattr__ = _face.resolver(__name__)
