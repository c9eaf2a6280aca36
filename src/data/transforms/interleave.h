#pragma once

#include "data/captured_function.h"

namespace shoal::data {

struct InterleaveOptions {
  // How many datasets take turns, or kAutotune for as many as there are cores.
  int64_t cycle_length = 1;
  // How many elements a dataset gives in its turn.
  int64_t block_length = INT64_MAX;
  // Whether the datasets are read side by side, and the next ones opened in advance.
  bool is_parallel = false;
  // Whether a dataset that has nothing ready loses its turn.
  bool is_sloppy = false;
  // Whether a dataset that is spent and has no successor leaves the rest of its block to the next,
  // as in TensorFlow's `parallel_interleave`. It needs `is_parallel`.
  bool passes_on_blocks = false;
};

// The elements of the datasets that `function` makes of each element. A dataset that is spent gives
// up its turn, and the next one takes its place in the following round.
DatasetPtr Interleaved(const DatasetPtr& input, const CapturedFunction& function,
                       InterleaveOptions options);

}  // namespace shoal::data
