#pragma once

#include <cstdint>

#include "shoal/tensor.h"

namespace shoal {

// A counting Bloom filter: it counts keys in fixed memory, never too low and seldom too high. Not
// thread-safe.
class CountingFilter {
 public:
  static constexpr int kMaxHashes = 64;

  // Counts stop at `limit`, which decides how wide a counter is. Throws Error(kResourceExhausted).
  CountingFilter(int64_t num_counters, int num_hashes, int64_t limit);

  int64_t CountOf(int64_t key) const;
  // Returns the key's new count. `more` must not be negative.
  int64_t Add(int64_t key, int64_t more);
  size_t bytes() const { return counters_.byte_size(); }

 private:
  // Where the key's counter for that hash function begins.
  size_t OffsetOf(int64_t key, int hash) const;
  int64_t CounterAt(size_t offset) const;

  int num_hashes_;
  int64_t limit_;
  // A row of bytes for each counter, the lowest first.
  Tensor counters_;
};

}  // namespace shoal
