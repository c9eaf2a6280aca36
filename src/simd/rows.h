#pragma once

#include <cstdint>

#include "simd/target.h"

// Loops over the float32 rows of embeddings, on the calling thread. They check nothing.

namespace shoal::simd {

// What a bag's sum is divided by.
enum class Divisor : uint8_t { kNone, kCount, kRootOfCount };

// Entry i puts row rows[i] into bag bags[i].
struct BagEntries {
  const int32_t* rows;
  const int32_t* bags;
  int64_t count;
};

// Some columns of a row-major matrix.
template <typename T>
struct Columns {
  T* data;
  int64_t width;
  // Elements from one row to the next.
  int64_t stride;
};

// Sets the rows [first_bag, end_bag) of `out` to the sums of their entries, in order, which must be
// sorted by bag and all be in those bags. `table` has rows as wide as `out`.
void PoolRows(const float* table, BagEntries entries, int64_t first_bag, int64_t end_bag,
              Divisor divisor, Columns<float> out, Target target = BestTarget());

// Adds each entry's bag's row of `totals` to its row of `table`, in order. Null `bags` count from
// 0. Unless `divisors` is null, it has one for each bag.
void SpreadRows(Columns<const float> totals, BagEntries entries, const float* divisors,
                float* table, Target target = BestTarget());

}  // namespace shoal::simd
