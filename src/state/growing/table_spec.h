#pragma once

#include <cstdint>

#include "shoal/dtype.h"
#include "shoal/status.h"

namespace shoal {

// What one shard of a growing table holds, admits and evicts.
struct TableSpec {
  static constexpr int64_t kMaxDim = 1 << 20;
  static constexpr int64_t kSmallestCap = 256 << 10;

  // Fails with kInvalidArgument unless a table can be like this.
  Status Check() const;
  bool has_filter() const { return min_count > 0; }
  size_t row_bytes() const { return dim * SizeOf(dtype); }

  DType dtype = DType::kFloat32;
  int64_t dim = 1;
  int64_t shard = 0;
  int64_t num_shards = 1;

  // A key gets a row once it has appeared this often in updates. 0 means that there is no filter.
  int64_t min_count = 0;
  // With counters, waiting keys are counted in a CountingFilter instead of one by one.
  int64_t filter_counters = 0;
  int64_t filter_hashes = 0;
  // With a filter, every element of a key that has no row reads as this.
  double unadmitted_value = 0;

  // A key that no update has touched for more steps than this is stale. 0 means never.
  int64_t steps_to_live = 0;
  // A row is stale if half its sum of squares is below this.
  double l2_threshold = 0;
  // The cap on the memory of this shard's keys and rows; 0 for none.
  int64_t max_bytes = 0;
  // Whether the cap takes the keys that were updated longest ago, rather than least often.
  bool evicts_oldest = false;
};

}  // namespace shoal
