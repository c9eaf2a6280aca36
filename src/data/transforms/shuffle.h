#pragma once

#include "data/dataset.h"

namespace shoal::data {

// Draws each element at random from the next `buffer_size`, or from all if that is
// kUnknownCardinality. With both seeds 0 it chooses its own. With `reshuffles`, each pass over the
// result has an order of its own.
DatasetPtr Shuffled(const DatasetPtr& input, int64_t buffer_size, int64_t seed, int64_t seed2,
                    bool reshuffles);

}  // namespace shoal::data
