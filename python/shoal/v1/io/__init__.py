"""tf.io."""

from shoal import _face
from shoal._v1.storage.file_ops import matching_files, read_file

__getattr__ = _face.resolver(__name__, {"shoal._v1.storage.graph_files": "write_graph"})
