"""tf.data.experimental."""

from shoal import _face
from shoal._v1.data.dataset import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY
from shoal._v1.data.experimental import (
    Counter,
    cardinality,
    enumerate_dataset,
    from_variant,
    get_next_as_optional,
    get_single_element,
    ignore_errors,
    map_and_batch,
    parallel_interleave,
    prefetch_to_device,
    scan,
    shuffle_and_repeat,
    take_while,
    to_variant,
    unbatch,
)
from shoal._v1.data.experimental import map_and_batch as map_and_batch_with_legacy_function
from shoal._v1.data.iterator import Optional
from shoal._v1.data.options import (
    AutoShardPolicy,
    AutotuneOptions,
    DistributeOptions,
    OptimizationOptions,
    ThreadingOptions,
)
from shoal._v1.data.readers import CsvDataset
from shoal._v1.data.structure import get_structure

__getattr__ = _face.resolver(
    __name__,
    {
        "shoal._v1.data.pipelines": "make_batched_features_dataset make_csv_dataset "
        "parse_example_dataset"
    },
)
