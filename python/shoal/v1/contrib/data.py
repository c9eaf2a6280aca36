"""tf.contrib.data."""

from shoal import _face
from shoal._v1.data.dataset import AUTOTUNE
from shoal._v1.data.experimental import (
    Counter,
    batch_and_drop_remainder,
    enumerate_dataset,
    get_next_as_optional,
    get_single_element,
    ignore_errors,
    map_and_batch,
    padded_batch_and_drop_remainder,
    parallel_interleave,
    prefetch_to_device,
    scan,
    shuffle_and_repeat,
    unbatch,
)
from shoal._v1.data.iterator import Optional
from shoal._v1.data.readers import CsvDataset

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.data.pipelines": "make_batched_features_dataset make_csv_dataset "
        "parse_example_dataset"
    },
)
