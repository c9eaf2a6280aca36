#pragma once

#include <vector>

#include "data/dataset.h"

// Datasets of batches, and the reverse. A failure of the input is passed on at once, and the
// elements before it stay for the next batch.

namespace shoal::data {

// A sparse component becomes one serialized sparse tensor of the whole batch where that is cheaper,
// which DeserializeSparse reads as it does a stack of them.
DatasetPtr Batched(const DatasetPtr& input, int64_t batch_size, bool drops_remainder);

// How one component is padded. An unknown size is the largest in the batch.
struct Padding {
  PartialShape shape;
  Tensor value;
};
DatasetPtr PaddedAndBatched(const DatasetPtr& input, int64_t batch_size, bool drops_remainder,
                            std::vector<Padding> paddings);

DatasetPtr Unbatched(const DatasetPtr& input);

}  // namespace shoal::data
