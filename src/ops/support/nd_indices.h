#pragma once

#include <cstdint>
#include <vector>

#include "base/scratch.h"
#include "shoal/attrs.h"
#include "shoal/status.h"

// The indices of GatherNd and ScatterNd: their last axis holds coordinates along the first few axes
// of a tensor, each set of which names a slice.

namespace shoal {

// The shape of all the slices together.
Result<PartialShape> NdSlicesShape(const PartialShape& tensor, const PartialShape& indices);

struct NdSlices {
  // The slices' positions in the tensor seen as rows of `elements` elements.
  IndexList rows;
  int64_t elements = 0;
};

// The shapes must have passed NdSlicesShape and given a shape that is not empty. Fails if a
// coordinate is out of range.
Result<NdSlices> LocateNdSlices(const Shape& tensor, const Tensor& indices);

// Fails unless the attr `bad_indices_policy` asks for an error on a bad index.
Status CheckBadIndicesPolicy(const Attrs& attrs);

}  // namespace shoal
