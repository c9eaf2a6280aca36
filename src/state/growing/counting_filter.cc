#include "state/growing/counting_filter.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/hashes.h"

namespace shoal {

CountingFilter::CountingFilter(int64_t num_counters, int num_hashes, int64_t limit)
    : num_hashes_(num_hashes),
      limit_(limit),
      counters_(Tensor::Zeros(
          DType::kUInt8,
          {num_counters,
           static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(limit)) + 7) / 8})) {}

size_t CountingFilter::OffsetOf(int64_t key, int hash) const {
  const uint64_t spread = FingerprintCat64(hash, key);
  return static_cast<size_t>(__uint128_t{spread} * counters_.dim(0) >> 64) * counters_.dim(1);
}

int64_t CountingFilter::CounterAt(size_t offset) const {
  int64_t count = 0;
  std::memcpy(&count, counters_.data<char>() + offset, counters_.dim(1));
  return count;
}

int64_t CountingFilter::CountOf(int64_t key) const {
  int64_t least = limit_;
  for (int hash = 0; hash < num_hashes_; ++hash) {
    least = std::min(least, CounterAt(OffsetOf(key, hash)));
  }
  return least;
}

// Only the counters that are below the new count rise, which disturbs other keys the least.
int64_t CountingFilter::Add(int64_t key, int64_t more) {
  const int64_t before = CountOf(key);
  const int64_t count = before + std::min(more, limit_ - before);
  for (int hash = 0; hash < num_hashes_; ++hash) {
    const size_t offset = OffsetOf(key, hash);
    if (CounterAt(offset) >= count) continue;
    std::memcpy(counters_.mutable_data<char>() + offset, &count, counters_.dim(1));
  }
  return before + std::min(more, INT64_MAX - before);
}

}  // namespace shoal
