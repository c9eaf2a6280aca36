"""tf.summary."""

from shoal import _face
from shoal._v1.storage.summaries import histogram, image, merge, merge_all, scalar

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.storage.event_files": "FileWriter FileWriterCache",
        "shoal._wire.summary_pb2": "Event SessionLog Summary TaggedRunMetadata",
    },
)
