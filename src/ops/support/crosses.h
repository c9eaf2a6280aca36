#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <span>

#include "base/counted_allocator.h"
#include "base/hashes.h"

// A cross takes one value from each of several features, in every way, row by row.

namespace shoal {

// The values of one feature for a batch.
template <typename T>
struct CrossedFeature {
  int64_t count(int64_t row) const { return starts[row + 1] - starts[row]; }

  // Where each row starts in `values`, and then their end.
  CountedVector<int64_t> starts;
  CountedVector<T> values;
};

// Calls visit(values) for each cross of each row in [begin, end), with a value of each feature. The
// last feature varies fastest, and a row that is empty in any feature has no crosses.
template <typename T, typename Visit>
void ForEachCross(std::span<const CrossedFeature<T>> features, int64_t begin, int64_t end,
                  const Visit& visit) {
  const size_t width = features.size();
  absl::InlinedVector<int64_t, 8> positions(width);
  absl::InlinedVector<T, 8> chosen(width);
  const auto choose = [&](size_t i, int64_t position) {
    positions[i] = position;
    chosen[i] = features[i].values[position];
  };
  for (int64_t row = begin; row < end; ++row) {
    size_t i = 0;
    for (; i < width && features[i].count(row) > 0; ++i) choose(i, features[i].starts[row]);
    if (i < width) continue;
    while (i > 0) {
      visit(std::span<const T>(chosen));
      for (i = width; i > 0 && positions[i - 1] + 1 == features[i - 1].starts[row + 1]; --i) {
        choose(i - 1, features[i - 1].starts[row]);
      }
      if (i > 0) choose(i - 1, positions[i - 1] + 1);
    }
  }
}

// `parts` are the fingerprints of strings, or integers as they are.
inline uint64_t HashOfCross(uint64_t key, std::span<const uint64_t> parts) {
  for (const uint64_t part : parts) key = FingerprintCat64(key, part);
  return key;
}

}  // namespace shoal
