#pragma once

#include <algorithm>
#include <cstdint>

#include "tensor/string_arena.h"

// What the parsers of batches of records share. Their messages begin with "record N", by which a
// dataset finds the file and the line.
namespace shoal {

// The grain of a ParallelFor over `records`. A batch of a few hundred is not worth a second core.
inline int64_t RecordsPerRange(const Tensor& records) {
  constexpr double kBytesPerRange = 512 << 10;
  if (records.size() < 2) return 1;
  const double bytes =
      sizeof(TensorString) +
      static_cast<double>(StringArena::OutsideBytes(records)) / static_cast<double>(records.size());
  return std::max<int64_t>(1, static_cast<int64_t>(kBytesPerRange / bytes));
}

// Call this once `output` is filled in, if its long strings may be views into `records`.
inline void RetainIfViewed(Tensor& output, const Tensor& records) {
  if (output.dtype() == DType::kString && StringArena::OutsideBytes(output) != 0) {
    StringWriter(output).Retain(records);
  }
}

}  // namespace shoal
