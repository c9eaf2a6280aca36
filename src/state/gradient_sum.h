#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "base/memory_limit.h"
#include "base/scratch.h"
#include "shoal/status.h"
#include "shoal/tensor.h"

namespace shoal {

// A gradient for an accumulator: dense, or else one row of `values` for each of `ids`.
struct GradientValue {
  Tensor values;
  // In any order; rows whose id repeats add up.
  IndexList ids;
};

// The sum of the gradients that an accumulator holds. The caller checks their types.
class GradientSum {
 public:
  explicit GradientSum(bool is_sparse) : is_sparse_(is_sparse) {}

  // How many gradients were added.
  int64_t count() const { return count_; }
  size_t bytes() const { return total_.has_value() ? total_.byte_size() : 0; }
  // Fails, and changes nothing, unless it has the shape of the others; a sparse one, in its rows.
  Status Add(GradientValue gradient);
  // The sum, or the mean. A sparse result has ascending, distinct ids, and a row's mean is over the
  // gradients that had that row. There must have been one at least.
  GradientValue Take(bool mean) &&;

 private:
  struct Row {
    int64_t id = 0;
    // How many gradients had it, and the number of the last.
    int64_t count = 0;
    int64_t last_gradient = -1;
  };

  void AddRows(const GradientValue& gradient);

  bool is_sparse_;
  int64_t count_ = 0;
  // If sparse, row i belongs to rows_[i], and any further rows are zeros that wait for an id.
  Tensor total_;
  std::vector<Row> rows_;
  absl::flat_hash_map<int64_t, int64_t> row_of_id_;
  // For those two, as if each row of `total_` had an id.
  MemoryCharge charge_;
};

}  // namespace shoal
