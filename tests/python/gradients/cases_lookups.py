"""The gradients of the ops that pick, deal out and combine rows."""

import functools

import numpy as np

import shoal.v1 as tf
from support.finite_differences import Case, spread

raw = tf.raw_ops
ROWS, CUBE = spread(4, 2), spread(2, 3, 2)
WITH_ZEROS = np.float64([[0, 2], [3, 0], [-1, 0], [0, 5]])


def _op(name, **arguments):
    """The op as a function of its first input."""
    return functools.partial(getattr(raw, name), **arguments)


def _resource_gather(variable, indices, batch_dims):
    return raw.ResourceGather(variable.handle, indices, dtype=tf.float64, batch_dims=batch_dims)


def _stitch(op, x, y):
    return getattr(raw, op)(indices=[[[4, 0, 7], [2, 9, 8]], [1, 3, 6, 5]], data=[x, y])


CASES = [
    Case("Gather", _op("Gather", indices=[[3, 0], [3, 1]]), ROWS),
    Case("GatherV2", tf.gather, ROWS, [3, 0, 3]),
    Case("GatherV2", tf.gather, ROWS, np.int64(2), variables="ref"),
    Case("GatherV2", _op("GatherV2", indices=[[2], [2]], axis=1), CUBE),
    Case("GatherV2", _op("GatherV2", indices=[1, 1], axis=np.int64(-1)), CUBE),
    Case("GatherV2", _op("GatherV2", indices=[1, 1], axis=-3), CUBE),
    Case("GatherV2", _op("GatherV2", indices=[[1, 1], [0, 1]], axis=2, batch_dims=1), CUBE),
    Case("ResourceGather", _resource_gather, ROWS, [[3], [3]], 0, variables="resource"),
    Case("ResourceGather", _resource_gather, CUBE, [[2, 2], [0, 1]], 1, variables="resource"),
    Case("GatherNd", _op("GatherNd", indices=[[1], [1], [0]]), CUBE),
    Case("GatherNd", _op("GatherNd", indices=np.int64([[[1, 2], [1, 2], [0, 0]]])), CUBE),
    Case("ScatterNd", lambda x: raw.ScatterNd([[2], [0], [2], [1]], x, [5, 2]), ROWS),
    Case("DynamicPartition", tf.dynamic_partition, ROWS, [2, 0, 2, 2], 3),
    Case("DynamicPartition", lambda x: tf.dynamic_partition(x, [[1, 0, 1]] * 2, 2)[1], CUBE),
    Case("DynamicStitch", _stitch, "DynamicStitch", CUBE, ROWS),
    Case("DynamicStitch", lambda x: tf.dynamic_stitch([[1, 0], [1, 1]], [x[:2], x[2:]]), ROWS),
    Case("ParallelDynamicStitch", _stitch, "ParallelDynamicStitch", CUBE, ROWS),
    Case("SegmentProd", _op("SegmentProd", segment_ids=[0, 0, 0, 1]), WITH_ZEROS),
]
for name in ("SegmentSum", "SegmentMean", "SegmentProd", "SegmentMin", "SegmentMax"):
    CASES.append(Case(name, _op(name, segment_ids=[0, 2, 2, 2]), ROWS))
for name in ("Sum", "Prod", "Min", "Max"):
    name = "UnsortedSegment" + name
    ids = np.int64([[1, -1, 0], [1, 1, -4]])
    CASES.append(Case(name, _op(name, segment_ids=ids, num_segments=2), CUBE))
for name in ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"):
    rows = {"indices": [3, 0, 3, 1], "segment_ids": [0, 0, 0, 2]}
    counted = name + "WithNumSegments"
    CASES.append(Case(name, _op(name, **rows), ROWS))
    CASES.append(Case(counted, _op(counted, num_segments=4, sparse_gradient=True, **rows), ROWS))
