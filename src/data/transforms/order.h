#pragma once

#include <vector>

#include "data/dataset.h"

// Datasets that choose and arrange the elements of others without looking at them. They throw
// Error(kInvalidArgument). A negative count means "without limit".

namespace shoal::data {

// It ends after a pass that gave no element.
DatasetPtr Repeated(const DatasetPtr& input, int64_t count);
DatasetPtr Taken(const DatasetPtr& input, int64_t count);
// In these two a failure counts as an element, so that the others keep their positions.
DatasetPtr Skipped(const DatasetPtr& input, int64_t count);
DatasetPtr Sharded(const DatasetPtr& input, int64_t num_shards, int64_t index, bool must_have_one);
DatasetPtr Concatenated(const DatasetPtr& first, const DatasetPtr& second);
DatasetPtr Zipped(const std::vector<DatasetPtr>& inputs);
// It still passes on a lack of memory, which says nothing about the element.
DatasetPtr WithoutFailures(const DatasetPtr& input, bool logs_them);
// Each component of an element is a dataset of that component of `size` elements.
DatasetPtr Windowed(const DatasetPtr& input, int64_t size, int64_t shift, int64_t stride,
                    bool drops_remainder);

}  // namespace shoal::data
