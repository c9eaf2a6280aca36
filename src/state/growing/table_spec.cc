#include "state/growing/table_spec.h"

#include "base/errors.h"
#include "state/growing/counting_filter.h"
#include "state/growing/row_map.h"
#include "tensor/row_batch.h"

namespace shoal {

Status TableSpec::Check() const {
  if (!IsFloating(dtype)) return InvalidArgument("a table's rows must be floats, not ", dtype);
  if (dim < 1 || dim > kMaxDim) {
    return InvalidArgument("a table's rows must have from 1 to ", kMaxDim, " elements, not ", dim);
  }
  if (num_shards < 1 || num_shards > kNumKeyGroups) {
    return InvalidArgument("a table must have from 1 to ", kNumKeyGroups, " shards, not ",
                           num_shards);
  }
  if (shard < 0 || shard >= num_shards) {
    return InvalidArgument("a table of ", num_shards, " shards has no shard ", shard);
  }
  if (min_count < 0 || min_count > RowHeader::kMaxCount) {
    return InvalidArgument("a filter's count must be from 0 to ", RowHeader::kMaxCount, ", not ",
                           min_count);
  }
  if (filter_counters < 0 ||
      (filter_counters > 0 && (filter_hashes < 1 || filter_hashes > CountingFilter::kMaxHashes))) {
    return InvalidArgument("a counting filter cannot have ", filter_counters, " counters and ",
                           filter_hashes, " hash functions");
  }
  if (steps_to_live < 0) {
    return InvalidArgument("steps_to_live must not be negative, but is ", steps_to_live);
  }
  if (!(l2_threshold >= 0)) {
    return InvalidArgument("the L2 threshold must not be negative, but is ", l2_threshold);
  }
  if (max_bytes != 0 && max_bytes < kSmallestCap) {
    return InvalidArgument("a memory cap must give each shard at least ", kSmallestCap,
                           " bytes, not ", max_bytes);
  }
  return OkStatus();
}

}  // namespace shoal
