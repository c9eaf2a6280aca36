#pragma once

#include "shoal/tensor.h"

namespace shoal {

struct DistinctIds {
  // A vector, in the order of first appearance.
  Tensor values;
  // For each id, its position among those. It is int32, and has the shape of the ids.
  Tensor places;
};

// `ids` is int32 or int64. Throws Error.
DistinctIds FindDistinctIds(const Tensor& ids);

}  // namespace shoal
