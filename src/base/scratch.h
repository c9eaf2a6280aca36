#pragma once

#include <cstdint>
#include <vector>

#include "base/counted_allocator.h"

namespace shoal {

// For what a kernel needs while it runs, in proportion to its inputs. Large blocks are like those
// of tensors: they are reused from step to step, and count against the memory limit. Small ones are
// never refused.
template <typename T>
using ScratchVector = std::vector<T, CountedAllocator<T, kSmallestPooledBytes>>;
// Positions, rows or keys.
using IndexList = ScratchVector<int64_t>;

}  // namespace shoal
