"""tf.io."""

from shoal import _face
from shoal._v1.ops.sparse_serialization import (
    deserialize_many_sparse,
    serialize_many_sparse,
    serialize_sparse,
)
from shoal._v1.ops.strings import decode_base64, encode_base64
from shoal._v1.storage.file_ops import match_filenames_once, matching_files, read_file

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.parsing.decoding": "decode_compressed decode_csv decode_raw",
        "shoal._v1.parsing.examples": "parse_example parse_sequence_example parse_single_example "
        "parse_single_sequence_example",
        "shoal._v1.parsing.features": "FixedLenFeature FixedLenSequenceFeature SparseFeature "
        "VarLenFeature",
        "shoal._v1.storage.graph_files": "write_graph",
        "shoal._v1.storage.records": "TFRecordCompressionType TFRecordOptions TFRecordWriter "
        "tf_record_iterator",
    },
)
