#pragma once

#include "data/captured_function.h"

namespace shoal::data {

struct MapOptions {
  // How many calls may be under way, or kAutotune. With 0, as many as nobody can tell from one.
  int64_t parallel_calls = 0;
  // Otherwise a call that fails with kOutOfRange ends the dataset.
  bool keeps_cardinality = false;
};

// The results of `function` for each element, in order.
DatasetPtr Mapped(const DatasetPtr& input, const CapturedFunction& function, MapOptions options);

}  // namespace shoal::data
